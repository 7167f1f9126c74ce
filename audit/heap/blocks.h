/* Every case of malloc, free and realloc that exports.c has no fast path for. */
#ifndef HAFT_AUDIT_HEAP_BLOCKS_H
#define HAFT_AUDIT_HEAP_BLOCKS_H

#include "base/pages.h"
#include "finding/site/site.h"

/* @p alignment is a power of two. A zeroed block has the least one. */
void *audit_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller);
void audit_free(void *block, haft_caller caller);
void *audit_resize(void *pointer, size_t size, haft_caller caller);
size_t audit_usable_size(void *pointer);

/* Whether @p pointer leads to or into a traced block, live or freed. */
bool audit_is_traced(void *pointer);

/* A block of the program's allocator with the contents of a traced one; or NULL. */
void *audit_copy_untraced(void *pointer);

/* Visits the blocks that the C library took from the program's allocator for haft. */
void audit_untraced_each(haft_pages_visitor *visit, void *argument);

/* Whether every block of the program is traced, or among those. */
bool audit_all_blocks_known(void);

#endif
