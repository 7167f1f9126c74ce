/* Checks every handle that a call takes, and puts MPI's own handles in place of proxies. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_USES_H
#define HAFT_AUDIT_MPI_OBJECTS_USES_H

#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/misuse.h"
#include "audit/mpi/objects/proxy.h"

/* The slow parts of audit_check_handles, with the same result. */
int audit_judge_suspect(const audit_call *call, audit_parameter parameter, audit_word handle);
int audit_check_indirect(audit_call *call);

/* The word at what may be no address at all; 0 if it cannot be read. Keeps errno. */
audit_word audit_peek(audit_word address);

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
