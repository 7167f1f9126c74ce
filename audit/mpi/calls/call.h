/* One MPI call on its way through the auditor.
 *
 *   program -> wrapper (wrappers.c) -> handler (objects/handlers.h) -> MPI
 *
 * No parameter of a wrapped function is a floating-point value or a structure, so on a 64-bit
 * system each travels as one word, whatever the MPI. The call's plan gives the words a meaning. */
#ifndef HAFT_AUDIT_MPI_CALLS_CALL_H
#define HAFT_AUDIT_MPI_CALLS_CALL_H

#include "audit/mpi/abi/abi.h"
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

#endif
