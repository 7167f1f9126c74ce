/* The heap's blocks that nothing points to. */
#ifndef HAFT_TRMEM_REACH_H
#define HAFT_TRMEM_REACH_H

#include "finding/leaks.h"

/* Takes @p leaks from haft_heap_census_large, and leaves in it every block, large or small, that
 * cannot be reached from @p roots. Returns false without memory. Sections must be paused. It calls
 * no malloc and takes no lock. */
bool haft_heap_find_unreachable(haft_leaks *leaks, const haft_range *roots, size_t root_count);

#endif
