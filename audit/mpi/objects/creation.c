/* Calls that have handles as results. Not every result is the program's to free: it may be null
 * or predefined, or the call may be MPI's own. Even those show that a value is in use again. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

/* No block of memory lies below this address. */
#define LOWEST_ADDRESS 65536
/* A length, a displacement and MPI's own description of each. */
#define BYTES_A_BLOCK 64
/* A full quarantine of datatypes below this stays within AUDIT_HELD_BYTES. */
#define LIGHT_BYTES 16384
/* MPI-IO's flat copy has an entry for each contiguous piece, and nothing tells how many. */
#define FILE_TYPE_BYTES (AUDIT_HELD_BYTES / 16)

/* Until it is set, a datatype that is not made from a list weighs nothing. */
static bool has_heavy_types;

static uint64_t add_part(uint64_t bytes, audit_word type)
{
    const audit_record *part = audit_ledger_find(AUDIT_DATATYPE, type);
    return part && bytes <= AUDIT_HELD_BYTES ? bytes + part->bytes : bytes;
}

/* A guess at the memory behind the datatype that @p call has made, so that the quarantine holds few
 * large ones: what its own lists take, and the datatypes that it keeps alive. Needs the lock. */
__attribute__((noinline)) static uint64_t weigh(const audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    int64_t blocks = plan->qualifier.role == AUDIT_LENGTH ? audit_count_argument(call, 0) : 0;
    uint64_t bytes = (uint64_t)blocks * BYTES_A_BLOCK;
    if (has_heavy_types) {
        for (size_t i = 0; i < plan->value_count; i++)
            if (plan->values[i].kind == AUDIT_DATATYPE)
                bytes = add_part(
                    bytes, audit_handle_argument(call, AUDIT_DATATYPE, plan->values[i].index));
        const char *parts =
            plan->indirect_count ? (const char *)call->arguments[plan->indirect[0].index] : NULL;
        audit_word previous = 0;
        for (int64_t i = 0; parts && i < blocks; i++) {
            audit_word part = audit_handle_at(AUDIT_DATATYPE, parts, i);
            if (part != previous)
                bytes = add_part(bytes, part);
            previous = part;
        }
    }
    if (bytes < LIGHT_BYTES)
        return 0;
    has_heavy_types = true;
    return bytes;
}

AUDIT_HOT void audit_record_datatype(const audit_call *call, audit_counter *counter,
                                     const void *place)
{
    const audit_word value = audit_handle_load(AUDIT_DATATYPE, place);
    const bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    const bool may_weigh = has_heavy_types || call->entry->plan->qualifier.role == AUDIT_LENGTH;
    audit_record *record =
        audit_ledger_add(AUDIT_DATATYPE, value, counter, may_weigh ? weigh(call) : 0);
    if (record)
        record->place = place;
    audit_ledger_unlock(locked);
    const uint32_t slot = value & ((UINT32_C(1) << HAFT_PAYLOAD_BITS) - 1);
    if (audit_abi.int_handles && haft_unlikely(slot > AUDIT_LAST_SAFE_SLOT))
        audit_quarantine_note_slot(slot);
}

bool audit_is_predefined(const audit_plan *plan, audit_kind kind, audit_word value)
{
    if (kind == AUDIT_ERRHANDLER || kind == AUDIT_INFO)
        return audit_abi.is_predefined(value);
    /* Only the calls that give back datatypes passed in earlier can give a predefined one. */
    return kind == AUDIT_DATATYPE &&
           (plan->result_count > 1 || plan->results[0].role == AUDIT_NEW_EACH) &&
           audit_type_parts(value) < 0;
}

static void record_in_ledger(const audit_call *call, audit_parameter result, audit_counter *counter,
                             const void *place)
{
    audit_kind kind = result.kind;
    audit_word value = audit_handle_load(kind, place);
    const bool has_bytes = kind == AUDIT_MEMORY && counter && (int64_t)call->arguments[0] > 0;
    /* When malloc fails, MPICH 4.0.2 reports success, and gives its header's size as the block. */
    if (has_bytes && value < LOWEST_ADDRESS) {
        audit_note_failure(counter->origin, audit_abi.ERR_NO_MEM);
        return;
    }
    if (value == audit_kinds[kind].null || (kind == AUDIT_INFO && audit_abi.is_predefined(value)))
        return;
    if (counter &&
        (result.role == AUDIT_BORROWED || audit_is_predefined(call->entry->plan, kind, value)))
        counter = NULL;
    if (counter && kind == AUDIT_DATATYPE) {
        audit_record_datatype(call, counter, place);
        return;
    }

    const bool locked = audit_ledger_lock(kind);
    const uint64_t bytes = has_bytes ? call->arguments[0] - AUDIT_GUARD_BYTES : 0;
    audit_record *record = counter ? audit_ledger_add(kind, value, counter, bytes) : NULL;
    if (record) {
        record->place = place;
        record->family = result.family;
        /* The program may rely on its destructor running in the free. A language binding's
         * destructor only frees memory, and can wait. */
        record->exempt = call->entry->plan->action == AUDIT_TAKES_DESTRUCTOR &&
                         counter->origin->caller == AUDIT_CALLER_PROGRAM;
        audit_guard_set(record);
    } else {
        audit_ledger_revive(kind, value);
    }
    audit_ledger_unlock(locked);
}

