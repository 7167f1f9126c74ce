/* The MPI library under the auditor: its state, and the functions that the auditor itself calls. */
#ifndef HAFT_AUDIT_MPI_ABI_LIBRARY_H
#define HAFT_AUDIT_MPI_ABI_LIBRARY_H

#include "audit/hook/elf.h"
#include "audit/mpi/abi/abi.h"
#include "finding/record/store.h"

/* A handle is a word. Where MPI stores one, read it with audit_handle_load. */
#define AUDIT_MPI_FUNCTIONS(FUNCTION)                                                \
    FUNCTION(Cart_shift, audit_word, int, int, int *, int *)                         \
    FUNCTION(Cartdim_get, audit_word, int *)                                         \
    FUNCTION(Comm_call_errhandler, audit_word, int)                                  \
    FUNCTION(Comm_delete_attr, audit_word, int)                                      \
    FUNCTION(Comm_free, void *)                                                      \
    FUNCTION(Comm_get_attr, audit_word, int, void *, int *)                          \
    FUNCTION(Comm_get_errhandler, audit_word, void *)                                \
    FUNCTION(Comm_rank, audit_word, int *)                                           \
    FUNCTION(Comm_remote_size, audit_word, int *)                                    \
    FUNCTION(Comm_set_errhandler, audit_word, audit_word)                            \
    FUNCTION(Comm_size, audit_word, int *)                                           \
    FUNCTION(Comm_split, audit_word, int, int, void *)                               \
    FUNCTION(Comm_test_inter, audit_word, int *)                                     \
    FUNCTION(Dist_graph_neighbors, audit_word, int, int *, int *, int, int *, int *) \
    FUNCTION(Dist_graph_neighbors_count, audit_word, int *, int *, int *)            \
    FUNCTION(Errhandler_free, void *)                                                \
    FUNCTION(Error_class, int, int *)                                                \
    FUNCTION(Graph_neighbors_count, audit_word, int, int *)                          \
    FUNCTION(Initialized, int *)                                                     \
    FUNCTION(Query_thread, int *)                                                    \
    FUNCTION(Request_free, void *)                                                   \
    FUNCTION(Request_get_status, audit_word, int *, void *)                          \
    FUNCTION(Topo_test, audit_word, int *)                                           \
    FUNCTION(Type_delete_attr, audit_word, int)                                      \
    FUNCTION(Type_free, void *)                                                      \
    FUNCTION(Type_get_attr, audit_word, int, void *, int *)                          \
    FUNCTION(Type_get_contents, audit_word, int, int, int, int *, int64_t *, void *) \
    FUNCTION(Type_get_envelope, audit_word, int *, int *, int *, int *)              \
    FUNCTION(Type_get_extent, audit_word, int64_t *, int64_t *)                      \
    FUNCTION(Type_get_true_extent, audit_word, int64_t *, int64_t *)                 \
    FUNCTION(Type_size, audit_word, int *)                                           \
    FUNCTION(Win_call_errhandler, audit_word, int)                                   \
    FUNCTION(Win_create, void *, int64_t, int, audit_word, audit_word, void *)       \
    FUNCTION(Win_free, void *)

/* NULL in an MPI that is older, was built without files, or has a macro for it. */
#define AUDIT_OPTIONAL_FUNCTIONS(FUNCTION)                                               \
    FUNCTION(Abi_get_version, int *, int *)                                              \
    FUNCTION(File_call_errhandler, audit_word, int)                                      \
    FUNCTION(File_get_errhandler, audit_word, void *)                                    \
    FUNCTION(Group_c2f, void *)                                                          \
    FUNCTION(Message_c2f, void *)                                                        \
    FUNCTION(Request_c2f, void *)                                                        \
    FUNCTION(Session_call_errhandler, audit_word, int)                                   \
    FUNCTION(Type_get_contents_c, audit_word, int64_t, int64_t, int64_t, int64_t, int *, \
             int64_t *, int64_t *, void *)                                               \
    FUNCTION(Type_get_envelope_c, audit_word, int64_t *, int64_t *, int64_t *, int64_t *, int *)

typedef struct audit_library {
    atomic_bool world_is_open; /* from MPI_Init until MPI_Finalize has returned */
    atomic_uint open_sessions;
    atomic_uint sessions_changing; /* calls in progress that open or close one */
    atomic_bool concurrent;        /* false only while MPI promises one thread in it at a time */
#define AUDIT_MEMBER(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    AUDIT_MPI_FUNCTIONS(AUDIT_MEMBER)
    AUDIT_OPTIONAL_FUNCTIONS(AUDIT_MEMBER)
#undef AUDIT_MEMBER
    audit_elf module; /* the one that defines MPI's C functions */
    bool is_open_mpi; /* whichever ABI it offers; any other MPI is taken to behave as MPICH does */
    const bool *errors_go_to_world; /* Open MPI's switch for MPI 3's rule, or NULL */
} audit_library;

extern HAFT_HIDDEN audit_library audit_mpi;

/* Looks up the functions above. Call it before @p module's symbols are pointed at wrappers. */
void audit_library_note(const audit_elf *module);

/* At the first MPI call: tells the library's ABI, and fills in audit_abi. Returns false, having
 * recorded why, if the library lacks something that the auditor relies on. */
bool audit_library_start(void);

/* Records that this process's MPI calls are not checked at all. The further arguments say why. */
#define AUDIT_NOT_AUDITING(...) haft_store_unchecked(HAFT_GAP_WHOLE, "MPI's calls", __VA_ARGS__)

static inline bool audit_concurrent(void)
{
    /* Relaxed: it changes only in calls that the program orders before its threads' calls. */
    return haft_peek(&audit_mpi.concurrent);
}

/* Whether MPI may be called: the world or a session is open. */
static inline bool audit_mpi_is_open(void)
{
    return audit_mpi.world_is_open || audit_mpi.open_sessions;
}

/* True also of Open MPI 5, which has sessions and yet gives its version as 3.1. */
static inline bool audit_is_mpi_4(void)
{
    return audit_mpi.Session_call_errhandler != 0;
}

/* Returns the combiner. @p sizes gets the numbers of ints, addresses, large counts and types. */
int audit_type_envelope(audit_word type, int64_t sizes[4]);

/* How many datatypes MPI_Type_get_contents gives for @p type, or -1 if that is predefined. */
int64_t audit_type_parts(audit_word type);

/* This process's place in a communicator. */
typedef struct audit_membership {
    int rank, size;
    int peers; /* the size of the group that it exchanges data with */
    bool inter;
} audit_membership;

/* Returns false if @p comm is 0, or MPI refuses it. */
bool audit_membership_in(audit_word comm, audit_membership *member);

/* How many processes a neighbourhood collective on @p comm sends to, or else receives from. */
int audit_count_neighbours(audit_word comm, bool targets);

#endif
