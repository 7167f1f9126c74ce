/* Reports a call after MPI_Finalize, and takes its objects out of the count of leaks. A late free
 * then returns, so that a destructor's further frees are found too. Any other call goes on to MPI,
 * which usually aborts.
 *
 * Until then the check costs nothing: MPI_Finalize puts handle_late in every entry. */
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/proxy.h"
#include "finding/report.h"

/* In Open MPI's mpif.h, where the other null handles are 0. */
#define OPEN_MPI_FORTRAN_COMM_NULL 2

static atomic_bool finalized;
static haft_site_id finalize_site;

/* Since MPI 4, an error handler may also be freed at any time. */
static bool is_always_allowed(const audit_plan *plan)
{
    return plan->traits & AUDIT_ANY_TIME ||
           (audit_is_mpi_4() && plan->consumed.kind == AUDIT_ERRHANDLER);
}

/* These two stop counting a live object, and return the counter that it was in, or NULL. */

static const audit_counter *uncount_proxy(audit_kind kind, audit_word value)
{
    audit_proxy *record = audit_proxy_find(kind, value);
    audit_counter *counter = record ? record->counter : NULL;
    if (counter && !record->is_late)
        audit_count_change(counter, -1, 0);
    if (counter)
        record->is_late = true;
    return counter;
}

static const audit_counter *uncount_record(audit_kind kind, audit_word value, const void *place)
{
    bool locked = audit_ledger_lock(kind);
    audit_record *newest = audit_ledger_find(kind, value);
    audit_record *record = audit_ledger_choose(newest, place);
    audit_counter *counter = record ? record->counter : newest ? newest->counter : NULL;
    if (record && (record != newest || newest->older)) {
        audit_ledger_retire(record); /* so that the next call finds another reference */
    } else if (record && counter && !record->is_late) {
        audit_count_change(counter, -1, kind == AUDIT_MEMORY ? record->bytes : 0);
        record->is_late = true;
    }
    audit_ledger_unlock(locked);
    return counter;
}

/* Returns the counter of one of the program's objects that @p parameter names, or NULL. */
static const audit_counter *uncount(const audit_call *call, audit_parameter parameter)
{
    const audit_kind kind = parameter.kind;
    const audit_role role = parameter.role;
    const audit_word argument = call->arguments[parameter.index];
    const bool by_value = role == AUDIT_VALUE || role == AUDIT_DROP;
    int64_t count = by_value || role == AUDIT_AT || role == AUDIT_FREE || role == AUDIT_UPDATE;
    if (role == AUDIT_UPDATE_EACH)
        count = audit_count_argument(call, 0);

    const audit_counter *first = NULL;
    for (int64_t i = 0; argument && i < count; i++) {
        const char *place = by_value ? NULL : (char *)argument + i * audit_handle_size(kind);
        audit_word value =
            place ? audit_handle_load(kind, place) : audit_handle_from(kind, argument);
        const audit_counter *counter = audit_has_proxies(kind) ? uncount_proxy(kind, value)
                                                               : uncount_record(kind, value, place);
        first = first ? first : counter;
    }
    return first;
}

/* The finding is about the first of the program's own objects; or else about what the call makes,
 * or its last handle, which is most often a communicator. Returns false if the call has none. */
static bool judge(const audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    const audit_parameter *subject = NULL;
    const audit_counter *own = NULL;
    for (size_t i = 0; i < plan->parameter_count; i++) {
        const audit_parameter *parameter = &plan->parameters[i];
        if (parameter->role < AUDIT_VALUE || parameter->role > AUDIT_UPDATE_EACH ||

            (subject && audit_outlives_finalize(parameter->kind)))
            continue;
        const audit_counter *counter =
            audit_outlives_finalize(parameter->kind) ? NULL : uncount(call, *parameter);
        if (!own) {
            subject = parameter;
            own = counter;
        }
    }
    if (subject)
        haft_report_misuse(NULL, "after-finalize", audit_kinds[subject->kind].name,
                           HAFT_CLUES(haft_clue_at("called", audit_call_site(call)),
                                      haft_clue_at("finalized", finalize_site),
                                      haft_clue_at("created", own ? own->site : HAFT_SITE_UNKNOWN)),
                           "in %s", plan->name);
    return subject != NULL;
}

/* Open MPI's Fortran binding first converts each handle, and after MPI_Finalize that would abort
 * before the late call itself is seen. So the auditor converts it, from its own records. */
static audit_word convert_from_fortran(const audit_call *call, audit_kind kind)
{
    const int32_t fortran = (int32_t)call->arguments[0];
    audit_word value = audit_kinds[kind].null;
    bool locked = audit_ledger_lock(kind);
    for (const audit_record *each = NULL; fortran && (each = audit_ledger_next(kind, each));)
        if (each->state == AUDIT_LIVE && each->fortran == fortran)
            value = each->value;
    audit_ledger_unlock(locked);
    return value;
}

/* After a late free the binding converts the null handle back, which would abort too. */
static bool converts_null_to_fortran(const audit_call *call)
{
    const audit_kind kind = call->entry->plan->parameters[0].kind;
    return call->entry->plan->action == AUDIT_TO_FORTRAN &&
           call->arguments[0] == audit_kinds[kind].null &&
           audit_caller_of(call) == AUDIT_CALLER_READER;
}

static audit_word handle_late(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    const audit_parameter freed = plan->consumed;
    const audit_parameter first = plan->parameters[0];
    if (audit_mpi.open_sessions || audit_mpi.sessions_changing)
        return call->entry->before_finalize(call);
    if (converts_null_to_fortran(call))
        return first.kind == AUDIT_COMM ? OPEN_MPI_FORTRAN_COMM_NULL : 0;
    if (is_always_allowed(plan))
        return call->entry->before_finalize(call);
    const audit_caller caller = audit_caller_of(call);
    if (caller == AUDIT_CALLER_READER && first.role == AUDIT_FORTRAN &&
        !audit_has_proxies(first.kind))
        return convert_from_fortran(call, first.kind);
    if (caller == AUDIT_CALLER_MPI || !judge(call) ||
        (freed.role != AUDIT_FREE && freed.role != AUDIT_DROP))
        return call->entry->before_finalize(call);

    void *place = (void *)call->arguments[freed.index];
    if (freed.role == AUDIT_FREE && place)
        audit_handle_store(freed.kind, place, audit_kinds[freed.kind].null);
    return AUDIT_SUCCESS;
}

audit_handler *audit_late_wrap(audit_entry *entry, audit_handler *handler)
{
    entry->before_finalize = handler;
    return finalized ? handle_late : handler;
}

void audit_late_begin(haft_site_id site)
{
    finalize_site = site;
    finalized = true;
    for (audit_entry *entry = audit_entries; entry < audit_entries + AUDIT_ENTRY_COUNT; entry++)
        if (entry->before_finalize)
            entry->handler = handle_late;
}
