/* Frees an object that is in a ledger. Where its kind allows, the program's handle is only set to
 * null, and MPI hears of the free when the object leaves quarantine. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

/* Counts the object as freed, and puts its record in quarantine. Needs the lock. */
static inline void finish(audit_record *record)
{
    const bool alone = record->listed && !record->older;
    if (record->attributes && (alone || record->kind == AUDIT_WIN)) {
        record->callbacks_owed = true;
        audit_attributes_forget(record);
    }
    if (!audit_ledger_retire(record))
        return;
    if (record->attached)
        record->state = AUDIT_LINGERING;
    else
        audit_quarantine_add(record);
}

/* Whether the free can be put off: MPI would accept it, and the program could not tell the
 * difference. Needs the lock. */
static inline bool may_hold(const audit_call *call, const audit_record *record)
{
    return record->kind < AUDIT_WIN && record->counter && record->listed && !record->older &&
           record->family == call->entry->plan->consumed.family && !record->callbacks_owed &&
           !record->exempt && !record->overrun && record->bytes <= AUDIT_HELD_BYTES &&
           audit_quarantine_is_open(record->kind);
}

/* Calls MPI to free the object, or if it is to be @p held, only to delete its attributes. */
static audit_word call_to_free(const audit_call *call, audit_record *record, bool held,
                               audit_word *pin)
{
    if (held)
        return (audit_word)audit_attributes_delete(record);
    /* Beyond a damaged guard the heap may be damaged too, so MPI never gets that block back. */
    if (record->overrun)
        return AUDIT_SUCCESS;
    if (record->kind == AUDIT_MEMORY)
        audit_block_allow(record);
    if (audit_is_pinned(record->kind) && audit_quarantine_is_open(record->kind))
        return audit_free_and_pin(call, record->kind, record->value, pin);
    return audit_call_real(call);
}

HAFT_INLINE audit_word free_object(audit_call *call, audit_kind kind, bool at_once)
{
    audit_parameter consumed = call->entry->plan->consumed;
    audit_word argument = call->arguments[consumed.index];
    void *place = consumed.role == AUDIT_FREE ? (void *)argument : NULL;
    if (!argument)
        return audit_call_real(call);
    audit_word value = place ? audit_handle_load(kind, place) : audit_handle_from(kind, argument);

    /* A callback that ends in a free returns straight to MPI, and so looks like MPI's own call.
     * MPI frees by the PMPI names, and by the others only what the ledger has never seen. */
    const audit_origin *origin = audit_origin_here(call);
    if (!origin && call->entry->is_twin)
        return audit_call_real(call);
    const haft_site_id site = origin ? origin->site : audit_call_site(call);

    bool locked = audit_ledger_lock(kind);
    audit_record *newest = audit_ledger_find(kind, value);
    audit_record *record = newest && newest->state == AUDIT_LIVE && !newest->older
                               ? newest
                               : audit_ledger_choose(newest, place);
    if (haft_unlikely(!record)) {
        audit_history history;
        const bool is_repeat =
            audit_record_is_stale(newest, &history) || (newest && newest->state != AUDIT_FREED);
        audit_ledger_unlock(locked);
        return is_repeat ? (audit_word)audit_refuse(call, kind, true, &history)
                         : audit_call_real(call);
    }
    if (kind == AUDIT_MEMORY)
        audit_guard_check(record, site);

    const bool hold = !at_once && may_hold(call, record);
    audit_word result = AUDIT_SUCCESS, pin = 0;
    record->freed = site;
    if (haft_unlikely(!hold || record->attributes)) {
        record->state = AUDIT_FREEING;
        audit_ledger_unlock(locked);
        result = call_to_free(call, record, hold, &pin);
        locked = audit_ledger_lock(kind);
        record->state = AUDIT_LIVE;
        record->pin = pin;
    }
    if (audit_succeeded(result)) {
        if (hold && place)
            audit_handle_store(kind, place, audit_kinds[kind].null);
        record->release = hold ? call->entry : NULL;
        finish(record);
    }
    audit_unlock_and_dispose(locked);
    return result;
}

AUDIT_HOT audit_word audit_handle_free(audit_call *call)
{
    audit_kind kind = call->entry->plan->consumed.kind;
    if (kind == AUDIT_DATATYPE)
        return free_object(call, AUDIT_DATATYPE, false);
    return free_object(call, kind, false);
}

/* Freeing a communicator that has a buffer waits for its messages and gives the buffer back, so
 * that cannot be put off. */
audit_word audit_handle_attach_buffer(audit_call *call)
{
    const bool locked = audit_ledger_lock(AUDIT_COMM);
    audit_record *comm = audit_ledger_find(AUDIT_COMM, audit_handle_argument(call, AUDIT_COMM, 0));
    if (comm)
        comm->exempt = true;
    audit_ledger_unlock(locked);
    return audit_handle_use(call);
}

/* MPI_Comm_disconnect waits until nothing else holds the connection, as a held duplicate would. */
audit_word audit_handle_disconnect(audit_call *call)
{
    audit_quarantine_empty(AUDIT_COMM);
    return free_object(call, AUDIT_COMM, true);
}
