/* haft_malloc_at and haft_free_at. A first attempt serves a site seen before, when nothing is
 * recorded, and calls nothing. A second admits what takes a call: a site that must be compared, a
 * stack, a queue to refill, the findings file and the event log. All else goes to traced.c. */
#include "trmem/fast.h"

#include "base/backend.h"
#include "finding/misuse.h"
#include "trmem/heap.h"

HAFT_INLINE bool is_small(size_t size, haft_mem_class mem_class)
{
    return haft_likely(size - 1 < HAFT_SMALL_LIMIT) && haft_class_is_users(mem_class);
}

/* Apart from the first attempts, so that those need not keep the call's arguments. */
__attribute__((noinline)) static void *malloc_again(size_t size, haft_mem_class mem_class,
                                                    haft_site_id site)
{
    haft_thread_heap *const heap = haft_this_heap;
    const haft_block wanted = {.size = size, .created = site, .mem_class = mem_class};
    void *const block = haft_try_malloc(heap, wanted, true);
    if (haft_unlikely(!block))
        return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class, site);
    haft_record_allocation(heap, &wanted);
    return block;
}

HAFT_RARE void haft_report_racing_free(const void *block, haft_site_id site)
{
    haft_report_misuse(&(haft_misuse){"double-free", HAFT_BLOCK_KIND, {{"freed again", site}}},
                       "%p: two threads freed it at once", block);
}

HAFT_INLINE void free_slowly(void *block, haft_site_id site, haft_block_state found)
{
    if (found == HAFT_BLOCK_FREED)
        haft_report_racing_free(block, site);
    else if (block)
        haft_traced_release(block, site);
}

__attribute__((noinline)) static void free_again(void *block, haft_site_id site)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_block was;
    const haft_block_state found = haft_try_free(heap, block, site, &was);
    if (haft_likely(found == HAFT_BLOCK_LIVE))
        haft_record_free(heap, &was);
    else
        free_slowly(block, site, found);
}

/* A haft_caller comes in parts, which fit in registers. */
__attribute__((noinline)) static void *malloc_with_stack(size_t size, haft_mem_class mem_class,
                                                         haft_site_id place,
                                                         const void *return_address, uintptr_t sp,
                                                         uintptr_t fp)
{
    const haft_caller caller = {return_address, sp, fp};
    return malloc_again(size, mem_class,
                        haft_site_here(caller, place, haft_peek(&haft_traced_depth) ?: 1));
}

__attribute__((noinline)) static void free_with_stack(void *block, haft_site_id place,
                                                      const void *return_address, uintptr_t sp,
                                                      uintptr_t fp)
{
    const haft_caller caller = {return_address, sp, fp};
    if (block)
        free_again(block, haft_site_here(caller, place, haft_peek(&haft_traced_depth) ?: 1));
}

HAFT_INLINE bool may_try_again(void)
{
    return haft_likely(haft_this_heap && haft_peek(&haft_allowed_path) != HAFT_PATH_GENERAL);
}

void *haft_traced_malloc(size_t size, haft_mem_class mem_class, const char *file, int line,
                         const char *function, const void *caller)
{
    const haft_call call = {file, function, line, caller};
    if (may_try_again() && is_small(size, mem_class))
        return malloc_again(size, mem_class, haft_site_of(&call));
    return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class,
                                haft_traced_begin(&call));
}

void haft_traced_free(void *block, const char *file, int line, const char *function,
                      const void *caller)
{
    const haft_call call = {file, function, line, caller};
    if (!block)
        return;
    if (may_try_again())
        free_again(block, haft_site_of(&call));
    else
        haft_traced_release(block, haft_traced_begin(&call));
}

HAFT_INLINE bool site_is_ready(haft_thread_heap *heap, haft_traced_path path, const char *file,
                               int line, const char *function, haft_site_id *site)
{
    return haft_likely(heap) && haft_likely(haft_peek(&haft_allowed_path) == path) &&
           haft_site_is_cached(&heap->sites, file, line, function, site);
}

void *haft_malloc_at(size_t size, haft_mem_class mem_class, const char *file, int line,
                     const char *function)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_block wanted = {.size = size, .mem_class = mem_class};
    if (site_is_ready(heap, HAFT_PATH_FAST, file, line, function, &wanted.created) &&
        is_small(size, mem_class)) {
        void *const block = haft_try_malloc(heap, wanted, false);
        return haft_likely(block) ? block : malloc_again(size, mem_class, wanted.created);
    }
    void *(*const plain)(size_t) = __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
    if (plain)
        return plain(haft_max(size, HAFT_MIN_ALIGNMENT));
    if (site_is_ready(heap, HAFT_PATH_RECORDED, file, line, function, &wanted.created) &&
        is_small(size, mem_class)) {
        if (!haft_peek(&haft_traced_depth))
            return malloc_again(size, mem_class, wanted.created);
        const haft_caller caller = HAFT_CALLER;
        return malloc_with_stack(size, mem_class, wanted.created, caller.return_address, caller.sp,
                                 caller.fp);
    }
    return (heap ? haft_traced_malloc : haft_heap_allocate)(size, mem_class, file, line, function,
                                                            __builtin_return_address(0));
}

void haft_free_at(void *block, const char *file, int line, const char *function)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_site_id site;
    if (site_is_ready(heap, HAFT_PATH_FAST, file, line, function, &site)) {
        haft_block was;
        const haft_block_state found = haft_try_free(heap, block, site, &was);
        if (haft_unlikely(found != HAFT_BLOCK_LIVE))
            free_slowly(block, site, found);
        return;
    }
    void (*const plain)(void *) = __atomic_load_n(&haft_heap_shortcut.release, __ATOMIC_RELAXED);
    if (plain) {
        plain(block);
    } else if (!site_is_ready(heap, HAFT_PATH_RECORDED, file, line, function, &site)) {
        (heap ? haft_traced_free : haft_heap_release)(block, file, line, function,
                                                      __builtin_return_address(0));
    } else if (haft_peek(&haft_traced_depth)) {
        const haft_caller caller = HAFT_CALLER;
        free_with_stack(block, site, caller.return_address, caller.sp, caller.fp);
    } else {
        free_again(block, site);
    }
}
