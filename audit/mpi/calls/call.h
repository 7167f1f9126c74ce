/* One MPI call on its way through the auditor.
 *
 *   program -> wrapper (wrappers.c) -> handler (objects/handlers.h) -> MPI
 *
 * No parameter of a wrapped function is a floating-point value or a structure, so on a 64-bit
 * system each travels as one word, whatever the MPI. The call's plan gives the words a meaning.
 * It is the function's row of calls.def, read at the first call into the form that handlers walk.
 */
#ifndef HAFT_AUDIT_MPI_CALLS_CALL_H
#define HAFT_AUDIT_MPI_CALLS_CALL_H

#include "audit/mpi/calls/parameter.h"
#include "finding/site/unwind.h"

/* For the code of frequent calls, which the linker then keeps together. */
#define AUDIT_HOT __attribute__((hot))

/* MPI_Rget_accumulate has the most parameters. The first six travel in registers. */
#define AUDIT_MOST_PARAMETERS 13
#define AUDIT_FEW_PARAMETERS 6

typedef audit_word audit_short_function(audit_word, audit_word, audit_word, audit_word, audit_word,
                                        audit_word);
typedef audit_word audit_function(audit_word, audit_word, audit_word, audit_word, audit_word,
                                  audit_word, audit_word, audit_word, audit_word, audit_word,
                                  audit_word, audit_word, audit_word);

typedef enum audit_row {
#define ROW(name, ...) AUDIT_ROW_##name,
#define INNER(name, ...) AUDIT_ROW_##name,
#include "audit/mpi/calls/calls.def"
    AUDIT_ROW_COUNT
} audit_row;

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
    bool has_owner;  /* its buffers are in use until a call on a window, a file or the like */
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

typedef struct audit_entry audit_entry;

typedef struct audit_call {
    const audit_entry *entry;
    haft_caller caller;
    struct audit_proxy *made; /* set only by a call that makes a request, group or the like */
    audit_word arguments[AUDIT_MOST_PARAMETERS];
} audit_call;

/* Returns what the program's call returns. */
typedef audit_word audit_handler(audit_call *call);

/* One wrapped symbol. */
struct audit_entry {
    audit_handler *_Atomic handler;    /* what the wrapper calls; stored last */
    void *real;                        /* NULL if this MPI lacks the function */
    const struct audit_plan *plan;     /* from the first call on */
    bool is_twin;                      /* the PMPI name, or an inner one */
    audit_handler *before_finalize;    /* what `handler` was until MPI_Finalize */
    audit_handler *inner, *heap_inner; /* what the handlers of --buffers and of --heap go on to */
};

/* Row N of calls.def has the entries 2N, for its MPI name, and 2N + 1, for its PMPI twin, which
 * most Fortran bindings call. An inner row has only the second. */
#define AUDIT_ENTRY_COUNT ((size_t)2 * AUDIT_ROW_COUNT)

extern HAFT_HIDDEN audit_entry audit_entries[AUDIT_ENTRY_COUNT];

/* wrappers.c: the address of an entry's wrapper, or 0 if it has none; and the entry's symbol. */
uintptr_t audit_wrapper(size_t number);
const char *audit_wrapper_name(size_t number);

/* Calls MPI with the words @p a, of which it takes at most @p count and ignores the rest. */
HAFT_INLINE audit_word audit_call_with(const audit_call *call, const audit_word *a, size_t count)
{
    void *real = call->entry->real;
    /* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): surplus words are not set */
    if (count <= AUDIT_FEW_PARAMETERS)
        return ((audit_short_function *)real)(a[0], a[1], a[2], a[3], a[4], a[5]);
    return ((audit_function *)real)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                                    a[10], a[11], a[12]);
    /* NOLINTEND(clang-analyzer-core.CallAndMessage) */
}

/* plan.c. Calls must be serialised. */
const audit_plan *audit_plan_of(audit_row row);

unsigned audit_traits_of(audit_row row);

/* The first parameter of this @p role and @p kind, or NULL. One that is no handle has kind 0. */
const audit_parameter *audit_plan_find(const audit_plan *plan, audit_role role, audit_kind kind);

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

/* ---- callers.c: whose code made a call. MPI's calls to itself come through the wrappers too, and
 * language bindings stand between the program's line and the call. So each call is judged by the
 * module that it returns to. ---- */

typedef enum audit_caller {
    AUDIT_CALLER_PROGRAM,
    AUDIT_CALLER_BINDING, /* calls for the program: a language binding, or another PMPI tool */
    AUDIT_CALLER_READER,  /* Open MPI's Fortran binding, which also reads inside handles */
    AUDIT_CALLER_PYTHON,  /* mpi4py */
    AUDIT_CALLER_MPI,     /* the library itself; or the auditor, if that made a tail call */
} audit_caller;

/* Whose code @p frame, which may be NULL, returns to. A library that defines the MPI @p function,
 * if that is not NULL, is a PMPI tool. Takes no lock, and about a microsecond. */
audit_caller audit_caller_at(const haft_return_point *frame, const char *function);

/* Whether @p frame is in the executable, or in a library that calls MPI and is no part of it. Only
 * those give MPI callbacks. */
bool audit_is_programs(const haft_return_point *frame);

/* For a stack query, whose context is a plan or NULL: skips the frames of bindings and tools. */
bool audit_is_not_programs(const haft_return_point *frame, const void *plan);

/* These two are cached for each thread. */
audit_caller audit_caller_of(const audit_call *call);

/* Whether MPI is further up the stack, which means that @p call comes from a callback. */
bool audit_is_in_callback(const audit_call *call);

#endif
