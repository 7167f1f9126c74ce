/* Recording for any block, by a thread that may have no heap. */
#include "trmem/recording.h"

void *haft_record_in_log(void *block, size_t size, haft_site_id created)
{
    haft_log_alloc(haft_block_kind, created, size);
    return block;
}

void *haft_record_allocation(void *block, size_t size, haft_site_id created,
                             haft_mem_class mem_class)
{
    if (!haft_class_is_users(mem_class))
        return block;
    if (haft_this_heap && haft_this_heap->tally)
        haft_tally_alloc(haft_this_heap->tally, haft_block_kind, created, size);
    return haft_peek(&haft_traced_logging) ? haft_record_in_log(block, size, created) : block;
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
