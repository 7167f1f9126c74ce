/* The general paths of tracing, which serve any block under any options. */
#include "trmem/traced.h"

#include "base/backend.h"
#include "base/fault.h"
#include "base/options.h"
#include "base/section.h"
#include "finding/mark.h"
#include "finding/misuse.h"
#include "finding/record/event_log.h"
#include "trmem/classes.h"
#include "valgrind/annotate.h"

#include <errno.h>

/* With its guards and alignment, a block of this size still cannot overflow. */
#define LARGEST_BLOCK ((size_t)PTRDIFF_MAX / 2)

HAFT_THREAD_LOCAL haft_thread_heap *haft_this_heap;
_Atomic haft_pace haft_traced_pace;
const char haft_block_kind[] = HAFT_BLOCK_KIND;

/* The heap stays with the thread's record, quarantine and all, for the next thread. */
static void let_go_of_heap(haft_thread *thread, void *heap)
{
    (void)heap;
    if (thread == haft_this_thread)
        haft_this_heap = NULL;
}

static const haft_part heap_part = {HAFT_PART_HEAP, sizeof(haft_thread_heap), let_go_of_heap};

/* For threads that have none of their own; used under the lock that pauses sections. */
static haft_thread_heap common_heap;

static atomic_bool slabs_allowed;

void haft_traced_follow_options(void)
{
    static const haft_option extras[] = {HAFT_OPTION_STACK_DEPTH, HAFT_OPTION_VALIDATE,
                                         HAFT_OPTION_FILL,        HAFT_OPTION_BREAK_AT,
                                         HAFT_OPTION_FAIL_AT,     HAFT_OPTION_FAIL_RATE,
                                         HAFT_OPTION_CLASS_LIMITS};
    const bool slabs = !haft_tool_watches_memory() && !haft_option_value(HAFT_OPTION_GUARD_PAGES);
    bool fast = slabs;
    for (size_t i = 0; i < HAFT_COUNT_OF(extras); i++)
        fast = fast && !haft_option_value(extras[i]);
    atomic_store(&slabs_allowed, slabs);
    const haft_pace allowed =
        haft_option_value(HAFT_OPTION_LOG) ? HAFT_PACE_LOGGED : HAFT_PACE_FAST;
    atomic_store(&haft_traced_pace, fast ? allowed : HAFT_PACE_GENERAL);
}

void haft_traced_each_heap(void (*visit)(haft_thread_heap *heap, void *argument), void *argument)
{
    visit(&common_heap, argument);
    for (haft_thread *thread = haft_threads(); thread; thread = thread->older) {
        haft_thread_heap *const heap = atomic_load(&thread->parts[HAFT_PART_HEAP]);
        if (heap)
            visit(heap, argument);
    }
}

uint64_t haft_traced_validate(haft_site_id found)
{
    haft_sections_pause();
    const uint64_t damaged = haft_slabs_validate(found) + haft_large_validate(found);
    haft_sections_resume();
    return damaged;
}

/* Enters a section, and returns the heap to use in it. */
static haft_thread_heap *enter(haft_thread **section)
{
    if (haft_unlikely(!haft_this_heap) && (haft_this_heap = haft_thread_part(&heap_part))) {
        haft_this_heap->thread = haft_this_thread;
        haft_this_heap->small.holder = HAFT_SLOT_HOLDER | (haft_this_thread->number + 1);
    }
    if (haft_likely(haft_this_heap)) {
        *section = haft_section_enter();
        return haft_this_heap;
    }
    haft_section_enter_by_lock();
    *section = NULL;
    common_heap.small.holder = HAFT_SLOT_HOLDER;
    return &common_heap;
}

haft_site_id haft_traced_begin(const haft_call *call)
{
    const haft_site_id site = haft_site_of(call);
    if (haft_option_value(HAFT_OPTION_VALIDATE))
        haft_traced_validate(site);
    return site;
}

static void log_block(void (*log)(const char *, haft_site_id, uint64_t), const haft_block *block)
{
    if (haft_option_value(HAFT_OPTION_LOG) &&
        haft_class_lifetime(block->mem_class) != HAFT_LIFETIME_OWN)
        log(haft_block_kind, block->created, block->size);
}

