/* Blocks with guard pages. Such a block has a mapping of its own, and one of its ends touches a gap
 * that cannot be accessed, so that an access there faults at once. When the block is freed, all of
 * it becomes inaccessible.
 *
 *   HAFT_EDGE_END     | gap | poison ...... | block | padding | gap |
 *   HAFT_EDGE_START   | gap | block | ................ poison | gap |
 *
 * The gaps belong to this block alone, so a fault in one is never blamed on a neighbour. No page
 * that holds a byte of a live block is protected, since the kernel would be refused it too. */
#ifndef HAFT_TRMEM_GUARD_PAGES_H
#define HAFT_TRMEM_GUARD_PAGES_H

#include "trmem/large_map.h"

/* Maps room for the record's size, and fills in where the block lies in it. Returns its first
 * accessible byte, or NULL if that is not allowed or the system refuses. */
char *haft_guard_pages_map(haft_large *record, haft_edge edge, size_t alignment);

/* For a freed block. The first makes it inaccessible. A block of one page keeps its contents, so
 * that a program can go on after it has followed a pointer in it. A larger one reads as zeros. */
void haft_guard_pages_close(const haft_large *record);
void haft_guard_pages_unmap(const haft_large *record);

/* How much address space freed blocks may keep, and how much of that this one counts for. */
uint64_t haft_guard_pages_held_limit(void);
uint64_t haft_guard_pages_weight(const haft_large *record);

/* Lets an access at @p address go on, by opening the gap or the freed block that holds it.
 * Returns false if it cannot, or if a store has come to the far end of a live block's gap. */
bool haft_guard_pages_open(const haft_large *record, const void *address, bool for_writing);

/* Closes again all that was opened. */
void haft_guard_pages_shut(const haft_large *record);

/* Copies from a block that is about to be freed into zeroed memory, and needs little more memory
 * meanwhile, as a realloc that moves pages would. */
void haft_guard_pages_move(char *to, char *from, size_t size);

#endif
