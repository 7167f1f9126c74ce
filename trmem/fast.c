/* haft_malloc_at and haft_free_at, which hold the fast paths of tracing: a small block, a site seen
 * before, the default options. They call nothing, so that they save few registers, and change
 * nothing until they know that they can finish. A second attempt admits what takes a call: a site
 * that must be compared, a queue to ripen, the event log. All else starts again in traced.c. */
#include "base/backend.h"
#include "base/section.h"
#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "trmem/classes.h"
#include "trmem/heap.h"
#include "trmem/traced.h"

HAFT_INLINE bool is_small(size_t size, haft_mem_class mem_class)
{
    return haft_likely(size - 1 < HAFT_SMALL_LIMIT) && haft_class_is_users(mem_class);
}

HAFT_INLINE char *try_malloc(haft_thread_heap *heap, haft_block wanted, bool may_ripen)
{
    haft_thread *const thread = heap->thread;
    if (haft_unlikely(!haft_section_try(thread)))
        return NULL;
    const size_t slot_size = haft_slot_size(wanted.size);
    haft_queue *const queue = haft_queue_of(&heap->small, slot_size);
    char *block = NULL;
    if (haft_likely((queue->ready != queue->ready_end || (may_ripen && haft_queue_ripen(queue))) &&
                    queue->ready->record->holder == heap->small.holder &&
                    haft_slot_is_poison(queue->ready->block, slot_size) &&
                    haft_allocation_number_try(thread, &wanted.number))) {
        block = haft_queue_take(queue, &wanted);
        haft_count_allocation(heap, wanted.mem_class, wanted.size);
        if (!block)
            __builtin_unreachable();
    }
    haft_section_leave_quietly(thread);
    return block;
}

/* Stores what the record said in @p was. */
HAFT_INLINE bool try_free(haft_thread_heap *heap, char *block, haft_site_id site, haft_block *was)
{
    const haft_slab *const slab = haft_slab_of(block);
    haft_slot_record *const record = slab ? haft_slab_record(slab, block) : NULL;
    haft_thread *const thread = heap->thread;
    if (haft_unlikely(!record || !haft_section_try(thread)))
        return false;
    const size_t slot_size = slab->slot_size;
    haft_queue *const queue = haft_queue_of(&heap->small, slot_size);
    *was = (haft_block){
        .size = record->size, .created = record->created, .mem_class = record->mem_class};
    const bool possible = haft_likely(record->live) &&
                          haft_likely(queue->waiting_end != queue->end) &&
                          haft_slot_guards_intact(block, was->size, slot_size);
    if (haft_likely(possible)) {
        haft_count_free(heap, was->mem_class, was->size);
        haft_queue_put(queue, (haft_slot){block, record}, slot_size, heap->small.holder, site);
    }
    haft_section_leave_quietly(thread);
    return possible;
}

/* Apart from the first attempts, so that those need not keep the call's arguments. */
__attribute__((noinline)) static void *malloc_again(size_t size, haft_mem_class mem_class,
                                                    haft_site_id site)
{
    const haft_block wanted = {.size = size, .created = site, .mem_class = mem_class};
    void *const block = try_malloc(haft_this_heap, wanted, true);
    if (haft_unlikely(!block))
        return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class, site);
    if (haft_peek(&haft_traced_pace) == HAFT_PACE_LOGGED)
        haft_log_alloc(haft_block_kind, site, size);
    return block;
}

static bool may_try(const char *file)
{
    return haft_this_heap && file && haft_peek(&haft_traced_pace) != HAFT_PACE_GENERAL;
}

void *haft_traced_malloc(size_t size, haft_mem_class mem_class, const char *file, int line,
                         const char *function, const void *caller)
{
    if (haft_likely(may_try(file) && is_small(size, mem_class)))
        return malloc_again(size, mem_class,
                            haft_site_cached(&haft_this_heap->sites, file, line, function));
    return haft_traced_allocate(size, HAFT_MIN_ALIGNMENT, false, mem_class,
                                haft_traced_begin(&(haft_call){file, function, line, caller}));
}

