/* What the two homes of traced blocks, slab.h and large.h, have in common. Everything in those two
 * runs inside a section, or with sections paused. */
#ifndef HAFT_TRMEM_BLOCK_H
#define HAFT_TRMEM_BLOCK_H

#include "trmem/classes.h"
#include "trmem/poison.h"

/* The kind of heap blocks in findings. */
#define HAFT_BLOCK_KIND "memory"

/* What a pointer turned out to be. */
typedef enum haft_block_state {
    HAFT_BLOCK_FOREIGN,
    HAFT_BLOCK_LIVE,
    HAFT_BLOCK_FREED,
    HAFT_BLOCK_INTERIOR,       /* within a live block, or its guards */
    HAFT_BLOCK_FREED_INTERIOR, /* within a freed block whose memory has not been reused */
} haft_block_state;

typedef struct haft_block {
    char *start;
    size_t size;
    uint64_t number; /* while it is live */
    haft_site_id created, freed;
    haft_mem_class mem_class;
    uint32_t front, back; /* its guards */
    bool given_back; /* freed, and too large for the quarantine: its memory may be in use again */
    haft_edge edge;  /* that touches a guard page, if one does */
} haft_block;

static inline haft_guarded haft_block_guarded(haft_block block)
{
    return (haft_guarded){
        HAFT_BLOCK_KIND, block.start,   block.size,  block.front,
        block.back,      block.created, block.freed, haft_class_scope(block.mem_class)};
}

typedef void haft_live_block_visitor(const haft_block *block, void *argument);

#endif
