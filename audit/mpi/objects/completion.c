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
    audit_record *evicted = NULL;
    bool locked = audit_ledger_lock(AUDIT_COMM);
    audit_record *record = audit_ledger_find(AUDIT_COMM, comm);
    const audit_counter *counter = record && record->state == AUDIT_LIVE ? record->counter : NULL;
    if (counter) {
        audit_attributes_forget(record, &evicted);
        if (audit_ledger_retire(record)) {
            audit_ledger_unlist(record);
            haft_free(record);
        }
    }
    audit_ledger_unlock(locked);
    audit_quarantine_dispose(evicted);
    if (counter) {
        audit_note_gap(AUDIT_GAP_FAILED_DUPLICATE);
        audit_note_failure(counter->origin, code);
    }
}

/* @p argument points to @p count handles of @p size bytes, and @p reals has room for as many. */
HAFT_INLINE audit_word update(audit_call *call, audit_kind kind, size_t size, audit_word *argument,
                              size_t count, slot *slots, char *reals)
{
    const audit_plan *plan = call->entry->plan;
    char *given = (char *)*argument;

    for (size_t i = 0; i < count; i++) {
        slot before = {.real = audit_sized_load(size, given + i * size)};
        if (audit_is_proxy(kind, before.real)) {
            before.record = audit_proxy_get(kind, before.real);
            if (haft_unlikely(!before.record || !before.record->counter ||
                              (count > 1 && is_repeated(before.record, slots, i) &&
                               plan->consumed.role != AUDIT_EACH)))
                return (audit_word)refuse(call, before.real, before.record);
            before.real = before.record->real;
        }
        slots[i] = before;
        audit_sized_store(size, reals + i * size, before.real);
    }

    *argument = (audit_word)reals;
    audit_word result = audit_call_with(call, call->arguments, AUDIT_FEW_PARAMETERS);

    const audit_word null = audit_kinds[kind].null;
    const bool for_reader = size == sizeof(void *) && audit_is_from_reader(call);
    audit_origin *origin = NULL;
    for (size_t i = 0; i < count; i++) {
        audit_proxy *record = slots[i].record;
        audit_word after = audit_sized_load(size, reals + i * size);
        if (record && after != null) {
            /* Open MPI may replace a persistent request that it starts. Otherwise the record is
             * left alone: after MPI_Cancel, another thread's wait may have freed it. */
            if (haft_unlikely(after != slots[i].real))
                record->real = after;
            if (for_reader)
                audit_sized_store(size, given + i * size, audit_shadow(kind, record));
            continue;
        }
        if (after == slots[i].real)
            continue;
        audit_sized_store(size, given + i * size, after);
        if (record) {
            if (haft_unlikely(!audit_succeeded(result)) && kind == AUDIT_REQUEST &&
                record->duplicate)
                forget_duplicate(record->duplicate, (int)result);
            origin = origin ? origin : audit_origin_anyway(call);
            audit_proxy_free(kind, record, origin->site);
        }
    }
    if (kind == AUDIT_MESSAGE && plan->result_count && audit_succeeded(result))
        audit_record_results(call, audit_origin_here(call));
    return result;
}

__attribute__((noinline)) static audit_word update_many(audit_call *call, size_t count)
{
    slot *slots = haft_malloc(count * (sizeof *slots + sizeof(audit_word)), HAFT_MEM_OTHER);
    if (!slots)
        return (audit_word)audit_raise(call, audit_abi.ERR_NO_MEM);
    audit_word result = update(call, AUDIT_REQUEST, audit_handle_size(AUDIT_REQUEST),
                               &call->arguments[1], count, slots, (char *)(slots + count));
    haft_free(slots);
    return result;
}

/* In every such call, the length is the first argument and the array the second. */
HAFT_INLINE audit_word update_array(audit_call *call, size_t size)
{
    int count = (int)call->arguments[0];
    if (haft_unlikely(count <= 0 || !call->arguments[1]))
        return audit_call_real(call);
    slot slots[SHORT_ARRAY];
    audit_word reals[SHORT_ARRAY];
    if (count > SHORT_ARRAY)
        return update_many(call, (size_t)count);
    return update(call, AUDIT_REQUEST, size, &call->arguments[1], (size_t)count, slots,
                  (char *)reals);
}

HAFT_INLINE audit_word update_one(audit_call *call, audit_kind kind, size_t size, size_t index)
{
    if (haft_unlikely(!call->arguments[index]))
        return audit_call_real(call);
    slot before;
    audit_word real;
    return update(call, kind, size, &call->arguments[index], 1, &before, (char *)&real);
}

/* The frequent calls are compiled for each size of handle. */
#define FOR_BOTH_SIZES(name, expression)                         \
    AUDIT_HOT static audit_word name##_int(audit_call *call)     \
    {                                                            \
        const size_t size = sizeof(int);                         \
        return expression;                                       \
    }                                                            \
    AUDIT_HOT static audit_word name##_pointer(audit_call *call) \
    {                                                            \
        const size_t size = sizeof(void *);                      \
        return expression;                                       \
    }

FOR_BOTH_SIZES(update_requests, update_array(call, size))
FOR_BOTH_SIZES(update_request, update_one(call, AUDIT_REQUEST, size, 0))
FOR_BOTH_SIZES(update_group, update_one(call, AUDIT_GROUP, size, 0))

/* For the rare calls, which unlike waits and tests also take other handles. */
static audit_word update_other(audit_call *call)
{
    audit_parameter consumed = call->entry->plan->consumed;
    const void *given = (const void *)call->arguments[consumed.index];
    int code = audit_check_handles(call);
    if (code != AUDIT_SUCCESS)
        return (audit_word)code;
    audit_word result =
        update_one(call, consumed.kind, audit_handle_size(consumed.kind), consumed.index);
    if (audit_succeeded(result) || consumed.kind != AUDIT_MESSAGE || !given)
        return result;

    /* A message that was cut short is gone, though MPICH leaves its handle as it was. */
    audit_word value = audit_handle_load(AUDIT_MESSAGE, given);
    audit_mpi.Error_class((int)result, &code);
    if (code != audit_abi.ERR_TRUNCATE)
        return result;
    audit_proxy *message = audit_proxy_find(AUDIT_MESSAGE, value);
    if (message)
        audit_proxy_free(AUDIT_MESSAGE, message, audit_origin_anyway(call)->site);
    return result;
}

audit_handler *audit_update_handler(const audit_plan *plan)
{
    const audit_parameter consumed = plan->consumed;
    const bool ints = audit_abi.int_handles;
    if (consumed.role == AUDIT_UPDATE_EACH || consumed.role == AUDIT_EACH)
        return ints ? update_requests_int : update_requests_pointer;
    if (consumed.kind == AUDIT_REQUEST && consumed.index == 0)
        return ints ? update_request_int : update_request_pointer;
    if (consumed.kind == AUDIT_GROUP && consumed.index == 0)
        return ints ? update_group_int : update_group_pointer;
    return update_other;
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
