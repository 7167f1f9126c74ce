/* Checks every handle that a call takes, and puts MPI's own handles in place of proxies. For a
 * freed handle the finding is saved first. Then the error is raised through the handler that MPI
 * would have used, which by default ends the process. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_USES_H
#define HAFT_AUDIT_MPI_OBJECTS_USES_H

#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/proxy.h"

/* The caller of any of these holds no lock. */

/* Refuses a value in a proxy's form that is not live; returns the error code. */
int audit_proxy_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees);

/* Reports a double free if @p frees, else a stale use; raises it, and returns the error code. */
int audit_refuse(const audit_call *call, audit_kind kind, bool frees, const audit_history *history);

/* Raises the error class @p code, and returns it. */
int audit_raise(const audit_call *call, int code);

/* As audit_first_handle, but also 0 for a freed one. MPI may be asked about the result. */
audit_word audit_usable_handle(const audit_call *call, audit_kind kind);

/* The MPI calls that this thread is in whose only callbacks delete attributes. MPI passes those no
 * freed object, so nothing is excused in them. */
extern HAFT_HIDDEN _Thread_local unsigned audit_deleting_depth;

/* The slow parts of audit_check_handles, with the same result. */
int audit_judge_suspect(const audit_call *call, audit_parameter parameter, audit_word handle);
int audit_check_indirect(audit_call *call);

/* Copies from what may be no address at all. What cannot be read comes as zeros. Keeps errno. */
void audit_read_stray(void *copy, audit_word address, size_t size);

/* Returns AUDIT_SUCCESS, or the code of the error that it raised for a freed handle. */
HAFT_INLINE int audit_check_handles(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    for (size_t i = 0; i < plan->value_count; i++) {
        const audit_parameter *parameter = &plan->values[i];
        audit_word argument = call->arguments[parameter->index];
        if (haft_unlikely(audit_ledger_suspects(parameter->kind, argument))) {
            int code = audit_judge_suspect(call, *parameter, argument);
            if (code != AUDIT_SUCCESS)
                return code;
        }
    }
    for (size_t i = 0; i < plan->proxy_count; i++) {
        audit_kind kind = plan->proxies[i].kind;
        audit_word *argument = &call->arguments[plan->proxies[i].index];
        audit_word value = audit_handle_from(kind, *argument);
        if (!audit_is_proxy(kind, value))
            continue;
        const audit_proxy *record = audit_proxy_get(kind, value);
        if (haft_unlikely(!record || !record->counter))
            return audit_proxy_refuse(call, kind, value, false);
        *argument = record->real;
    }
    return plan->indirect_count ? audit_check_indirect(call) : AUDIT_SUCCESS;
}

#endif
