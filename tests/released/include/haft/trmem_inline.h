/* The inline part of trmem.h, which includes it. Programs use nothing here by name. */
#ifndef HAFT_TRMEM_INLINE_H
#define HAFT_TRMEM_INLINE_H

#include <haft/trmem.h>

HAFT_BEGIN_DECLS

/** The backend's own functions, while haft has nothing to add to them; otherwise NULL. */
typedef struct haft_plain_heap {
    void *(*allocate)(size_t size);
    void (*release)(void *block);
} haft_plain_heap;

extern HAFT_API haft_plain_heap haft_heap_shortcut;

HAFT_INLINE void *haft_malloc_inline(size_t size, haft_mem_class mem_class, const char *file,
                                     int line, const char *function)
{
    void *(*const allocate)(size_t) =
        __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
    if (haft_likely(allocate))
        return allocate(size < 16 ? 16 : size); /* jemalloc aligns smaller blocks to 8 */
    return haft_malloc_at(size, mem_class, file, line, function);
}

HAFT_INLINE void haft_free_inline(void *block, const char *file, int line, const char *function)
{
    void (*const release)(void *) = __atomic_load_n(&haft_heap_shortcut.release, __ATOMIC_RELAXED);
    if (haft_likely(release))
        release(block);
    else
        haft_free_at(block, file, line, function);
}

HAFT_END_DECLS

#endif
