/* A row of calls.def, read once into the form that the handlers walk. */
#ifndef HAFT_AUDIT_MPI_PLAN_H
#define HAFT_AUDIT_MPI_PLAN_H

#include "audit/mpi/calls/kinds.h"

/* How a parameter holds its handles. */
typedef enum audit_role {
    AUDIT_IGNORED,
    AUDIT_VALUE,       /* used */
    AUDIT_AT,          /* used, through a pointer */
    AUDIT_EACH,        /* used: an array as long as the first argument says */
    AUDIT_PER_TARGET,  /* used: an array with one for each process that is sent to */
    AUDIT_PER_SOURCE,  /* or received from */
    AUDIT_NEW,         /* created; the program must free it */
    AUDIT_NEW_EACH,    /* an array of those */
    AUDIT_BORROWED,    /* a result that needs no free */
    AUDIT_FREE,        /* freed and set to null, through a pointer */
    AUDIT_DROP,        /* freed, by value */
    AUDIT_UPDATE,      /* used, and freed if MPI sets it to null */
    AUDIT_UPDATE_EACH, /* an array of those, as long as the first argument says */
    AUDIT_FORTRAN,     /* a Fortran handle, by value */
    AUDIT_ANY_OBJECT,  /* may point to a handle of any kind */
    /* These are no handles, but decide what a handle means. */
    AUDIT_BUFFER, /* may be MPI_IN_PLACE */
    AUDIT_ROOT,
    AUDIT_FOUND,  /* points to whether anything was created */
    AUDIT_LENGTH, /* the number of blocks of a new datatype */
} audit_role;

/* When MPI looks at a parameter at all. Where it does not, any value is legal. */
typedef enum audit_condition {
    AUDIT_ALWAYS,
    AUDIT_AT_ROOT,
    AUDIT_UNLESS_IN_PLACE,
    AUDIT_UNLESS_NO_OP,
} audit_condition;

typedef struct audit_parameter {
    uint8_t index;
    uint8_t kind;      /* audit_kind */
    uint8_t role;      /* audit_role */
    uint8_t condition; /* audit_condition */
    uint8_t family;    /* of a keyval: the kind of object that its attributes go on */
} audit_parameter;

#define AUDIT_MOST_USES 5
#define AUDIT_MOST_RESULTS 2

typedef struct audit_plan {
    const char *name;
    uint8_t parameter_count;
    bool large_counts;

    uint8_t value_count, proxy_count, indirect_count, result_count;
    audit_parameter values[AUDIT_MOST_USES];   /* a ledger's handles, by value */
    audit_parameter proxies[AUDIT_MOST_USES];  /* by value */
    audit_parameter indirect[AUDIT_MOST_USES]; /* a ledger's, through a pointer or in an array */
    audit_parameter results[AUDIT_MOST_RESULTS];
    audit_parameter consumed;  /* what the call may free; its role is AUDIT_IGNORED if nothing */
    audit_parameter qualifier; /* likewise: the one in the role AUDIT_FOUND or AUDIT_LENGTH */

    audit_parameter parameters[AUDIT_MOST_PARAMETERS];
    /* An inner row of Open MPI's has a plan for each kind that its first argument may name. */
    const struct audit_plan *families[AUDIT_SESSION + 1];
} audit_plan;

/* Sets the entry's plan, and returns its handler. */
audit_handler *audit_plan_bind(audit_entry *entry, audit_row row);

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
