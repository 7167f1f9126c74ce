/* Chooses the blocks that get guard pages under --heap.
 *
 * A program makes the same mistake in each step, so the choice goes by site and not by chance. The
 * first blocks from each site are guarded. After that, time passes in rounds, and each site gets
 * one more block in each round. A round ends when the budget of time has recovered from it. So a
 * site that allocates seldom is not crowded out by a busy one, and a mistake that begins late is
 * still met. */
#ifndef HAFT_AUDIT_FAULT_CHOICE_H
#define HAFT_AUDIT_FAULT_CHOICE_H

#include "trmem/block.h"

/* Sites whose numbers differ by a multiple of this share their turns. */
#define AUDIT_CHOICE_SITES (1U << 16)

/* A block of this many bytes counts as an array. */
#define AUDIT_ARRAY_SIZE 1024

/* All that malloc's fast path reads. It changes only when a block is considered. */
extern HAFT_HIDDEN struct audit_turns {
    _Atomic uint8_t round;                         /* never 0 */
    _Atomic uint8_t served_in[AUDIT_CHOICE_SITES]; /* each site's last round; 0 for none */
} audit_turns;

/* Allocations until the thread looks at the clock, to see whether the round has ended. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL int32_t audit_until_clock;

HAFT_INLINE bool audit_choice_is_served(haft_site_id site)
{
    return haft_peek(&audit_turns.served_in[site % AUDIT_CHOICE_SITES]) ==
           haft_peek(&audit_turns.round);
}

/* False if the next block from @p site surely gets no guard pages. */
HAFT_INLINE bool audit_choice_is_open(haft_site_id site)
{
    return haft_unlikely(--audit_until_clock < 0) || haft_unlikely(!audit_choice_is_served(site));
}

/* The edge of a new block that should touch a guard page, or none. */
haft_edge audit_choose_edge(haft_site_id id, size_t size);

/* Count a block with guard pages in and out. */
void audit_choice_taken(const haft_block *block);
void audit_choice_freed(const haft_block *block);

/* Has the next blocks from site @p id guarded, at @p edge unless that is none. Takes no lock. */
void audit_choice_suspect(haft_site_id id, haft_edge edge);

/* Whether the block that has just got guard pages is the first such from @p site. */
bool audit_site_is_new(haft_site_id site);

/* Whether a block with guard pages from @p site has been freed, and none was damaged. */
bool audit_site_is_passing(haft_site_id site);

/* Whether the user's own code took @p block, and could make a mistake with it. */
bool audit_block_deserves_watches(const haft_block *block);

#endif
