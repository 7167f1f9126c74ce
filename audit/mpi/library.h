/* The MPI library under the layer: the functions that the auditor itself calls, and the few facts
 * that differ between MPICH and Open MPI. The layer is not linked with MPI, so that it serves
 * whichever build of it the program loaded. */
#ifndef HAFT_AUDIT_MPI_LIBRARY_H
#define HAFT_AUDIT_MPI_LIBRARY_H

#include "audit/gate.h"

#include <mpi.h>

#ifdef OPEN_MPI
#define AUDIT_OPEN_MPI true
/* Open MPI's constants are addresses of its variables. Each use is now a look-up by name, so
 * fast paths take them from audit_kinds. */
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)audit_mpi.gate->find_data(#global))
#else
#define AUDIT_OPEN_MPI false
#endif

/* clang-format off */
#define AUDIT_MPI_FUNCTIONS(FUNCTION) \
    FUNCTION(Comm_call_errhandler) FUNCTION(Comm_delete_attr) FUNCTION(Comm_get_attr) \
    FUNCTION(Comm_get_errhandler) FUNCTION(Comm_rank) FUNCTION(Comm_remote_size) \
    FUNCTION(Comm_set_errhandler) FUNCTION(Comm_size) FUNCTION(Comm_test_inter) \
    FUNCTION(Cartdim_get) FUNCTION(Dist_graph_neighbors_count) FUNCTION(Errhandler_free) \
    FUNCTION(Error_class) FUNCTION(File_call_errhandler) FUNCTION(File_get_errhandler) \
    FUNCTION(Graph_neighbors_count) FUNCTION(Initialized) FUNCTION(Query_thread) \
    FUNCTION(Topo_test) FUNCTION(Type_delete_attr) FUNCTION(Type_get_attr) \
    FUNCTION(Type_get_envelope) FUNCTION(Win_call_errhandler) FUNCTION(Win_create) \
    FUNCTION(Win_free) FUNCTION(Comm_free) FUNCTION(Comm_split)
#if MPI_VERSION >= 4
#define AUDIT_MPI_4_FUNCTIONS(FUNCTION) \
    FUNCTION(Session_call_errhandler) FUNCTION(Type_get_envelope_c)
#else
#define AUDIT_MPI_4_FUNCTIONS(FUNCTION)
#endif
/* clang-format on */

typedef struct audit_library {
    const audit_gate *gate;
    MPI_Comm world;
    MPI_Errhandler errors_are_fatal, errors_return;
    atomic_bool world_is_open; /* from MPI_Init until MPI_Finalize has returned */
    atomic_uint open_sessions;
    atomic_bool concurrent; /* false only while MPI promises one thread in it at a time */
#define AUDIT_MEMBER(name) __typeof__(PMPI_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    AUDIT_MPI_FUNCTIONS(AUDIT_MEMBER)
    AUDIT_MPI_4_FUNCTIONS(AUDIT_MEMBER) /* NULL in an older build of the same MPI */
#undef AUDIT_MEMBER
} audit_library;

extern __attribute__((visibility("hidden"))) audit_library audit_mpi;

/* Returns false, having said why, if the library lacks a function. */
bool audit_library_start(const audit_gate *gate);

static inline bool audit_concurrent(void)
{
    /* Relaxed: it changes only in calls that the program orders before its threads' calls. */
    return atomic_load_explicit(&audit_mpi.concurrent, memory_order_relaxed);
}

/* How many datatypes MPI_Type_get_contents gives for @p type, or -1 if that is predefined. */
int64_t audit_type_parts(audit_word type);

bool audit_errhandler_is_predefined(audit_word errhandler);

#endif
