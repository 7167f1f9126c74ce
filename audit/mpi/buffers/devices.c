/* Buffers in the memory that --gpu follows: their blocks, and the GPU's work that still writes
 * them. */
#include "audit/mpi/buffers/handlers.h"

/* How many calls from one stack may be held up, to see whether a kernel changes their buffer. */
#define HOLDS_PER_ORIGIN 4

bool devices_find_block(uintptr_t address, audit_block *block)
{
    haft_region found;
    if (!audit_gpu_enter())
        return false;
    const bool is_block =
        audit_space_find(&audit_gpu_blocks, address, &found) && !(found.flags & AUDIT_GPU_PART);
    audit_gpu_leave();
    if (is_block)
        *block = (audit_block){(char *)found.start, found.end - found.start, found.site,
                               HAFT_SITE_UNKNOWN, false};
    return is_block;
}

static bool uses(uintptr_t start, uint64_t bytes)
{
    return pending_any() && pending_uses_block((region){(int64_t)start, (int64_t)bytes, NULL});
}

static bool objects_to_free(const haft_region *block, haft_site_id freed)
{
    const region bytes = {(int64_t)block->start, (int64_t)(block->end - block->start), NULL};
    return pending_any() && pending_check_free(bytes, block->site, freed);
}

void devices_start(void)
{
    static const audit_gpu_user mpi = {uses, objects_to_free};
    audit_gpu_other_user = &mpi;
}

static bool overlaps(audit_rows rows, const void *argument)
{
    const region *bytes = argument;
    if ((int64_t)rows.start >= region_end(*bytes) ||
        (int64_t)(rows.start + rows.pitch * rows.rows) <= bytes->start)
        return false;
    const region destination =
        region_repeat((region){(int64_t)rows.start, (int64_t)rows.width, NULL}, (int64_t)rows.rows,
                      (int64_t)rows.pitch);
    const bool answer = region_overlaps(destination, *bytes);
    region_release(destination);
    return answer;
}

static haft_site_id find_writer(region bytes, audit_origin *origin)
{
    const haft_site_id copy = audit_queued_copy_into(overlaps, &bytes);
    if (copy || haft_peek(&origin->holds) >= HOLDS_PER_ORIGIN)
        return copy;
    while (bytes.shape)
        bytes = region_part_at(bytes, 0);
    bool held = false;
    const haft_site_id launch =
        audit_queued_change_of((uintptr_t)bytes.start, (size_t)bytes.length, &held);
    origin->holds += held;
    return launch;
}

void devices_check_queued(const audit_call *call, buffer_use use)
{
    audit_origin *origin = use.access == BUFFER_KEPT ? NULL : audit_origin_here(call);
    if (!origin)
        return;
    /* If another pending operation may write there, that is an overlap, and explains a change. */
    const buffer_set alone = {.uses = {{use.bytes, BUFFER_READ, 0, 0}}, .count = 1};
    if ((pending_any() && pending_collides(&alone, false)) || !audit_gpu_enter())
        return;
    const haft_site_id writer = find_writer(use.bytes, origin);
    audit_gpu_leave();
    use.site = origin->site;
    if (!writer)
        return;
    origin->is_unsynchronised = true;
    report_unsynchronised(use, writer);
}
