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

#define MPL_malloc(size, mpl_class) haft_mpich_malloc(size, mpl_class, HAFT_HERE)
#define MPL_calloc(count, size, mpl_class) haft_mpich_calloc(count, size, mpl_class, HAFT_HERE)
#define MPL_realloc(block, size, mpl_class) \
    haft_mpich_heap.resize(block, size, haft_mpich_heap.classes[mpl_class], HAFT_HERE)
#define MPL_free(block) haft_mpich_free((void *)(block), HAFT_HERE)

enum {
    HAFT_MPICH_SMALLEST = 16, /* jemalloc aligns smaller blocks to 8 */
    HAFT_MPICH_CACHED = 1024, /* up to here glibc's malloc has a thread cache, which calloc skips */
};

/* These take haft_malloc's shortcut to the backend, which is open only without tracing. */
HAFT_INLINE void *haft_mpich_malloc(size_t size, int mpl_class, const char *file, int line,
                                    const char *function)
{
    void *(*const plain)(size_t) = __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
    if (haft_likely(plain))
        return plain(size < HAFT_MPICH_SMALLEST ? HAFT_MPICH_SMALLEST : size);
    return haft_mpich_heap.allocate(size, haft_mpich_heap.classes[mpl_class], file, line, function);
}

HAFT_INLINE void *haft_mpich_calloc(size_t count, size_t size, int mpl_class, const char *file,
                                    int line, const char *function)
{
    size_t bytes;
    if (haft_unlikely(__builtin_mul_overflow(count, size, &bytes) || bytes > HAFT_MPICH_CACHED))
        return haft_mpich_heap.allocate_zeroed(count, size, haft_mpich_heap.classes[mpl_class],
                                               file, line, function);
    void *const block = haft_mpich_malloc(bytes, mpl_class, file, line, function);
    __asm__("" : "+r"(bytes)); /* gcc would inline a string instruction, which is slow to start */
    return haft_likely(block) ? __builtin_memset(block, 0, bytes) : NULL;
}

/* MPICH frees the optional parts of requests, groups and datatypes unconditionally, so most of
 * its frees are of NULL. */
HAFT_INLINE void haft_mpich_free(void *block, const char *file, int line, const char *function)
{
    if (block == NULL)
        return;
    void (*const plain)(void *) = __atomic_load_n(&haft_heap_shortcut.release, __ATOMIC_RELAXED);
    if (haft_likely(plain))
        plain(block);
    else
        haft_mpich_heap.release(block, file, line, function);
}

#endif
