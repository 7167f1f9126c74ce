/* Included at the end of MPICH's mpl_trmem.h. Sends the four busiest calls straight to haft, with
 * the calling function's name; the rest reach it through the adapter's MPL_tr* functions. */
#ifndef HAFT_MPICH_GLUE_HEAP_H
#define HAFT_MPICH_GLUE_HEAP_H

#include "mpich/adapter.h"

_Static_assert((int)MPL_MAX_MEMORY_CLASS == (int)HAFT_MPICH_CLASS_COUNT,
               "the adapter lists MPICH's memory classes");

#undef MPL_malloc
#undef MPL_calloc
#undef MPL_realloc
#undef MPL_free

#define MPL_malloc(size, mpl_class) \
    haft_mpich_heap.allocate(size, haft_mpich_heap.classes[mpl_class], HAFT_HERE)
#define MPL_calloc(count, size, mpl_class) \
    haft_mpich_heap.allocate_zeroed(count, size, haft_mpich_heap.classes[mpl_class], HAFT_HERE)
#define MPL_realloc(block, size, mpl_class) \
    haft_mpich_heap.resize(block, size, haft_mpich_heap.classes[mpl_class], HAFT_HERE)
#define MPL_free(block) haft_mpich_free((void *)(block), HAFT_HERE)

/* MPICH frees the optional parts of requests, groups and datatypes unconditionally, so most of
 * its frees are of NULL. */
static inline void haft_mpich_free(void *block, const char *file, int line, const char *function)
{
    if (block != NULL)
        haft_mpich_heap.release(block, file, line, function);
}

#endif
