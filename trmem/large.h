/* Traced blocks that do not come from slabs: large or specially aligned ones, those on guard pages,
 * those of a sampled heap, and all of them under Valgrind or a sanitizer, which must see each as a
 * block of its own. Each lies in a longer allocation from the backend, and has a record elsewhere.
 *
 *   | padding for alignment | guard | block | guard | rest of the padding |
 */
#ifndef HAFT_TRMEM_LARGE_H
#define HAFT_TRMEM_LARGE_H

#include "trmem/work_arrays.h"

/* NULL without memory. Fills in the guards of @p wanted, and clears its `edge` if it gets no guard
 * pages. */
char *haft_large_allocate(haft_work_arrays *own, haft_block *wanted, size_t alignment, bool zeroed);

/* Both describe the block unless the result is HAFT_BLOCK_FOREIGN. The second frees a live one. */
haft_block_state haft_large_identify(const void *pointer, haft_block *block);
haft_block_state haft_large_free(haft_work_arrays *own, void *pointer, haft_site_id site,
                                 haft_block *block);

/* A traced realloc moves its block, so that a pointer kept across it shows up as a use after free.
 * These are the exceptions, which go to the backend's realloc: a large block that changes by less
 * than an eighth, since copying at each such step takes quadratic time, and one that is too large
 * for the quarantine, since a copy would double its memory and show nothing. */
bool haft_large_is_better_resized(const haft_block *old, size_t size);

/* NULL without memory; the block is then unchanged. */
char *haft_large_resize(void *pointer, const haft_block *wanted);

uint64_t haft_large_validate(haft_site_id found);
void haft_large_each(haft_live_block_visitor *visit, void *argument);

/* Visits the freed blocks with guard pages, which may still have their contents. */
void haft_large_each_closed(haft_live_block_visitor *visit, void *argument);

/* The bytes of all blocks, with their guards and records. */
uint64_t haft_large_footprint(void);

/* The program has made a range unreadable or unwritable. If it lies in a live block, haft will not
 * touch that block's bytes. */
void haft_large_keep_out(const void *start, size_t size);

#endif
