/* A small block counts by its weight as a sample, and a large one by its resident pages. */
#include "audit/heap/counting.h"

#include "audit/memory/sampling.h"
#include "audit/memory/space.h"
#include "trmem/traced.h"

static void count(const haft_block *block, int64_t sign)
{
    const haft_amount weight = audit_sample_weight(block->size);
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_count(tally, haft_block_kind, block->created,
                         (haft_amount){sign * weight.bytes, sign * weight.blocks});
}

void audit_count_in(const haft_block *block, size_t touched)
{
    if (audit_space_should_measure(block->size))
        audit_space_insert(&audit_host_memory, block->start, block->size, touched, block->created);
    else
        count(block, 1);
}

size_t audit_count_out(const haft_block *block)
{
    if (audit_space_measures(block->start, block->size))
        return audit_space_forget(&audit_host_memory, block->start, block->size);
    audit_spaces_look_for_peak(block->size);
    count(block, -1);
    return block->size;
}
