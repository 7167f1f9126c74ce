/* The block that the address of a crash lies in or beside. Small blocks lie among others, in memory
 * that stays mapped, so only large ones can be meant. */
#include "audit/fault/cause.h"

#include "audit/memory/context.h"
#include "base/pages.h"
#include "base/section.h"
#include "trmem/large.h"
#include "trmem/traced.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct nearest {
    uintptr_t address, distance;
    haft_block block;
} nearest;

/* A loop that has run through all of a block began in another one, and has spoilt the far guard. */
static bool was_run_through(const haft_block *block, bool upwards)
{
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
    const haft_block_state state = haft_block_identify((const void *)fault->address, &best.block);
    const bool is_freed = state == HAFT_BLOCK_FREED || state == HAFT_BLOCK_FREED_INTERIOR;
    if (!is_freed) {
        haft_sections_pause();
        haft_large_each(consider, &best);
        haft_sections_resume();
        if (best.distance == UINTPTR_MAX)
            return;
    }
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