/* Completes @p block from its size, class and site. */
static bool place_block(haft_block *block, size_t alignment, bool zeroed, size_t replaced)
{
    if (block->size > LARGEST_BLOCK || alignment > LARGEST_BLOCK / 2 || haft_fault_strikes() ||
        !haft_class_charge(block->mem_class, block->size, replaced, block->created)) {
        errno = ENOMEM;
        return false;
    }
    const bool small = block->size <= HAFT_SMALL_LIMIT && alignment == HAFT_MIN_ALIGNMENT &&
                       haft_peek(&slabs_allowed);
    haft_thread *section;
    haft_thread_heap *const heap = enter(&section);
    /* haft's own blocks have no numbers: how many there are depends on the options. */
    if (haft_class_lifetime(block->mem_class) != HAFT_LIFETIME_OWN)
        block->number = haft_allocation_number(haft_this_thread);
    block->start = small ? haft_small_allocate(&heap->small, block)
                         : haft_large_allocate(block, alignment, zeroed);
    if (block->start)
        haft_count_allocation(heap, block->mem_class, block->size);
    haft_section_leave(section);

    if (!block->start) {
        haft_class_refund(block->mem_class, block->size);
        errno = ENOMEM;
        return false;
    }
    if (!zeroed)
        haft_fill_new(block->start, block->size);
    else if (small)
        memset(block->start, 0, block->size);
    if (block->number)
        haft_break_if_wanted(block->number);
    return true;
}

void *haft_traced_allocate(size_t size, size_t alignment, bool zeroed, haft_mem_class mem_class,
                           haft_site_id site)
{
    haft_block block = {.size = size, .mem_class = haft_class_known(mem_class), .created = site};
    if (!place_block(&block, alignment, zeroed, 0))
        return NULL;
    log_block(haft_log_alloc, &block);
    return block.start;
}

static void report_bad_free(const char *pointer, haft_block_state state, const haft_block *block,
                            haft_site_id site)
{
    if (state == HAFT_BLOCK_FREED)
        haft_report_misuse(&(haft_misuse){"double-free",
                                          HAFT_BLOCK_KIND,
                                          {{"freed again", site},
                                           {"first freed", block->freed},
                                           {"created", block->created}}},
                           "%p, a block of %zu bytes", (const void *)pointer, block->size);
    else if (state == HAFT_BLOCK_INTERIOR)
        haft_report_misuse(&(haft_misuse){"interior-free",
                                          HAFT_BLOCK_KIND,
                                          {{"freed", site}, {"created", block->created}}},
                           "%p: at offset %td of a block of %zu bytes", (const void *)pointer,
                           pointer - block->start, block->size);
    else
        haft_report_misuse(&(haft_misuse){"foreign-free", HAFT_BLOCK_KIND, {{"freed", site}}},
                           "%p: not from haft's heap, or freed long ago", (const void *)pointer);
}

void haft_traced_release(void *pointer, haft_site_id site)
{
    const int saved_errno = errno;
    const haft_slab *const slab = haft_slab_of(pointer);
    haft_block block = {0};
    haft_thread *section;
    haft_thread_heap *const heap = enter(&section);
    const haft_block_state state = slab ? haft_slab_identify(slab, pointer, &block)
                                        : haft_large_free(&heap->large, pointer, site, &block);
    if (state == HAFT_BLOCK_LIVE) {
        if (slab)
            haft_small_free(&heap->small, slab, pointer, site);
        haft_count_free(heap, block.mem_class, block.size);
    }
    haft_section_leave(section);

    if (state == HAFT_BLOCK_LIVE) {
        haft_class_refund(block.mem_class, block.size);
        log_block(haft_log_free, &block);
    } else {
        report_bad_free(pointer, state, &block, site);
    }
    errno = saved_errno;
}

/* Always moves, so that a pointer kept across it shows up as a use after free. */
void *haft_traced_resize(void *block, size_t size, haft_mem_class mem_class, haft_site_id site)
{
    haft_block moved = {.size = size, .mem_class = haft_class_known(mem_class), .created = site};
    const haft_slab *const slab = haft_slab_of(block);
    haft_block old = {0};
    haft_thread *const section = haft_section_enter();
    const haft_block_state state =
        slab ? haft_slab_identify(slab, block, &old) : haft_large_identify(block, &old);
    haft_section_leave(section);
    if (state != HAFT_BLOCK_LIVE) {
        report_bad_free(block, state, &old, moved.created);
        errno = EINVAL;
        return NULL;
    }

    const size_t replaced = old.mem_class == moved.mem_class ? old.size : 0;
    if (!place_block(&moved, HAFT_MIN_ALIGNMENT, false, replaced))
        return NULL;
    memcpy(moved.start, block, haft_min(old.size, size));
    haft_traced_release(block, moved.created);
    log_block(haft_log_alloc, &moved);
    return moved.start;
}
