/* haft_malloc_at and haft_free_at, for small traced blocks. There are three tiers:
 *
 *   first attempt    the call's site is in the thread's cache, and its queue has a block ready. No
 *                    function is called, so no registers are saved
 *   second attempt   also compares a site's text, captures a stack and refills the queue
 *   traced.c         everything else
 *
 * The first attempt is written once, and compiled for each haft_traced_path, so that each pays only
 * for its own options. bench/instructions.json has the counts that this is for. */
#include "trmem/fast.h"

#include "base/backend.h"
#include "finding/record/event_log.h"
#include "finding/report.h"
#include "trmem/heap.h"

HAFT_INLINE bool is_small(size_t size, haft_mem_class mem_class)
{
    return haft_likely(size - 1 < HAFT_SMALL_LIMIT) && haft_class_is_users(mem_class);
}

HAFT_INLINE bool try_count(const haft_thread_heap *heap, haft_site_id created, haft_amount change)
{
    return !heap->tally || haft_tally_try(heap->tally, haft_block_kind, created, change);
}

__attribute__((noinline)) static void *log_allocation(void *block, size_t size,
                                                      haft_site_id created)
{
    haft_log_alloc(haft_block_kind, created, size);
    return block;
}

/* haft_record_allocation and haft_record_free, without a call where the total is at hand. */
HAFT_INLINE void *record_allocation(const haft_thread_heap *heap, void *block, size_t size,
                                    haft_site_id created)
{
    if (haft_unlikely(!try_count(heap, created, (haft_amount){(int64_t)size, 1})))
        return haft_record_allocation(block, size, created, HAFT_MEM_OTHER);
    return haft_peek(&haft_traced_logging) ? log_allocation(block, size, created) : block;
}

HAFT_INLINE void record_free(const haft_thread_heap *heap, const haft_block *was)
{
    if (haft_unlikely(!haft_class_is_users(was->mem_class) ||
                      !try_count(heap, was->created, (haft_amount){-(int64_t)was->size, -1})))
        haft_record_free(was->size, was->created, was->mem_class);
    else if (haft_peek(&haft_traced_logging))
        haft_log_free(haft_block_kind, was->created, was->size);
}

HAFT_INLINE void *malloc_small(size_t size, haft_mem_class mem_class, haft_site_id site)
{
    haft_thread_heap *const heap = haft_this_heap;
    const haft_block wanted = {.size = size, .created = site, .mem_class = mem_class};
    void *const block = haft_try_malloc(heap, wanted, true);
    if (haft_unlikely(!block))
        return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class, site);
    return record_allocation(heap, block, size, site);
}

/* Apart from the first attempt, so that that need not keep the call's arguments. */
__attribute__((noinline)) static void *malloc_again(size_t size, haft_mem_class mem_class,
                                                    haft_site_id site)
{
    return malloc_small(size, mem_class, site);
}

HAFT_RARE void haft_report_racing_free(const void *block, haft_site_id site)
{
    haft_report_misuse(NULL, "double-free", HAFT_BLOCK_KIND,
                       HAFT_CLUES(haft_clue_at("freed again", site)),
                       "%p: two threads freed it at once", block);
}

/* @p path is a constant, so that each caller gets only what its own path needs. */
HAFT_INLINE void free_small(haft_thread_heap *heap, void *block, haft_site_id site,
                            haft_traced_path path)
{
    const bool may_call = path == HAFT_PATH_STACKS || path == HAFT_PATH_GENERAL;
    haft_block was;
    const haft_block_state found = haft_try_free(heap, block, site, &was, may_call);
    if (haft_likely(found == HAFT_BLOCK_LIVE)) {
        if (path != HAFT_PATH_FAST)
            record_free(heap, &was);
    } else if (found == HAFT_BLOCK_FREED) {
        haft_report_racing_free(block, site);
    } else if (block) {
        haft_traced_release(block, site);
    }
}

HAFT_INLINE bool may_try_again(void)
{
    return haft_likely(haft_this_heap && haft_peek(&haft_allowed_path) != HAFT_PATH_GENERAL);
}

/* Also readies the site for the first attempts. */
static haft_site_id site_of(const haft_call *call)
{
    if (!call->file)
        return haft_site_of(call);
    const haft_site_id place =
        haft_site_cached(&haft_this_heap->sites, call->file, call->line, call->function);
    return haft_peek(&haft_traced_depth) ? haft_site_of(call) : place;
}

void *haft_heap_allocate(size_t size, haft_mem_class mem_class, const char *file, int line,
                         const char *function, const void *caller)
{
    const haft_call call = {file, function, line, caller};
    if (!haft_tracing())
        return haft_untraced_malloc(size);
    if (may_try_again() && is_small(size, mem_class))
        return malloc_again(size, mem_class, site_of(&call));
    return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class,
                                haft_traced_begin(&call));
}

void haft_heap_release(void *block, const char *file, int line, const char *function,
                       const void *caller)
{
    const haft_call call = {file, function, line, caller};
    if (!block)
        return;
    if (!haft_tracing())
        haft_backend_get()->release(block);
    else if (may_try_again())
        free_small(haft_this_heap, block, site_of(&call), HAFT_PATH_GENERAL);
    else
        haft_traced_release(block, haft_traced_begin(&call));
}

/* The first attempts again, with a stack. HAFT_CALLER is the program only if the
 * compiler made the call of these a jump; @p caller tells. */
