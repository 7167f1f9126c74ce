/* What passes between the two halves of the auditor.
 *
 *   program -> gate (libhaft-audit.so) -> layer (libhaft-audit-<mpi>.so) -> MPI
 *
 * The gate is preloaded into every process of a job, launchers and shells too, so it knows no MPI
 * and does nothing until an MPI function is called. It can be that ignorant because no MPI
 * parameter is a floating-point value or a structure: on a 64-bit system each travels as one
 * word. The layer is compiled against one MPI's header, and gives the words their meaning. */
#ifndef HAFT_AUDIT_GATE_H
#define HAFT_AUDIT_GATE_H

#include "finding/site/unwind.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t audit_word;
_Static_assert(sizeof(audit_word) == 8, "MPI_Count and MPI_Offset must fit in one word");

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
#include "audit/mpi/calls.def"
    AUDIT_ROW_COUNT
} audit_row;

typedef struct audit_entry audit_entry;

/* One call in progress. */
typedef struct audit_call {
    const audit_entry *entry;
    haft_caller caller;
    audit_word arguments[AUDIT_MOST_PARAMETERS];
} audit_call;

typedef audit_word audit_handler(audit_call *call);

/* One exported symbol. */
struct audit_entry {
    audit_handler *_Atomic handler; /* stored last; NULL until the first call */
    void *real;
    const struct audit_plan *plan; /* the layer's reading of the row */
    bool is_twin;                  /* the PMPI name, or an inner one */
};

typedef struct audit_gate {
    void *(*find_function)(const char *name); /* the definition that the gate hides, or NULL */
    void *(*find_data)(const char *name);     /* the one that the program sees */
    const atomic_uint *unloads;               /* counts dlclose calls */
} audit_gate;

typedef struct audit_layer {
    /* Returns false, having said why, if this process cannot be audited. */
    bool (*start)(const audit_gate *gate);
    /* Sets the entry's plan and returns its handler. Calls to this and the next are serialised. */
    audit_handler *(*bind)(audit_entry *entry, audit_row row);
    /* Another PMPI tool, with code at this address, stands between the program and the auditor. */
    void (*note_tool)(const void *address);
    /* At exit, after every destructor. */
    void (*end)(int status);
} audit_layer;

/* The layer's only exported symbol. */
__attribute__((visibility("default"))) extern const audit_layer haft_audit_layer;

/* For the gate's own files: finds what @p name stands for, and fills in its entry. */
audit_handler *audit_gate_bind(audit_entry *entry, audit_row row, const char *name);

#endif
