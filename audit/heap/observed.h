/* The heap under haft record. Every block is the program's allocator's, as it made it. haft only
 * remembers which of them it has sampled. All of these keep the errno of the allocator. */
#ifndef HAFT_AUDIT_HEAP_OBSERVED_H
#define HAFT_AUDIT_HEAP_OBSERVED_H

#include "trmem/block.h"

/* As their namesakes in blocks.h. */
void *audit_observed_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller);
void *audit_observed_resize(void *pointer, size_t size, haft_caller caller);

/* malloc jumps here, so that the caller is the program. */
void *audit_observed_malloc(size_t size);

/* Call it before a block is given back, sampled or not. */
void audit_observed_forget(void *pointer);
void audit_observed_free(void *pointer); /* forgets it, and gives it to the allocator */

/* The live, sampled block that @p inner points into. */
bool audit_observed_find(const void *inner, haft_block *block);

#endif
