/* Frees an object that is in a ledger. Where its kind allows, the program's handle is only set to
 * null, and MPI hears of the free when the object leaves quarantine. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

/* Counts the object as freed, and puts its record in quarantine. Needs the lock. */
static inline void finish(audit_record *record, const audit_origin *origin, audit_record **evicted)
{
    bool alone = record->listed && !record->older;
    if (alone || record->kind == AUDIT_WIN) {
        record->callbacks_owed |= record->attributes != NULL;
        if (record->attributes)
            audit_attributes_forget(record, evicted);
    }
    record->freed = origin->site;
    if (!audit_ledger_retire(record))
        return;
    if (record->attached)
        record->state = AUDIT_LINGERING;
    else
        audit_quarantine_add(record, evicted);
}

/* Whether the free can be put off: MPI would accept it, and the program could not tell the
 * difference. Needs the lock. */
static inline bool may_hold(const audit_call *call, const audit_record *record)
{
    return audit_kinds[record->kind].disposal == AUDIT_HOLD && record->counter && record->listed &&
           !record->older && record->family == call->entry->plan->consumed.family &&
           !record->callbacks_owed && !record->exempt && audit_quarantine_is_open(record->kind);
}

static audit_word free_now(const audit_call *call, const audit_record *record, audit_word *pin)
{
    /* Beyond a damaged guard the heap may be damaged too, so MPI never gets that block back. */
    if (record->overrun)
        return AUDIT_SUCCESS;
    if (record->kind == AUDIT_MEMORY)
        audit_block_allow(record);
    if (audit_kinds[record->kind].disposal == AUDIT_PIN && audit_quarantine_has_room(record))
        return audit_free_and_pin(call, record->kind, record->value, pin);
    return audit_call_real(call);
}

/* The free of a record that is marked as being freed, when that takes calls to MPI. */
static audit_word free_slowly(audit_call *call, audit_record *record, const audit_origin *origin,
                              bool hold, void *place)
{
    audit_kind kind = record->kind;
    audit_word pin = 0, result = hold ? (audit_word)audit_attributes_delete(record) : AUDIT_SUCCESS;
    hold = hold && !record->overrun && audit_quarantine_has_room(record);
    if (audit_succeeded(result) && !hold)
        result = free_now(call, record, &pin);
    else if (audit_succeeded(result) && place)
        audit_handle_store(kind, place, audit_kinds[kind].null);

    audit_record *evicted = NULL;
    bool locked = audit_ledger_lock(kind);
    if (audit_succeeded(result)) {
        record->release = hold ? call->entry : NULL;
        record->pin = pin;
        finish(record, origin, &evicted);
    } else {
        record->state = AUDIT_LIVE;
    }
    audit_ledger_unlock(locked);
    audit_quarantine_dispose(evicted);
    return result;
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

    bool locked = audit_ledger_lock(kind);
    audit_record *newest = audit_ledger_find(kind, value);
    audit_record *record = newest && newest->state == AUDIT_LIVE && !newest->older
                               ? newest
                               : audit_ledger_choose(newest, place);
    if (haft_unlikely(!record)) {
        if (newest && newest->state == AUDIT_FREED && !audit_record_is_stale(newest))
            newest = NULL;
        audit_history history = newest ? audit_record_history(newest) : (audit_history){0};
        audit_ledger_unlock(locked);
        return newest ? (audit_word)audit_refuse(call, kind, true, &history)
                      : audit_call_real(call);
    }
    if (kind == AUDIT_MEMORY)
        audit_guard_check(record, origin);

    bool hold = !at_once && may_hold(call, record);
    if (haft_likely(hold && origin && !record->attributes && !record->overrun &&
                    audit_quarantine_has_room(record))) {
        audit_record *evicted = NULL;
        record->release = call->entry;
        finish(record, origin, &evicted);
        audit_ledger_unlock(locked);
        if (place)
            audit_handle_store(kind, place, audit_kinds[kind].null);
        audit_quarantine_dispose(evicted);
        return AUDIT_SUCCESS;
    }
    record->state = AUDIT_FREEING;
    record->freed = origin ? origin->site : HAFT_SITE_UNKNOWN;
    audit_ledger_unlock(locked);
    return free_slowly(call, record, origin ? origin : audit_origin_unwound(call), hold, place);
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
    audit_quarantine_exempt(AUDIT_COMM, audit_handle_argument(call, AUDIT_COMM, 0));
    return audit_handle_use(call);
}

/* MPI_Comm_disconnect waits until nothing else holds the connection, as a held duplicate would. */
audit_word audit_handle_disconnect(audit_call *call)
{
    audit_quarantine_empty(AUDIT_COMM);
    return free_object(call, AUDIT_COMM, true);
}
