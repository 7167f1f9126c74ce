/* The general paths of tracing, which serve any block under any options. */
#include "trmem/traced.h"

#include "base/backend.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "finding/report.h"
#include "trmem/guard_pages.h"
#include "valgrind/annotate.h"

#include <errno.h>

/* With its guards and alignment, a block of this size still cannot overflow. */
#define LARGEST_BLOCK ((size_t)PTRDIFF_MAX / 2)

HAFT_THREAD_LOCAL haft_thread_heap *haft_this_heap;
_Atomic haft_traced_path haft_allowed_path;
atomic_bool haft_traced_logging;
_Atomic uint32_t haft_traced_depth;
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
    static const haft_option extras[] = {HAFT_OPTION_VALIDATE,  HAFT_OPTION_FILL,
                                         HAFT_OPTION_BREAK_AT,  HAFT_OPTION_FAIL_AT,
                                         HAFT_OPTION_FAIL_RATE, HAFT_OPTION_CLASS_LIMITS};
    const bool slabs = !haft_tool_watches_memory() && !haft_large_host.cover &&
                       !haft_option_value(HAFT_OPTION_GUARD_PAGES);
    bool fast = slabs;
    for (size_t i = 0; i < HAFT_COUNT_OF(extras); i++)
        fast = fast && !haft_option_value(extras[i]);
    atomic_store(&slabs_allowed, slabs);
    atomic_store(&haft_traced_logging, haft_option_value(HAFT_OPTION_LOG));
    atomic_store(&haft_traced_depth, (uint32_t)haft_option_value(HAFT_OPTION_STACK_DEPTH));
    const bool recorded = haft_traced_logging || *haft_option_text(HAFT_OPTION_OUT);
    const haft_traced_path allowed = haft_traced_depth ? HAFT_PATH_STACKS
                                     : recorded        ? HAFT_PATH_RECORDED
                                                       : HAFT_PATH_FAST;
    atomic_store(&haft_allowed_path, fast ? allowed : HAFT_PATH_GENERAL);
}

static void add_counts(const haft_thread_heap *heap, haft_heap_stats *classes)
{
    for (haft_mem_class each = 0; heap && haft_mem_class_name(each); each++) {
        const haft_class_counts *const counts = &heap->counts[each];
        classes[each].live_blocks += counts->blocks_allocated - counts->blocks_freed;
        classes[each].live_bytes += counts->bytes_allocated - counts->bytes_freed;
        classes[each].total_blocks += counts->blocks_allocated;
        classes[each].total_bytes += counts->bytes_allocated;
    }
}

void haft_traced_add_counts(haft_heap_stats classes[HAFT_MEM_CLASS_LIMIT])
{
    add_counts(&common_heap, classes);
    for (const haft_thread *thread = haft_threads(); thread; thread = thread->older)
        add_counts(atomic_load(&thread->parts[HAFT_PART_HEAP]), classes);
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
        haft_this_heap->tally = haft_tally_self();
    }
    if (haft_likely(haft_this_heap)) {
        *section = haft_section_enter();
        return haft_this_heap;
    }
    haft_section_enter_by_lock();
    *section = NULL;
    return &common_heap;
}

haft_site_id haft_traced_begin(const haft_call *call)
{
    const haft_site_id site = haft_site_of(call);
    if (haft_option_value(HAFT_OPTION_VALIDATE))
        haft_traced_validate(site);
    return site;
}

static void count_if_diverted(const haft_block *block, int64_t sign)
{
    if (block->size <= HAFT_SMALL_LIMIT && !block->edge && haft_peek(&slabs_allowed))
        haft_slabs_count_diverted(sign * (int64_t)haft_slot_size(block->size));
}

