/* A sampled block has its first bit set in the map of audit/memory/sampling.h, which sends its free
 * here, and an entry in an index, which gives back its size and site. */
#include "audit/heap/observed.h"

#include "audit/heap/counting.h"
#include "audit/heap/next.h"
#include "audit/heap/refusals.h"
#include "audit/memory/context.h"
#include "audit/memory/sampling.h"
#include "base/section.h"
#include "trmem/regions.h"

#include <errno.h>

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static haft_regions sampled;

static haft_block block_of(const haft_region *region)
{
    return (haft_block){.start = (void *)region->start,
                        .size = region->end - region->start,
                        .created = region->site};
}

/* Takes the first sampled block in a range out of the index and out of the accounts. Its start is
 * NULL if there is none. @p touched gets its bytes that were in use. */
static haft_block take(const void *start, size_t size, size_t *touched)
{
    haft_block block = {0};
    haft_lock_take(&lock);
    const haft_region *const found = haft_regions_from(&sampled, (uintptr_t)start);
    if (found && found->start < (uintptr_t)start + size && haft_regions_make_room(&sampled)) {
        block = block_of(found);
        haft_regions_forget(&sampled, found->start, found->end);
    }
    haft_lock_drop(&lock);
    if (block.start) {
        audit_sample_cover(block.start, 1, false);
        *touched = audit_count_out(&block);
    }
    return block;
}

static void add(const haft_block *block, size_t touched)
{
    /* Whatever is listed here was freed while its thread was busy, or in a way that haft does not
     * see. */
    while (take(block->start, block->size, &(size_t){0}).start)
        continue;
    haft_lock_take(&lock);
    const bool has_room = haft_regions_make_room(&sampled);
    if (has_room)
        haft_regions_insert(&sampled, (haft_region){.start = (uintptr_t)block->start,
                                                    .end = (uintptr_t)block->start + block->size,
                                                    .site = block->created});
    haft_lock_drop(&lock);
    if (has_room) {
        audit_sample_cover(block->start, 1, true);
        audit_count_in(block, touched);
    }
}

void *audit_observed_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller)
{
    void *const start = audit_next_allocate(size, alignment, zeroed);
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return start;
    if (start && audit_sample_new(size) && size)
        add(&(haft_block){.start = start, .size = size, .created = audit_site_of(caller)}, 0);
    audit_heap_leave();
    errno = saved_errno;
    return audit_refusal_check(start, size, caller);
}

void audit_observed_forget(void *pointer)
{
    const int saved_errno = errno;
    if (!audit_sample_covers(pointer) || !audit_heap_enter())
        return;
    take(pointer, 1, &(size_t){0});
    audit_heap_leave();
    errno = saved_errno;
}

/* For sampling, this is a free and a new block. */
void *audit_observed_resize(void *pointer, size_t size, haft_caller caller)
{
    int saved_errno = errno;
    size_t touched = 0;
    haft_block old = {0};
    if (audit_sample_covers(pointer) && audit_heap_enter()) {
        old = take(pointer, 1, &touched);
        audit_heap_leave();
        errno = saved_errno;
    }
    void *const start = audit_next.realloc(pointer, size);
    saved_errno = errno;
    if (!size || !audit_heap_enter())
        return start;
    if (!start && old.start)
        add(&old, touched);
    if (start && audit_sample_new(size))
        add(&(haft_block){.start = start, .size = size, .created = audit_site_of(caller)},
            haft_min(touched, size));
    audit_heap_leave();
    errno = saved_errno;
    return audit_refusal_check(start, size, caller);
}

bool audit_observed_find(const void *inner, haft_block *block)
{
    if (haft_lock_any_held())
        return false;
    haft_lock_take(&lock);
    const haft_region *const found = haft_regions_from(&sampled, (uintptr_t)inner);
    const bool holds = found && found->start <= (uintptr_t)inner;
    if (holds)
        *block = block_of(found);
    haft_lock_drop(&lock);
    return holds;
}
