/* Calls that may free objects with proxies. MPI works on a copy of the program's handles, and
 * whichever it has set to null afterwards are gone. That one rule covers every wait and test, a
 * persistent request that outlives its completion, and a call that fails half way. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

/* Arrays up to this long need no allocation. */
#define SHORT_ARRAY 32

/* One of the program's handles, as it was before the call. */
typedef struct slot {
    audit_proxy *record; /* NULL if it is no proxy */
    audit_word real;
} slot;

/* Whether the array has named @p record before @p index. The record remembers its position. */
static inline bool is_repeated(audit_proxy *record, const slot *slots, size_t index)
{
    /* Relaxed: whatever is read is checked against this thread's own slots. */
    uint32_t earlier = haft_peek(&record->position);
    haft_poke(&record->position, (uint32_t)index);
    return earlier < index && slots[earlier].record == record;
}

__attribute__((cold)) static int refuse(const audit_call *call, audit_word value,
                                        const audit_proxy *record)
{
    audit_parameter consumed = call->entry->plan->consumed;
    if (record && record->counter) /* named twice in one array */
        return audit_refuse(call, consumed.kind, true,
                            &(audit_history){.created = record->counter->site});
    return audit_proxy_refuse(call, consumed.kind, value, consumed.role == AUDIT_FREE);
}

/* MPI_Comm_idup's request has ended in a call that failed, so its communicator may never have come
 * to be. One that did, beside another request's failure, goes unaudited. */
__attribute__((cold)) static void forget_duplicate(audit_word comm, int code)
{
    bool locked = audit_ledger_lock(AUDIT_COMM);
    audit_record *record = audit_ledger_find(AUDIT_COMM, comm);
    const audit_counter *counter = record && record->state == AUDIT_LIVE ? record->counter : NULL;
    if (counter) {
        audit_attributes_forget(record);
        if (audit_ledger_retire(record)) {
            audit_ledger_unlist(record);
            haft_free(record);
        }
    }
    audit_unlock_and_dispose(locked);
    if (counter) {
        audit_note_gap(AUDIT_GAP_FAILED_DUPLICATE);
        audit_note_failure(counter->origin, code);
    }
}

/* @p argument points to @p count handles, and @p reals has room for as many. */
HAFT_INLINE audit_word update(audit_call *call, audit_kind kind, audit_word *argument, size_t count,
                              slot *slots, char *reals)
{
    const size_t size = audit_handle_size(kind);
    const audit_plan *plan = call->entry->plan;
    char *given = (char *)*argument;

    for (size_t i = 0; i < count; i++) {
        slot before = {.real = audit_handle_load(kind, given + i * size)};
        if (audit_is_proxy(kind, before.real)) {
            before.record = audit_proxy_get(kind, before.real);
            if (haft_unlikely(!before.record || !before.record->counter ||
                              (count > 1 && is_repeated(before.record, slots, i) &&
                               plan->consumed.role != AUDIT_EACH)))
                return (audit_word)refuse(call, before.real, before.record);
            before.real = before.record->real;
        }
        slots[i] = before;
        audit_handle_store(kind, reals + i * size, before.real);
    }

    *argument = (audit_word)reals;
    audit_word result = audit_call_with(call, call->arguments, AUDIT_FEW_PARAMETERS);

    const audit_word null = audit_kinds[kind].null;
    const bool for_reader = size == sizeof(void *) && audit_is_from_reader(call);
    haft_site_id site = HAFT_SITE_UNKNOWN;
    for (size_t i = 0; i < count; i++) {
        audit_proxy *record = slots[i].record;
        audit_word after = audit_handle_load(kind, reals + i * size);
        if (record && after != null) {
            /* Open MPI may replace a persistent request that it starts. Otherwise the record is
             * left alone: after MPI_Cancel, another thread's wait may have freed it. */
            if (haft_unlikely(after != slots[i].real))
                record->real = after;
            if (for_reader)
                audit_handle_store(kind, given + i * size, audit_shadow(kind, record));
            continue;
        }
        if (after == slots[i].real)
            continue;
        audit_handle_store(kind, given + i * size, after);
        if (record) {
            if (haft_unlikely(!audit_succeeded(result)) && kind == AUDIT_REQUEST &&
                record->duplicate)
                forget_duplicate(record->duplicate, (int)result);
            site = site ? site : audit_call_site(call);
            audit_proxy_free(kind, record, site);
        }
    }
    if (kind == AUDIT_MESSAGE && plan->result_count && audit_succeeded(result))
        audit_record_results(call, audit_origin_here(call));
    return result;
}

