/* A row of calls.def, read once into the form that the handlers walk. */
#ifndef HAFT_AUDIT_MPI_PLAN_H
#define HAFT_AUDIT_MPI_PLAN_H

#include "audit/mpi/kinds.h"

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
#define AUDIT_OTHER_FAMILIES 4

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
    const struct audit_plan *families[AUDIT_OTHER_FAMILIES];
} audit_plan;

/* Sets the entry's plan, and returns its handler. */
audit_handler *audit_plan_bind(audit_entry *entry, audit_row row);

/* The plan of an inner row of Open MPI's, for the kind of object that its first argument names. */
const audit_plan *audit_plan_for_family(const audit_plan *plan, audit_kind family);

/* The first parameter in @p role, or NULL. */
const audit_parameter *audit_plan_role(const audit_plan *plan, audit_role role);

/* The first parameter that passes a handle of @p kind by value, or NULL. */
const audit_parameter *audit_plan_value(const audit_plan *plan, audit_kind kind);

/* audit_call_real, for a function with few parameters. */
HAFT_INLINE audit_word audit_call_short(const audit_call *call)
{
    const audit_word *a = call->arguments;
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the callee ignores surplus words */
    return ((audit_short_function *)call->entry->real)(a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Calls MPI with the arguments as they now are. */
static inline audit_word audit_call_real(const audit_call *call)
{
    return call->entry->plan->parameter_count <= AUDIT_FEW_PARAMETERS ? audit_call_short(call)
                                                                      : audit_call_long(call);
}

static inline bool audit_succeeded(audit_word result)
{
    return (int)result == AUDIT_SUCCESS;
}

/* The first argument, where that is a count. */
static inline int64_t audit_call_count(const audit_call *call)
{
    return call->entry->plan->large_counts ? (int64_t)call->arguments[0] : (int)call->arguments[0];
}

#endif