static void record_proxy(audit_call *call, audit_counter *counter, void *place)
{
    const audit_kind kind = counter->kind;
    audit_proxy *record = call->made = audit_proxy_add(kind, counter, place);
    if (!record)
        return;
    if (call->entry->plan->action == AUDIT_STARTS_GENERALIZED)
        record->progress = AUDIT_INCOMPLETE;
    if (kind == AUDIT_PVAR_HANDLE)
        record->owner = call->arguments[0]; /* by now MPI's own handle */
    if (counter->origin->caller == AUDIT_CALLER_READER)
        audit_handle_store(kind, place, audit_new_for_reader(kind, record));
}

static audit_counter *counter_of(audit_origin *origin, size_t result)
{
    return origin && origin->counters[result].live ? &origin->counters[result] : NULL;
}

void audit_record_results(audit_call *call, audit_origin *origin)
{
    const audit_plan *plan = call->entry->plan;
    if (plan->qualifier.role == AUDIT_FOUND && !*(int *)call->arguments[plan->qualifier.index])
        return;
    for (size_t i = 0; i < plan->result_count; i++) {
        audit_counter *counter = counter_of(origin, i);
        void *place = (void *)call->arguments[plan->results[i].index];
        if (!place) /* the tool interface's results are optional */
            continue;
        const audit_kind kind = plan->results[i].kind;
        if (!audit_has_proxies(kind))
            record_in_ledger(call, plan->results[i], counter, place);
        else if (counter)
            record_proxy(call, counter, place);
    }
}

audit_word audit_handle_create(audit_call *call)
{
    int code = audit_check_handles(call);
    if (haft_unlikely(code != AUDIT_SUCCESS))
        return (audit_word)code;
    audit_origin *origin = audit_origin_here(call);
    const audit_counter *counter = counter_of(origin, 0);
    void *saved = counter && audit_may_run_out(counter->kind, counter)
                      ? audit_expect_refusal(call, origin)
                      : NULL;
    const audit_word result = audit_call_real(call);
    if (haft_unlikely(saved))
        haft_store_withdraw(saved);
    if (haft_likely(audit_succeeded(result)))
        audit_record_results(call, origin);
    else if (counter)
        audit_note_failure(origin, (int)result);
    return result;
}

audit_word audit_handle_allocate(audit_call *call)
{
    const int64_t size = (int64_t)call->arguments[0];
    /* No machine has such a block, with or without a guard. */
    if (size > 0 && size < INTPTR_MAX - AUDIT_GUARD_BYTES && audit_origin_here(call))
        call->arguments[0] += AUDIT_GUARD_BYTES;
    return audit_handle_create(call);
}

/* MPI_Type_get_contents fills as much of its array as the datatype has parts. */
audit_word audit_handle_decode(audit_call *call)
{
    audit_word result = audit_handle_use(call);
    if (!audit_succeeded(result))
        return result;
    audit_parameter array = call->entry->plan->results[0];
    audit_counter *counter = counter_of(audit_origin_here(call), 0);
    const char *parts = (const char *)call->arguments[array.index];
    int64_t count = audit_type_parts(audit_handle_argument(call, AUDIT_DATATYPE, 0));
    for (int64_t i = 0; i < count; i++)
        record_in_ledger(call, array, counter, parts + i * audit_handle_size(AUDIT_DATATYPE));
    return result;
}

/* MPI-IO keeps a flat copy of each datatype that it is given. */
audit_word audit_handle_file_data(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    for (size_t i = 0; i < plan->value_count; i++) {
        if (plan->values[i].kind != AUDIT_DATATYPE)
            continue;
        audit_record *type = audit_ledger_find(
            AUDIT_DATATYPE, audit_handle_argument(call, AUDIT_DATATYPE, plan->values[i].index));
        if (type && type->state == AUDIT_LIVE && type->bytes < FILE_TYPE_BYTES) {
            type->bytes = FILE_TYPE_BYTES;
            has_heavy_types = true;
        }
    }
    audit_ledger_unlock(locked);
    return plan->result_count ? audit_handle_create(call) : audit_handle_use(call);
}
