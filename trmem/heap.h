/* What the folders above the heap need of it. */
#ifndef HAFT_TRMEM_HEAP_H
#define HAFT_TRMEM_HEAP_H

#include "finding/leaks.h"
#include "trmem/classes.h"

/* Whether tracing is on. From the first call, that is fixed. */
bool haft_tracing(void);

/* Adds the live blocks and mappings of these lifetimes to @p leaks. Sections must be paused. */
void haft_heap_census(haft_leaks *leaks, uint32_t lifetimes);

/* Checks all blocks, and gives what is in quarantine back to the backend. After a @p last call
 * nothing is held back again. */
void haft_heap_settle(bool last);

#endif
