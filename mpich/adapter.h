/* libhaft-mpich: what an MPICH on haft links besides libhaft. It needs none of MPICH's headers,
 * so it is built and tested with haft; glue/ holds the macros that MPICH's own files compile. */
#ifndef HAFT_MPICH_ADAPTER_H
#define HAFT_MPICH_ADAPTER_H

#include <haft/handlemem.h>
#include <haft/trmem.h>

/* Takes the place of MPIR_Object_alloc_t, which MPICH initialises by position. */
typedef struct haft_mpich_pool {
    haft_table *table; /* NULL before the first object, and after finalize */
    int initialized;   /* always 0; datatype setup asserts that */
    char *copies; /* of recently freed objects, where haft would spoil the objects themselves */
    int unused[3];
    int kind;
    int size;
    void *direct;
    int direct_size;
    void *lock;
    char pad[1];
} haft_mpich_pool;

/* Creates the pool's table if no other thread has. NULL if that fails; a later call tries again. */
HAFT_API __attribute__((cold)) haft_table *haft_mpich_pool_open(haft_mpich_pool *pool);

/* Copies an object that is about to be freed. Only for a pool that has `copies`. */
HAFT_API void haft_mpich_pool_copy(const haft_mpich_pool *pool, const void *object);

/* Reports that MPICH's @p function looked up a handle that names no live object. Returns NULL if
 * that function checks the user's arguments. The rest of MPICH does not expect NULL, and gets the
 * freed object if it is still there, as it would from its own pools. */
HAFT_API __attribute__((cold)) void *haft_mpich_pool_refuse(haft_mpich_pool *pool,
                                                            haft_handle handle, const char *file,
                                                            int line, const char *function);

enum {
    HAFT_MPICH_CLASS_COUNT = 19 /* MPL_MAX_MEMORY_CLASS */
};

/* MPICH's traced allocations call through here. The entries are haft's own functions unless a
 * setting asks to watch each call, so that such settings cost nothing while they are off. */
typedef struct haft_mpich_heap_calls {
    __typeof__(haft_malloc_at) *allocate;
    __typeof__(haft_calloc_at) *allocate_zeroed;
    __typeof__(haft_realloc_at) *resize;
    __typeof__(haft_free_at) *release;
    haft_mem_class classes[HAFT_MPICH_CLASS_COUNT]; /* by MPL_memory_class */
} haft_mpich_heap_calls;

extern HAFT_API haft_mpich_heap_calls haft_mpich_heap;

/* For haft_mpich_finalize: unmaps what MPICH has mapped and not given back. */
void haft_mpich_mappings_release(void);

/* What MPICH knows at the end of its last finalize. */
typedef struct haft_mpich_ending {
    bool list_heap_leaks;         /* MPIR_CVAR_MEMDUMP */
    bool abort_on_leaked_handles; /* MPIR_CVAR_ABORT_ON_LEAKED_HANDLES */
    bool tool_interface_open;     /* MPI_T still owns memory, so the audit waits for exit */
} haft_mpich_ending;

/* Audits leaks and releases the pools; the counterpart of MPL_trinit. Ends the process with
 * status 1 for a leak that a setting makes fatal. */
HAFT_API void haft_mpich_finalize(haft_mpich_ending ending);

#endif
