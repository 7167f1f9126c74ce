/* What the folders above the heap need of it. */
#ifndef HAFT_TRMEM_HEAP_H
#define HAFT_TRMEM_HEAP_H

#include "finding/leaks.h"
#include "trmem/block.h"

/* Whether tracing is on. From the first call, that is fixed. */
bool haft_tracing(void);

/* haft_malloc and haft_free for a public function whose return address is @p caller. */
void *haft_heap_allocate(size_t size, haft_mem_class mem_class, const char *file, int line,
                         const char *function, const void *caller);
void haft_heap_release(void *block, const char *file, int line, const char *function,
                       const void *caller);
void *haft_untraced_malloc(size_t size);

/* Adds the live blocks and mappings of these lifetimes to @p leaks. Sections must be paused. */
void haft_heap_census(haft_leaks *leaks, uint32_t lifetimes);

/* The same for one block. */
void haft_heap_census_add(haft_leaks *leaks, const haft_block *block, uint32_t lifetimes);

/* The accounts of haft_mmap, for the heap's census and statistics. */
void haft_mappings_census(haft_leaks *leaks, uint32_t lifetimes);
uint64_t haft_mapped_bytes(haft_mem_class mem_class);

/* Checks all blocks, and gives what is in quarantine back to the backend. After a @p last call
 * nothing is held back again. */
void haft_heap_settle(bool last);

#endif
