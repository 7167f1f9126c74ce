/* A plan is a row of calls.def, read at the function's first call into the form that the handlers
 * walk. */
#ifndef HAFT_AUDIT_MPI_CALLS_PLAN_H
#define HAFT_AUDIT_MPI_CALLS_PLAN_H

#include "audit/mpi/calls/call.h"
#include "audit/mpi/calls/parameter.h"

/* `address`, `count`, `type` and `deciding` are positions among the call's arguments. */
typedef struct buffer_parameter {
    uint8_t access;    /* buffer_access; BUFFER_NONE after the last */
    uint8_t form;      /* buffer_form */
    uint8_t condition; /* audit_condition. A buffer that is MPI_IN_PLACE never counts */
    uint8_t address, count, type;
    uint8_t deciding;   /* the peer, root or message that the condition speaks of */
    bool may_be_result; /* it may be the very buffer that the call writes */
} buffer_parameter;

#define BUFFERS_PER_CALL 3 /* in MPI_Compare_and_swap */
#define AUDIT_MOST_USES 5
#define AUDIT_MOST_RESULTS 2

typedef struct audit_plan {
    const char *name;
    uint8_t parameter_count;
    bool large_counts;
    uint8_t action;  /* the audit_trait below AUDIT_ACTION_COUNT */
    uint16_t traits; /* to be tested for the flags */

    uint8_t value_count, proxy_count, indirect_count, result_count;
    audit_parameter values[AUDIT_MOST_USES];   /* a ledger's handles, by value */
    audit_parameter proxies[AUDIT_MOST_USES];  /* by value */
    audit_parameter indirect[AUDIT_MOST_USES]; /* a ledger's, through a pointer or in an array */
    audit_parameter results[AUDIT_MOST_RESULTS];
    audit_parameter consumed;  /* what the call may free; its role is AUDIT_IGNORED if nothing */
    audit_parameter qualifier; /* likewise: the one in the role AUDIT_FOUND or AUDIT_LENGTH */

    buffer_parameter buffers[BUFFERS_PER_CALL]; /* the one that is written comes last */
    audit_parameter parameters[AUDIT_MOST_PARAMETERS];
    /* An inner row of Open MPI's has a plan for each kind that its first argument may name. */
    const struct audit_plan *families[AUDIT_SESSION + 1];
} audit_plan;

/* Calls must be serialised. */
const audit_plan *audit_plan_of(audit_row row);

unsigned audit_traits_of(audit_row row);

/* The first parameter in @p role, or NULL. */
const audit_parameter *audit_plan_role(const audit_plan *plan, audit_role role);

/* The first parameter that passes a handle of @p kind by value, or NULL. */
const audit_parameter *audit_plan_value(const audit_plan *plan, audit_kind kind);

/* Calls MPI with the arguments as they now are. */
static inline audit_word audit_call_real(const audit_call *call)
{
    return audit_call_with(call, call->arguments, call->entry->plan->parameter_count);
}

static inline bool audit_succeeded(audit_word result)
{
    return (int)result == AUDIT_SUCCESS;
}

/* Argument @p index, where that is a count. */
static inline int64_t audit_count_argument(const audit_call *call, size_t index)
{
    const audit_word count = call->arguments[index];
    return call->entry->plan->large_counts ? (int64_t)count : (int)count;
}

/* Argument @p index, where that is a handle passed by value. */
static inline audit_word audit_handle_argument(const audit_call *call, audit_kind kind,
                                               size_t index)
{
    return audit_handle_from(kind, call->arguments[index]);
}

/* The first handle of @p kind that the call passes by value; 0 if there is none, or it is null. */
audit_word audit_first_handle(const audit_call *call, audit_kind kind);

/* An element of an array of ints, or if @p wide of MPI_Counts or MPI_Aints. */
static inline int64_t audit_number_at(audit_word array, int64_t index, bool wide)
{
    return wide ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

#endif