/* In every such call, the length is the first argument and the array the second. */
AUDIT_HOT audit_word audit_handle_update_array(audit_call *call)
{
    const int count = (int)call->arguments[0];
    if (haft_unlikely(count <= 0 || !call->arguments[1]))
        return audit_call_real(call);
    /* The slots, and behind them MPI's handles. */
    slot few[SHORT_ARRAY + SHORT_ARRAY / 2];
    slot *slots = count <= SHORT_ARRAY
                      ? few
                      : haft_malloc(count * (sizeof *slots + sizeof(audit_word)), HAFT_MEM_OTHER);
    if (!slots)
        return (audit_word)audit_raise(call, audit_abi.ERR_NO_MEM);
    const audit_word result = update(call, AUDIT_REQUEST, &call->arguments[1], (size_t)count, slots,
                                     (char *)(slots + count));
    if (slots != few)
        haft_free(slots);
    return result;
}

HAFT_INLINE audit_word update_one(audit_call *call, audit_kind kind, size_t index)
{
    if (haft_unlikely(!call->arguments[index]))
        return audit_call_real(call);
    slot before;
    audit_word real;
    return update(call, kind, &call->arguments[index], 1, &before, (char *)&real);
}

/* A request or a group, as the first argument. */
AUDIT_HOT audit_word audit_handle_update_first(audit_call *call)
{
    return call->entry->plan->consumed.kind == AUDIT_REQUEST ? update_one(call, AUDIT_REQUEST, 0)
                                                             : update_one(call, AUDIT_GROUP, 0);
}

/* For the rare calls, which unlike waits and tests also take other handles. */
audit_word audit_handle_update(audit_call *call)
{
    audit_parameter consumed = call->entry->plan->consumed;
    const void *given = (const void *)call->arguments[consumed.index];
    int code = audit_check_handles(call);
    if (code != AUDIT_SUCCESS)
        return (audit_word)code;
    audit_word result = update_one(call, consumed.kind, consumed.index);
    if (audit_succeeded(result) || consumed.kind != AUDIT_MESSAGE || !given)
        return result;

    /* A message that was cut short is gone, though MPICH leaves its handle as it was. */
    audit_word value = audit_handle_load(AUDIT_MESSAGE, given);
    audit_mpi.Error_class((int)result, &code);
    if (code != audit_abi.ERR_TRUNCATE)
        return result;
    audit_proxy *message = audit_proxy_find(AUDIT_MESSAGE, value);
    if (message)
        audit_proxy_free(AUDIT_MESSAGE, message, audit_call_site(call));
    return result;
}

/* The standard lets a copy of the handle be completed after MPI_Request_free. */
audit_word audit_handle_complete(audit_call *call)
{
    audit_word value = audit_handle_argument(call, AUDIT_REQUEST, 0);
    if (!audit_is_proxy(AUDIT_REQUEST, value))
        return audit_call_real(call);
    audit_proxy *record = audit_proxy_get(AUDIT_REQUEST, value);
    if (!record)
        return (audit_word)audit_proxy_refuse(call, AUDIT_REQUEST, value, false);
    call->arguments[0] = record->real;
    if (atomic_exchange(&record->progress, AUDIT_ORDINARY) == AUDIT_ABANDONED)
        haft_object_free(audit_proxy_tables[AUDIT_REQUEST], (haft_handle)value);
    return audit_call_real(call);
}