void haft_traced_free(void *block, const char *file, int line, const char *function,
                      const void *caller)
{
    if (!block)
        return;
    if (haft_unlikely(!may_try(file))) {
        haft_traced_release(block, haft_traced_begin(&(haft_call){file, function, line, caller}));
        return;
    }
    const haft_site_id site = haft_site_cached(&haft_this_heap->sites, file, line, function);
    haft_block was;
    if (haft_unlikely(!try_free(haft_this_heap, block, site, &was)))
        haft_traced_release(block, site);
    else if (haft_peek(&haft_traced_pace) == HAFT_PACE_LOGGED && haft_class_is_users(was.mem_class))
        haft_log_free(haft_block_kind, was.created, was.size);
}

HAFT_INLINE bool fits_first_attempt(haft_thread_heap *heap, const char *file, int line,
                                    const char *function, haft_site_id *site)
{
    return haft_likely(heap) && haft_likely(haft_peek(&haft_traced_pace) == HAFT_PACE_FAST) &&
           haft_site_is_cached(&heap->sites, file, line, function, site);
}

/* The first attempts again, for the event log, which may at most double their cost. */
__attribute__((noinline)) static void *malloc_logged(size_t size, haft_mem_class mem_class,
                                                     haft_site_id site)
{
    const haft_block wanted = {.size = size, .created = site, .mem_class = mem_class};
    void *const block = try_malloc(haft_this_heap, wanted, false);
    if (haft_unlikely(!block))
        return malloc_again(size, mem_class, site);
    haft_log_alloc(haft_block_kind, site, size);
    return block;
}

__attribute__((noinline)) static void free_logged(void *block, haft_site_id site)
{
    haft_block was;
    if (haft_unlikely(!try_free(haft_this_heap, block, site, &was))) {
        if (block)
            haft_traced_release(block, site);
    } else if (haft_class_is_users(was.mem_class)) {
        haft_log_free(haft_block_kind, was.created, was.size);
    }
}

HAFT_INLINE bool fits_logged_attempt(haft_thread_heap *heap, const char *file, int line,
                                     const char *function, haft_site_id *site)
{
    return heap && haft_peek(&haft_traced_pace) == HAFT_PACE_LOGGED &&
           haft_site_is_cached(&heap->sites, file, line, function, site);
}

void *haft_malloc_at(size_t size, haft_mem_class mem_class, const char *file, int line,
                     const char *function)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_block wanted = {.size = size, .mem_class = mem_class};
    if (fits_first_attempt(heap, file, line, function, &wanted.created) &&
        is_small(size, mem_class)) {
        void *const block = try_malloc(heap, wanted, false);
        return haft_likely(block) ? block : malloc_again(size, mem_class, wanted.created);
    }
    void *(*const plain)(size_t) = __atomic_load_n(&haft_heap_shortcut.allocate, __ATOMIC_RELAXED);
    if (plain)
        return plain(haft_max(size, HAFT_MIN_ALIGNMENT));
    if (fits_logged_attempt(heap, file, line, function, &wanted.created) &&
        is_small(size, mem_class))
        return malloc_logged(size, mem_class, wanted.created);
    return (heap ? haft_traced_malloc : haft_heap_allocate)(size, mem_class, file, line, function,
                                                            __builtin_return_address(0));
}

void haft_free_at(void *block, const char *file, int line, const char *function)
{
    haft_thread_heap *const heap = haft_this_heap;
    haft_site_id site;
    if (fits_first_attempt(heap, file, line, function, &site)) {
        haft_block was;
        if (haft_unlikely(!try_free(heap, block, site, &was)) && block)
            haft_traced_release(block, site);
        return;
    }
    void (*const plain)(void *) = __atomic_load_n(&haft_heap_shortcut.release, __ATOMIC_RELAXED);
    if (plain)
        plain(block);
    else if (fits_logged_attempt(heap, file, line, function, &site))
        free_logged(block, site);
    else
        (heap ? haft_traced_free : haft_heap_release)(block, file, line, function,
                                                      __builtin_return_address(0));
}