static char *allocate_anywhere(haft_thread_heap *heap, haft_block *block, size_t alignment,
                               bool zeroed)
{
    const bool small = block->size <= HAFT_SMALL_LIMIT && alignment == HAFT_MIN_ALIGNMENT &&
                       !block->edge && haft_peek(&slabs_allowed);
    char *start = small ? haft_small_allocate(&heap->small, block) : NULL;
    if (start)
        return zeroed ? memset(start, 0, block->size) : start;
    start = haft_large_allocate(&heap->work_arrays, block, alignment, zeroed);
    if (!start && haft_address_space_limit() != UINT64_MAX) {
        haft_small_trim(&heap->small);
        start = haft_large_allocate(&heap->work_arrays, block, alignment, zeroed);
    }
    if (start)
        count_if_diverted(block, 1);
    return start;
}

/* With @p old, the block replaces that one; @p in_backend if it is to be resized, not copied. */
static bool place_block(haft_block *block, size_t alignment, bool zeroed, const haft_block *old,
                        bool in_backend)
{
    const size_t replaced = old && old->mem_class == block->mem_class ? old->size : 0;
    if (block->size > LARGEST_BLOCK || alignment > LARGEST_BLOCK / 2 || haft_fault_strikes() ||
        !haft_class_charge(block->mem_class, block->size, replaced, block->created)) {
        errno = ENOMEM;
        return false;
    }
    haft_thread *section;
    haft_thread_heap *const heap = enter(&section);
    /* haft's own blocks have no numbers: how many there are depends on the options. */
    if (haft_class_lifetime(block->mem_class) != HAFT_LIFETIME_OWN)
        block->number = haft_allocation_number(haft_this_thread);
    block->start = in_backend ? haft_large_resize(old->start, block)
                              : allocate_anywhere(heap, block, alignment, zeroed);
    if (block->start)
        haft_count_allocation(heap, block->mem_class, block->size);
    if (block->start && in_backend)
        haft_count_free(heap, old->mem_class, old->size);
    haft_section_leave(section);

    if (!block->start) {
        haft_class_refund(block->mem_class, block->size);
        errno = ENOMEM;
        return false;
    }
    const size_t kept = old ? haft_min(old->size, block->size) : 0;
    if (!zeroed)
        haft_fill_new(block->start + kept, block->size - kept);
    if (block->number)
        haft_break_if_wanted(block->number);
    return true;
}

bool haft_block_allocate(haft_block *block, size_t alignment, bool zeroed)
{
    return place_block(block, alignment, zeroed, NULL, false);
}

void haft_report_bad_free(const void *pointer, haft_block_state state, const haft_block *block,
                          haft_site_id site)
{
    if (state == HAFT_BLOCK_FREED)
        haft_report_misuse(haft_class_scope(block->mem_class), "double-free", HAFT_BLOCK_KIND,
                           HAFT_CLUES(haft_clue_at("freed again", site),
                                      haft_clue_at("first freed", block->freed),
                                      haft_clue_at("created", block->created)),
                           "%p, a block of %zu bytes", pointer, block->size);
    else if (state == HAFT_BLOCK_INTERIOR)
        haft_report_misuse(
            haft_class_scope(block->mem_class), "interior-free", HAFT_BLOCK_KIND,
            HAFT_CLUES(haft_clue_at("freed", site), haft_clue_at("created", block->created)),
            "%p: at offset %td of a block of %zu bytes", pointer,
            (const char *)pointer - block->start, block->size);
    else
        haft_report_misuse(NULL, "foreign-free", HAFT_BLOCK_KIND,
                           HAFT_CLUES(haft_clue_at("freed", site)),
                           "%p: not from haft's heap, or freed long ago", pointer);
}

haft_block_state haft_block_identify(const void *pointer, haft_block *block)
{
    const haft_slab *const slab = haft_slab_of(pointer);
    haft_thread *const section = haft_section_enter();
    const haft_block_state state =
        slab ? haft_slab_identify(slab, pointer, block) : haft_large_identify(pointer, block);
    haft_section_leave(section);
    return state;
}

