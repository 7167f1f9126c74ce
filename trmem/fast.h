/* Allocation and free of a small traced block from the thread's own queue, inline, for haft_malloc
 * and for the auditor's malloc. With `may_call` false they call no function, so their caller needs
 * to save few registers. They change nothing until they know that they can finish. */
#ifndef HAFT_TRMEM_FAST_H
#define HAFT_TRMEM_FAST_H

#include "base/section.h"
#include "finding/mark.h"
#include "trmem/traced.h"

/* NULL if it cannot finish. With @p may_call it also looks for slots that have waited enough. */
HAFT_INLINE char *haft_try_malloc(haft_thread_heap *heap, haft_block wanted, bool may_call)
{
    haft_thread *const thread = heap->thread;
    if (haft_unlikely(!haft_section_try(thread)))
        return NULL;
    const size_t slot_size = haft_slot_size(wanted.size);
    haft_queue *const queue = haft_queue_of(&heap->small, slot_size);
    char *block = NULL;
    if (haft_likely((queue->ready != queue->ready_end || (may_call && haft_queue_refill(queue))) &&
                    haft_slot_is_poison(*queue->ready, slot_size, wanted.created, may_call) &&
                    haft_allocation_number_try(thread, &wanted.number))) {
        block = haft_queue_take(queue, &wanted);
        haft_count_allocation(heap, wanted.mem_class, wanted.size);
        if (may_call)
            haft_queue_prefetch(queue, slot_size);
        if (!block)
            __builtin_unreachable();
    }
    haft_section_leave_quietly(thread);
    return block;
}

/* @p block may be any value. Returns HAFT_BLOCK_LIVE if it freed the block, HAFT_BLOCK_FREED if
 * another thread's free came first, and HAFT_BLOCK_FOREIGN if it cannot finish. */
HAFT_INLINE haft_block_state haft_try_free(haft_thread_heap *heap, char *block, haft_site_id site,
                                           haft_block *was, bool may_call)
{
    const haft_slab *const slab = haft_slab_of(block);
    if (haft_unlikely(!slab))
        return HAFT_BLOCK_FOREIGN;
    const uint32_t reciprocal = slab->reciprocal;
    haft_slot_record *const record = haft_slab_record(slab, block);
    haft_thread *const thread = heap->thread;
    if (haft_unlikely(!record || !haft_section_try(thread)))
        return HAFT_BLOCK_FOREIGN;
    const haft_slot_record seen = haft_slot_read(record);
    /* While a second free stalls, the slab may be emptied and given another slot size. */
    atomic_signal_fence(memory_order_seq_cst);
    const size_t slot_size = slab->slot_size;
    haft_queue *const queue = haft_queue_of(&heap->small, slot_size);
    *was = (haft_block){
        .size = seen.state.size, .created = seen.state.created, .mem_class = seen.state.mem_class};
    haft_block_state found = HAFT_BLOCK_FOREIGN;
    if (haft_likely(seen.state.live) && haft_likely(slab->reciprocal == reciprocal) &&
        haft_likely(queue->waiting_end != queue->end) &&
        haft_slot_guards_intact(block, was->size, slot_size))
        found = haft_slot_claim(record, seen) ? HAFT_BLOCK_LIVE : HAFT_BLOCK_FREED;
    if (haft_likely(found == HAFT_BLOCK_LIVE)) {
        haft_count_free(heap, was->mem_class, was->size);
        haft_queue_put(queue, (haft_slot){block, record}, slot_size, site, may_call);
    }
    haft_section_leave_quietly(thread);
    return found;
}

/* The same two for a work array. */
static inline char *haft_try_work_array(haft_thread_heap *heap, haft_block wanted)
{
    if (!haft_section_try(heap->thread))
        return NULL;
    haft_work_arrays *const own = &heap->work_arrays;
    const int place = haft_work_array_find(own, wanted.size, HAFT_SLAB_GRAIN);
    char *block = NULL;
    if (place >= 0 && haft_work_array_is_untouched(own->held[place]) &&
        haft_allocation_number_try(heap->thread, &wanted.number)) {
        block = haft_work_array_revive(haft_work_array_take(own, (uint32_t)place), &wanted);
        haft_count_allocation(heap, wanted.mem_class, wanted.size);
    }
    haft_section_leave_quietly(heap->thread);
    return block;
}

static inline bool haft_try_free_work_array(haft_thread_heap *heap, haft_large *record,
                                            haft_site_id site)
{
    if (!haft_section_try(heap->thread))
        return false;
    const bool freed = haft_work_array_try_free(&heap->work_arrays, record, site);
    if (freed)
        haft_count_free(heap, record->mem_class, record->size);
    haft_section_leave_quietly(heap->thread);
    return freed;
}

/* For a free that haft_try_free says came second. */
void haft_report_racing_free(const void *block, haft_site_id site);

#endif
