/* A pool's blocks are listed in audit/memory/space.c, which knows mappings and large blocks. A
 * smaller block of the heap is looked up here. */
#include "audit/pools/pool.h"

#include "audit/heap/heap.h"
#include "audit/memory/sampling.h"
#include "finding/site/loader.h"
#include "trmem/traced.h"

#include <errno.h>

enum {
    /* Labels are kept for good, and a program may put the number of the step in each. */
    LABEL_LIMIT = 4096,
    LABEL_LENGTH = 255,
};

_Atomic uint8_t audit_pool_filter[AUDIT_POOL_FILTER_SIZE];

haft_site_id audit_labelled(haft_site_id site, const char *label)
{
    static haft_intern_table labels;
    if (!label || !*label)
        return site;
    char text[LABEL_LENGTH + 1];
    const size_t length = strnlen(label, LABEL_LENGTH);
    *(char *)mempcpy(text, label, length) = '\0';
    const uint64_t hash = haft_hash_bytes(0, text, length);
    if (!(labels.count < LABEL_LIMIT ? haft_number_of(&labels, &hash, sizeof hash)
                                     : haft_entry_find(&labels, &hash, sizeof hash, sizeof hash)))
        return site;
    const haft_site_id place =
        haft_site_of(&(haft_call){.function = haft_name_keep(text), .line = HAFT_LABEL_LINE});
    const haft_return_point *frames[HAFT_STACK_LIMIT];
    return site ? haft_site_from_stack(place, haft_site_stack(site, frames)) ?: site : place;
}

/* A count that has reached its limit stays there. */
static void change_filter(const void *start, int change)
{
    _Atomic uint8_t *const count = audit_pool_filter_at(start);
    uint8_t seen = haft_peek(count);
    while (seen != UINT8_MAX && seen + change >= 0 &&
           !atomic_compare_exchange_weak(count, &seen, (uint8_t)(seen + change)))
        continue;
}

/* Sets how @p block is paid for. */
static void find_lender(audit_pool_block *block)
{
    audit_block around;
    if (audit_heap_find(block->start, &around) && !around.is_freed) {
        if (around.bytes && !audit_space_measures(block->start, around.bytes)) {
            block->lender = around.allocated;
            block->weight =
                block->weight * (size_t)audit_sample_weight(around.bytes).bytes / around.bytes;
        }
        return;
    }
    /* It may lie in a block of the heap that was not sampled, for which others stand. */
    haft_loaded module;
    block->needs_lender = audit_heap.mode == AUDIT_HEAP_SAMPLED &&
                          block->size < audit_heap.always_traced &&
                          !haft_loader_find(block->start, &module);
}

void audit_pool_note(const void *start, size_t size, size_t weight, const char *label,
                     haft_site_id lender, haft_caller caller)
{
    const int saved_errno = errno;
    /* No address space is larger, and the sums must not overflow. */
    if (!start || !size || (size | (uintptr_t)start) >> 57 || !audit_space_enter())
        return;
    audit_pool_block block = {.start = start, .size = size, .weight = weight, .lender = lender};
    if (!lender)
        find_lender(&block);
    block.site = audit_labelled(audit_site_of(caller), label);
    if (audit_pool_put(&block))
        change_filter(start, 1);
    audit_heap_leave();
    errno = saved_errno;
}

void audit_pool_forget(const void *start)
{
    const int saved_errno = errno;
    if (!audit_pool_may_know(start) || !audit_space_enter())
        return;
    const size_t size = audit_pool_size_at(start);
    if (size) {
        audit_pool_remove(start, size);
        change_filter(start, -1);
    }
    audit_heap_leave();
    errno = saved_errno;
}

void audit_pool_forget_range(const void *start, size_t size)
{
    const int saved_errno = errno;
    if (!audit_space_enter())
        return;
    audit_pool_remove(start, haft_min(size, UINTPTR_MAX - (uintptr_t)start));
    audit_heap_leave();
    errno = saved_errno;
}

int64_t audit_pool_sample_gap(void)
{
    static HAFT_THREAD_LOCAL uint64_t draws;
    return (int64_t)(AUDIT_ALWAYS_SAMPLED + haft_mix(++draws) % (AUDIT_SAMPLE_INTERVAL + 1));
}