haft_block_state haft_block_free(void *pointer, haft_site_id site, haft_block *block)
{
    const int saved_errno = errno;
    const haft_slab *const slab = haft_slab_of(pointer);
    haft_thread *section;
    haft_thread_heap *const heap = enter(&section);
    const haft_block_state state = slab ? haft_small_free(&heap->small, slab, pointer, site, block)
                                        : haft_large_free(&heap->work_arrays, pointer, site, block);
    if (state == HAFT_BLOCK_LIVE)
        haft_count_free(heap, block->mem_class, block->size);
    if (state == HAFT_BLOCK_LIVE && !slab)
        count_if_diverted(block, -1);
    haft_section_leave(section);
    if (state == HAFT_BLOCK_LIVE)
        haft_class_refund(block->mem_class, block->size);
    errno = saved_errno;
    return state;
}

bool haft_block_resize(const haft_block *old, haft_block *block)
{
    const bool is_dear_to_copy = haft_large_is_better_resized(old, block->size);
    const bool in_backend = is_dear_to_copy && !old->edge, by_pages = is_dear_to_copy && old->edge;
    if (!place_block(block, HAFT_MIN_ALIGNMENT, by_pages, old, in_backend))
        return false;
    if (in_backend) {
        haft_class_refund(old->mem_class, old->size);
        return true;
    }
    if (by_pages)
        haft_guard_pages_move(block->start, old->start, haft_min(old->size, block->size));
    else
        memcpy(block->start, old->start, haft_min(old->size, block->size));
    haft_block freed = {0};
    const haft_block_state state = haft_block_free(old->start, block->created, &freed);
    if (state != HAFT_BLOCK_LIVE) /* another thread freed it meanwhile */
        haft_report_bad_free(old->start, state, &freed, block->created);
    return true;
}

void *haft_record_allocation(void *block, size_t size, haft_site_id created,
                             haft_mem_class mem_class)
{
    if (!haft_class_is_users(mem_class))
        return block;
    if (haft_this_heap && haft_this_heap->tally)
        haft_tally_alloc(haft_this_heap->tally, haft_block_kind, created, size);
    if (haft_peek(&haft_traced_logging))
        haft_log_alloc(haft_block_kind, created, size);
    return block;
}

void haft_record_free(size_t size, haft_site_id created, haft_mem_class mem_class)
{
    if (!haft_class_is_users(mem_class))
        return;
    if (haft_this_heap && haft_this_heap->tally)
        haft_tally_free(haft_this_heap->tally, haft_block_kind, created, size);
    if (haft_peek(&haft_traced_logging))
        haft_log_free(haft_block_kind, created, size);
}

void *haft_traced_allocate(size_t size, size_t alignment, bool zeroed, haft_mem_class mem_class,
                           haft_site_id site)
{
    haft_block block = {.size = size, .mem_class = haft_class_known(mem_class), .created = site};
    if (!haft_block_allocate(&block, alignment, zeroed))
        return NULL;
    return haft_record_allocation(block.start, block.size, block.created, block.mem_class);
}

void haft_traced_release(void *pointer, haft_site_id site)
{
    haft_block block = {0};
    const haft_block_state state = haft_block_free(pointer, site, &block);
    if (state == HAFT_BLOCK_LIVE)
        haft_record_free(block.size, block.created, block.mem_class);
    else
        haft_report_bad_free(pointer, state, &block, site);
}

void *haft_traced_resize(void *block, size_t size, haft_mem_class mem_class, haft_site_id site)
{
    haft_block moved = {.size = size, .mem_class = haft_class_known(mem_class), .created = site};
    haft_block old = {0};
    const haft_block_state state = haft_block_identify(block, &old);
    if (state != HAFT_BLOCK_LIVE) {
        haft_report_bad_free(block, state, &old, site);
        errno = EINVAL;
        return NULL;
    }
    if (!haft_block_resize(&old, &moved))
        return NULL;
    haft_record_free(old.size, old.created, old.mem_class);
    return haft_record_allocation(moved.start, moved.size, moved.created, moved.mem_class);
}
