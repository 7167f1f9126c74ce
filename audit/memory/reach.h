/* The heap's blocks that nothing points to. */
#ifndef HAFT_AUDIT_MEMORY_REACH_H
#define HAFT_AUDIT_MEMORY_REACH_H

#include "finding/leaks.h"

/* Lists in @p leaks every block, large or small, that cannot be reached from @p roots. Returns
 * false without memory. Sections must be paused. It calls no malloc. */
bool audit_find_unreachable(haft_leaks *leaks, const haft_range *roots, size_t root_count);

#endif
