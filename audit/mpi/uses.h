/* The check of every handle that a call takes. */
#ifndef HAFT_AUDIT_MPI_USES_H
#define HAFT_AUDIT_MPI_USES_H

#include "audit/mpi/ledger.h"
#include "audit/mpi/stand_in.h"

/* These return MPI_SUCCESS, or the code of the error that they raised. */

int audit_judge_suspect(const audit_call *call, audit_parameter parameter, audit_word handle);
int audit_admit_indirect(const audit_call *call);

/* Refuses a call that uses a freed handle; else puts MPI's handles in place of stand-ins. */
AUDIT_INLINE int audit_admit(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    for (size_t i = 0; i < plan->value_count; i++) {
        const audit_parameter *parameter = &plan->values[i];
        audit_word argument = call->arguments[parameter->index];
        if (haft_unlikely(audit_ledger_suspects(parameter->kind, argument))) {
            int code = audit_judge_suspect(call, *parameter, argument);
            if (code != MPI_SUCCESS)
                return code;
        }
    }
    for (size_t i = 0; i < plan->stand_in_count; i++) {
        audit_kind kind = plan->stand_ins[i].kind;
        audit_word *argument = &call->arguments[plan->stand_ins[i].index];
        audit_word value = audit_handle_from(kind, *argument);
        if (!audit_is_stand_in(kind, value))
            continue;
        const audit_stand_in *record = audit_stand_in_get(kind, value);
        if (haft_unlikely(!record || !record->holder))
            return audit_stand_in_refuse(call, kind, value, false);
        /* Some processors want an int in a register extended by its sign. */
        *argument = audit_is_narrow(kind) ? (audit_word)(int32_t)record->real : record->real;
    }
    return plan->indirect_count ? audit_admit_indirect(call) : MPI_SUCCESS;
}

#endif
