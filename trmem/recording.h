/* Puts users' blocks into the findings file's totals and the event log, where those are on. The
 * functions for an allocation return its block, so that a fast path can end in a jump to them. */
#ifndef HAFT_TRMEM_RECORDING_H
#define HAFT_TRMEM_RECORDING_H

#include "finding/record/event_log.h"
#include "trmem/classes.h"
#include "trmem/traced.h"

void *haft_record_allocation(void *block, size_t size, haft_site_id created,
                             haft_mem_class mem_class);
void haft_record_free(size_t size, haft_site_id created, haft_mem_class mem_class);

/* For a block that has been counted. */
void *haft_record_in_log(void *block, size_t size, haft_site_id created);

HAFT_INLINE bool haft_record_try_count(const haft_thread_heap *heap, haft_site_id created,
                                       haft_amount change)
{
    return !heap->tally || haft_tally_try(heap->tally, haft_block_kind, created, change);
}

/* The same two for the fast paths, with the calling thread's heap. They allocate for users only. */
HAFT_INLINE void *haft_record_allocation_quickly(const haft_thread_heap *heap, void *block,
                                                 size_t size, haft_site_id created)
{
    if (haft_unlikely(!haft_record_try_count(heap, created, (haft_amount){(int64_t)size, 1})))
        return haft_record_allocation(block, size, created, HAFT_MEM_OTHER);
    return haft_peek(&haft_traced_logging) ? haft_record_in_log(block, size, created) : block;
}

HAFT_INLINE void haft_record_free_quickly(const haft_thread_heap *heap, const haft_block *was)
{
    const haft_amount change = {-(int64_t)was->size, -1};
    if (haft_unlikely(!haft_class_is_users(was->mem_class) ||
                      !haft_record_try_count(heap, was->created, change)))
        haft_record_free(was->size, was->created, was->mem_class);
    else if (haft_peek(&haft_traced_logging))
        haft_log_free(haft_block_kind, was->created, was->size);
}

#endif
