/* Calls that have handles as results. Not every result is the program's to free: it may be null
 * or predefined, or the call may be MPI's own. Even those show that a value is in use again. */
#include "audit/mpi/objects/fortran.h"
#include "audit/mpi/objects/guard.h"
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/shortage.h"
#include "audit/mpi/objects/trail.h"
#include "audit/mpi/objects/uses.h"
#include "audit/mpi/objects/weight.h"

/* No block lies below this. */
#define LOWEST_ADDRESS 65536

static bool is_predefined(const audit_plan *plan, audit_kind kind, audit_word value)
{
    if (kind == AUDIT_ERRHANDLER)
        return audit_abi.is_predefined(value);
    /* Only the calls that give back datatypes passed in earlier can give a predefined one. */
    return kind == AUDIT_DATATYPE &&
           (plan->result_count > 1 || plan->results[0].role == AUDIT_NEW_EACH) &&
           audit_type_parts(value) < 0;
}

static void record_in_ledger(const audit_call *call, audit_parameter result, audit_tally *tally,
                             const void *place)
{
    audit_kind kind = result.kind;
    audit_word value = audit_handle_load(kind, place);
    if (value == audit_kinds[kind].null || (kind == AUDIT_INFO && audit_abi.is_predefined(value)))
        return;
    if (tally && (result.role == AUDIT_BORROWED || is_predefined(call->entry->plan, kind, value)))
        tally = NULL;

    bool locked = audit_ledger_lock(kind);
    if (tally) {
        uint64_t bytes = kind == AUDIT_DATATYPE ? audit_weigh_new_type(call)
                         : kind == AUDIT_MEMORY ? call->arguments[0]
                                                : 0;
        audit_record *record = audit_ledger_add(kind, value, tally, bytes);
        if (record) {
            record->place = place;
            record->family = result.family;
            if (kind == AUDIT_MEMORY)
                audit_guard_set(record);
        }
    } else {
        audit_ledger_revive(kind, value);
    }
    audit_ledger_unlock(locked);
    if (kind == AUDIT_DATATYPE && tally)
        audit_quarantine_note_datatype(value);
}

static inline audit_proxy *record_proxy(audit_tally *tally, void *place)
{
    audit_kind kind = tally->kind;
    audit_word real = audit_handle_load(kind, place);
    if (real == audit_kinds[kind].null || real == audit_kinds[kind].constant)
        return NULL;
    audit_proxy *record = audit_proxy_add(kind, tally, real);
    if (haft_unlikely(!record))
        return NULL;
    if (!audit_gives_proxies)
        return audit_unproxied_add(kind, record, place);
    if (tally->origin->caller == AUDIT_CALLER_READER)
        audit_handle_store(kind, place, audit_new_for_reader(kind, record));
    else
        audit_handle_store(kind, place, audit_proxy_value(kind, record->handle));
    return record;
}

static audit_tally *tally_of(audit_origin *origin, size_t result)
{
    return origin && origin->tallies[result].counter ? &origin->tallies[result] : NULL;
}

void audit_record_results(audit_call *call, audit_origin *origin)
{
    const audit_plan *plan = call->entry->plan;
    if (plan->qualifier.role == AUDIT_FOUND && !*(int *)call->arguments[plan->qualifier.index])
        return;
    for (size_t i = 0; i < plan->result_count; i++) {
        audit_tally *tally = tally_of(origin, i);
        void *place = (void *)call->arguments[plan->results[i].index];
        if (!place) /* the tool interface's results are optional */
            continue;
        if (!audit_has_proxies(plan->results[i].kind))
            record_in_ledger(call, plan->results[i], tally, place);
        else if (tally)
            call->made = record_proxy(tally, place);
    }
}

static inline audit_word make(const audit_call *call, audit_origin *origin)
{
    const audit_tally *tally = tally_of(origin, 0);
    if (haft_unlikely(tally && audit_may_run_out(tally->kind, tally)))
        return audit_call_near_limit(call, origin);
    audit_word result = audit_call_real(call);
    if (haft_unlikely(!audit_succeeded(result)) && tally)
        audit_note_failure(origin, (int)result);
    return result;
}

audit_word audit_handle_create(audit_call *call)
{
    int code = audit_check_handles(call);
    if (haft_unlikely(code != AUDIT_SUCCESS))
        return (audit_word)code;
    audit_origin *origin = audit_origin_here(call);
    audit_word result = make(call, origin);
    if (haft_likely(audit_succeeded(result)))
        audit_record_results(call, origin);
    return result;
}

/* The program may rely on its destructor running in the free, so that free is not put off. A
 * language binding's destructor only frees memory, and can wait. */
audit_word audit_handle_with_destructor(audit_call *call)
{
    audit_parameter made = call->entry->plan->results[0];
    audit_word result = audit_handle_create(call);
    if (audit_succeeded(result) && audit_caller_of(call) == AUDIT_CALLER_PROGRAM)
        audit_quarantine_exempt(made.kind,
                                audit_handle_load(made.kind, (void *)call->arguments[made.index]));
    return result;
}

audit_word audit_handle_allocate(audit_call *call)
{
    int code = audit_check_handles(call);
    if (code != AUDIT_SUCCESS)
        return (audit_word)code;
    audit_origin *origin = audit_origin_here(call);
    int64_t size = (int64_t)call->arguments[0];
    /* No machine has such a block, with or without a guard. */
    if (origin && size > 0 && size < INTPTR_MAX - AUDIT_GUARD_BYTES)
        call->arguments[0] += AUDIT_GUARD_BYTES;
    audit_word result = make(call, origin);
    call->arguments[0] = (audit_word)size;
    if (!audit_succeeded(result))
        return result;
    /* When malloc fails, MPICH 4.0.2 reports success, and gives its header's size as the block. */
    audit_word block = audit_handle_load(AUDIT_MEMORY, (void *)call->arguments[2]);
    if (size > 0 && block < LOWEST_ADDRESS && tally_of(origin, 0))
        audit_note_failure(origin, audit_abi.ERR_NO_MEM);
    else
        audit_record_results(call, origin);
    return result;
}

/* MPI_Type_get_contents fills as much of its array as the datatype has parts. */
audit_word audit_handle_decode(audit_call *call)
{
    audit_word result = audit_handle_use(call);
    if (!audit_succeeded(result))
        return result;
    audit_parameter array = call->entry->plan->results[0];
    audit_tally *tally = tally_of(audit_origin_here(call), 0);
    const char *parts = (const char *)call->arguments[array.index];
    int64_t count = audit_type_parts(audit_handle_argument(call, AUDIT_DATATYPE, 0));
    for (int64_t i = 0; i < count; i++)
        record_in_ledger(call, array, tally, parts + i * audit_handle_size(AUDIT_DATATYPE));
    return result;
}