HAFT_INLINE haft_site_id site_with_stack(haft_caller here, const char *file, int line,
                                         const char *function, const void *caller)
{
    haft_thread_heap *const heap = haft_this_heap;
    const uint32_t depth = haft_peek(&haft_traced_depth);
    haft_site_id place;
    if (haft_unlikely(!heap || !haft_site_is_cached(&heap->sites, file, line, function, &place)))
        return HAFT_SITE_UNKNOWN;
    /* If another thread has just set the depth to 0, this keeps one frame. */
    return haft_likely(here.return_address == caller) ? haft_site_here(here, place, depth)
                                                      : HAFT_SITE_UNKNOWN;
}

__attribute__((noinline)) static void *malloc_with_stack(size_t size, haft_mem_class mem_class,
                                                         const char *file, int line,
                                                         const char *function, const void *caller)
{
    const haft_site_id site = site_with_stack(HAFT_CALLER, file, line, function, caller);
    if (haft_unlikely(!site || !is_small(size, mem_class)))
        return haft_heap_allocate(size, mem_class, file, line, function, caller);
    return malloc_small(size, mem_class, site);
}

__attribute__((noinline)) static void free_with_stack(void *block, const char *file, int line,
                                                      const char *function, const void *caller)
{
    const haft_site_id site = site_with_stack(HAFT_CALLER, file, line, function, caller);
    if (haft_likely(site))
        free_small(haft_this_heap, block, site, HAFT_PATH_STACKS);
    else
        haft_heap_release(block, file, line, function, caller);
}

/* These also serve untraced calls: then no thread has a heap, and the shortcuts may be set. */
HAFT_INLINE void *malloc_first(size_t size, haft_mem_class mem_class, const char *file, int line,
                               const char *function, const void *caller, haft_traced_path path)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_block wanted = {.size = size, .mem_class = mem_class};
    if (haft_likely(heap) &&
        haft_site_is_cached(&heap->sites, file, line, function, &wanted.created) &&
        is_small(size, mem_class)) {
        void *const block = haft_try_malloc(heap, wanted, false);
        if (haft_unlikely(!block))
            return malloc_again(size, mem_class, wanted.created);
        return path == HAFT_PATH_FAST ? block
                                      : record_allocation(heap, block, size, wanted.created);
    }
    void *(*const plain)(size_t) = __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
    if (plain)
        return plain(haft_max(size, HAFT_MIN_ALIGNMENT));
    return haft_heap_allocate(size, mem_class, file, line, function, caller);
}

HAFT_INLINE void free_first(void *block, const char *file, int line, const char *function,
                            const void *caller, haft_traced_path path)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_site_id site;
    if (haft_likely(heap) && haft_site_is_cached(&heap->sites, file, line, function, &site)) {
        free_small(heap, block, site, path);
        return;
    }
    void (*const plain)(void *) = __atomic_load_n(&haft_heap_shortcut.release, __ATOMIC_RELAXED);
    if (plain)
        plain(block);
    else
        haft_heap_release(block, file, line, function, caller);
}

__attribute__((noinline)) static void *malloc_fast(size_t size, haft_mem_class mem_class,
                                                   const char *file, int line, const char *function,
                                                   const void *caller)
{
    return malloc_first(size, mem_class, file, line, function, caller, HAFT_PATH_FAST);
}

static void *malloc_recorded(size_t size, haft_mem_class mem_class, const char *file, int line,
                             const char *function, const void *caller)
{
    return malloc_first(size, mem_class, file, line, function, caller, HAFT_PATH_RECORDED);
}

__attribute__((noinline)) static void free_fast(void *block, const char *file, int line,
                                                const char *function, const void *caller)
{
    free_first(block, file, line, function, caller, HAFT_PATH_FAST);
}

static void free_recorded(void *block, const char *file, int line, const char *function,
                          const void *caller)
{
    free_first(block, file, line, function, caller, HAFT_PATH_RECORDED);
}

static __typeof__(haft_heap_allocate) *const malloc_on_path[] = {
    [HAFT_PATH_RECORDED] = malloc_recorded,
    [HAFT_PATH_STACKS] = malloc_with_stack,
    [HAFT_PATH_GENERAL] = haft_heap_allocate,
};

static __typeof__(haft_heap_release) *const free_on_path[] = {
    [HAFT_PATH_RECORDED] = free_recorded,
    [HAFT_PATH_STACKS] = free_with_stack,
    [HAFT_PATH_GENERAL] = haft_heap_release,
};

/* These two only jump, so that no path saves registers for another. The default path gets a direct
 * jump, which is 3% faster. */
void *haft_malloc_at(size_t size, haft_mem_class mem_class, const char *file, int line,
                     const char *function)
{
    const void *const caller = __builtin_return_address(0);
    const haft_traced_path path = haft_peek(&haft_allowed_path);
    if (haft_likely(path == HAFT_PATH_FAST))
        return malloc_fast(size, mem_class, file, line, function, caller);
    return malloc_on_path[path](size, mem_class, file, line, function, caller);
}

void haft_free_at(void *block, const char *file, int line, const char *function)
{
    const void *const caller = __builtin_return_address(0);
    const haft_traced_path path = haft_peek(&haft_allowed_path);
    if (haft_likely(path == HAFT_PATH_FAST))
        free_fast(block, file, line, function, caller);
    else
        free_on_path[path](block, file, line, function, caller);
}
