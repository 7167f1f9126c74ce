/* Puts the heap's blocks into the totals, and takes them out. The thread has entered. */
#ifndef HAFT_AUDIT_HEAP_COUNTING_H
#define HAFT_AUDIT_HEAP_COUNTING_H

#include "trmem/block.h"

/* @p touched of its bytes are known to be in use. */
void audit_count_in(const haft_block *block, size_t touched);

/* Comes before the block is given back. Returns its bytes that were in use. */
size_t audit_count_out(const haft_block *block);

#endif
