/* The block that the address of a crash lies in or beside. Small blocks lie among others, in memory
 * that stays mapped, so only large ones can be meant. */
#include "audit/fault/cause.h"

#include "audit/memory/context.h"
#include "audit/memory/space.h"
#include "base/pages.h"
#include "base/section.h"
#include "trmem/large.h"
#include "trmem/large_quarantine.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct nearest {
    uintptr_t address, distance;
    haft_block block;
} nearest;

/* A loop that has run through all of a block began in another one, and has spoilt the far guard. */
static bool was_run_through(const haft_block *block, bool upwards)
{
    /* Without guards, there is the length that the C library keeps before a mapped block. */
    const size_t *const length = (const size_t *)block->start - 1, page = haft_page_size();
    if (!block->front && upwards && (uintptr_t)block->start % page == 2 * sizeof *length)
        return haft_is_readable((uintptr_t)length) && *length - block->size > 2 * page;
    const char *const far = upwards ? block->start - 1 : block->start + block->size;
    return (upwards ? block->front : block->back) &&
           haft_is_readable((uintptr_t)far & -sizeof far) && (unsigned char)*far != HAFT_POISON;
}

static void consider(const haft_block *block, void *argument)
{
    nearest *const best = argument;
    const uintptr_t start = (uintptr_t)block->start, end = start + block->size;
    const bool is_past = best->address >= end;
    const uintptr_t distance =
        is_past ? best->address - end : start - haft_min(best->address, start);
    if (distance < best->distance && distance < block->size + haft_page_size() &&
        (best->address - start < block->size || !was_run_through(block, is_past)))
        *best = (nearest){best->address, distance, *block};
}

void audit_cause_in_heap(const audit_fault *fault, audit_cause *cause)
{
    if (!audit_heap_is_traced() || haft_lock_any_held())
        return;
    nearest best = {.address = fault->address, .distance = UINTPTR_MAX};
    haft_sections_pause();
    haft_large_each(consider, &best);
    haft_sections_resume();
    /* A block that is only counted, as by haft record, is known as a region. */
    if (audit_heap.observes)
        HAFT_EACH_REGION (each, &audit_host_memory.blocks, 0, UINTPTR_MAX)
            consider(
                &(haft_block){(char *)each->start, each->end - each->start, .created = each->site},
                &best);
    haft_large seen;
    if (haft_large_map_find((const void *)fault->address, &seen) && seen.edge &&
        seen.state == HAFT_LARGE_LIVE) /* in its gap */
        best = (nearest){fault->address, 0, haft_large_block(&seen)};
    const bool is_freed = fault->address - (uintptr_t)best.block.start >= best.block.size &&
                          haft_large_find_gone((const void *)fault->address, &best.block);
    if (!is_freed && best.distance == UINTPTR_MAX)
        return;
    const intptr_t offset = (intptr_t)(fault->address - (uintptr_t)best.block.start);
    const bool is_inside = (uintptr_t)offset < best.block.size;
    const char *const where = is_freed     ? "in a freed"
                              : is_inside  ? "in a protected part of a"
                              : offset < 0 ? "before the start of a"
                                           : "past the end of a";
    snprintf(cause->detail, sizeof cause->detail,
             "at %#" PRIxPTR ": %s block of %zu bytes, at offset %" PRIdPTR, fault->address, where,
             best.block.size, offset);
    cause->created = best.block.created;
    cause->freed = is_freed ? best.block.freed : HAFT_SITE_UNKNOWN;
    if (fault->access == AUDIT_ACCESS_WRITE && (is_freed || !is_inside))
        cause->problem = is_freed ? "write-after-free" : offset < 0 ? "underrun" : "overrun";
}
