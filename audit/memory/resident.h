/* What the spaces contribute to the account of resident memory (finding/record/resident_format.h).
 * The calling thread has entered. */
#ifndef HAFT_AUDIT_MEMORY_RESIDENT_H
#define HAFT_AUDIT_MEMORY_RESIDENT_H

#include "finding/record/totals.h"
#include "trmem/regions.h"

/* Before @p bytes are given back, or with 0 before the heap falls by small blocks: records what
 * the resident memory is made of, if it is at a new peak. */
void audit_resident_before_fall(size_t bytes);

/* Whether the process has ever had this many bytes resident. */
bool audit_resident_has_held(int64_t bytes);

/* Lets haft run look at @p block from outside, while many of its bytes are @p untouched. Call it
 * after each change of the block's total, and with 0 when it goes. The caller serialises this. */
void audit_resident_watch(const haft_region *block, haft_total_key total, uint64_t untouched);

#endif
