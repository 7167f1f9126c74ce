/* Conversions between C and Fortran handles, and the inner functions through which Open MPI's
 * bindings make keyvals, attributes and error handlers. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/uses.h"

atomic_bool audit_fortran_seen;

/* The request that this thread's binding has just been given, and is about to convert. */
static _Thread_local struct {
    audit_word real;
    haft_handle handle;
} fresh_request;

/* Where an object keeps its Fortran handle. The conversion only reads that field, so it is asked
 * to convert an array of ints that each hold their own offset. */
static size_t field_offset(audit_kind kind)
{
    static _Atomic size_t offsets[AUDIT_KIND_COUNT];
    if (!offsets[kind]) {
        _Alignas(16) int ruler[128];
        for (size_t i = 0; i < HAFT_COUNT_OF(ruler); i++)
            ruler[i] = (int)(i * sizeof *ruler);
        int (*convert)(void *) = kind == AUDIT_REQUEST   ? audit_mpi.Request_c2f
                                 : kind == AUDIT_MESSAGE ? audit_mpi.Message_c2f
                                                         : audit_mpi.Group_c2f;
        offsets[kind] = (size_t)convert(ruler);
    }
    return offsets[kind];
}

audit_word audit_shadow(audit_kind kind, const audit_proxy *record)
{
    return (audit_word)&record->handle - field_offset(kind);
}

audit_word audit_new_for_reader(audit_kind kind, const audit_proxy *record)
{
    if (kind != AUDIT_REQUEST)
        return audit_shadow(kind, record);
    /* The binding writes into some new requests, and converts them all by the function. */
    fresh_request.real = record->real;
    fresh_request.handle = record->handle;
    return record->real;
}

static audit_word proxy_to_fortran(const audit_call *call, audit_kind kind)
{
    audit_word value = audit_handle_argument(call, kind, 0);
    if (audit_is_proxy(kind, value))
        return (audit_word)(int32_t)value;
    if (kind != AUDIT_REQUEST || !value || value != fresh_request.real)
        return audit_call_real(call);
    fresh_request.real = 0;
    return (audit_word)(int32_t)fresh_request.handle;
}

/* Converting a handle does not count as using it, and under MPICH is mostly a cast. So a freed one
 * is caught only where it is then used; but a freed window or file is refused here, since
 * converting it reads the object. */
audit_word audit_handle_to_fortran(audit_call *call)
{
    audit_kind kind = call->entry->plan->parameters[0].kind;
    if (audit_has_proxies(kind))
        return proxy_to_fortran(call, kind);
    if (audit_is_narrow(kind) && !audit_is_pinned(kind))
        return audit_call_real(call);
    if (audit_is_pinned(kind) && audit_check_handles(call) != AUDIT_SUCCESS)
        return (audit_word)-1;

    audit_word result = audit_call_real(call);
    bool locked = audit_ledger_lock(kind);
    audit_record *record = audit_ledger_find(kind, audit_handle_argument(call, kind, 0));
    if (record)
        record->fortran = (int32_t)result;
    /* A pin keeps only the C handle taken. */
    if (audit_is_pinned(kind) && record && audit_quarantine_find_fortran(kind, record->fortran))
        audit_note_gap(AUDIT_GAP_NOT_PINNED);
    audit_ledger_unlock(locked);
    return result;
}

audit_word audit_handle_from_fortran(audit_call *call)
{
    audit_kind kind = call->entry->plan->parameters[0].kind;
    int32_t fortran = (int32_t)call->arguments[0];
    if (audit_has_proxies(kind)) {
        audit_word value = audit_proxy_value(kind, (haft_handle)fortran);
        if (!audit_is_proxy(kind, value))
            return audit_call_real(call);
        if (!audit_fortran_seen)
            audit_fortran_seen = true;
        return value;
    }

    /* MPI has forgotten a freed window or file. Its old C handle lets the next call name it. */
    audit_word result = audit_call_real(call);
    if (fortran <= 0 || audit_is_narrow(kind) || (result && result != audit_kinds[kind].null))
        return result;
    bool locked = audit_ledger_lock(kind);
    const audit_record *freed = audit_quarantine_find_fortran(kind, fortran);
    result = freed ? freed->value : result;
    audit_ledger_unlock(locked);
    return result;
}

/* Runs @p handler with the plan for another kind of object than the row is written for. */
static audit_word handle_as(audit_call *call, audit_kind family, audit_handler *handler)
{
    const audit_entry *entry = call->entry;
    const audit_entry variant = {
        .real = entry->real, .plan = entry->plan->families[family], .is_twin = true};
    call->entry = &variant;
    audit_word result = handler(call);
    call->entry = entry;
    return result;
}

audit_word audit_handle_by_family(audit_call *call)
{
    /* Open MPI's ompi_attribute_type_t */
    static const audit_kind families[4] = {[1] = AUDIT_COMM, [2] = AUDIT_DATATYPE, [3] = AUDIT_WIN};
    return handle_as(call, families[call->arguments[0] % 4],
                     call->entry->plan->result_count ? audit_handle_create : audit_handle_attach);
}

/* The row has a result that the function lacks: what it returns is put there. */
static audit_word record_returned(audit_call *call)
{
    audit_origin *origin = audit_origin_here(call);
    audit_word errhandler = audit_call_real(call);
    call->arguments[call->entry->plan->results[0].index] = (audit_word)&errhandler;
    if (errhandler)
        audit_record_results(call, origin);
    call->arguments[call->entry->plan->results[0].index] = 0;
    return errhandler;
}

audit_word audit_handle_return_errhandler(audit_call *call)
{
    /* Open MPI's ompi_errhandler_type_t */
    static const audit_kind families[8] = {
        [1] = AUDIT_COMM, [2] = AUDIT_WIN, [3] = AUDIT_FILE, [4] = AUDIT_SESSION};
    return handle_as(call, families[call->arguments[0] % 8], record_returned);
}
