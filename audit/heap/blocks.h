/* Every case of malloc, free and realloc that exports.c has no fast path for. */
#ifndef HAFT_AUDIT_HEAP_BLOCKS_H
#define HAFT_AUDIT_HEAP_BLOCKS_H

#include "audit/heap/state.h"
#include "audit/python.h"
#include "trmem/slab.h"

/* @p alignment is a power of two. A zeroed block has the least one. */
void *audit_allocate(size_t size, size_t alignment, bool zeroed, haft_caller caller);
void audit_free(void *block, haft_caller caller);
void *audit_resize(void *pointer, size_t size, haft_caller caller);
size_t audit_usable_size(void *pointer);

/* Frees a traced block, in a thread that has entered. */
void audit_free_traced(void *pointer, haft_site_id site);

/* The site of an allocation or a mapping, and whose it is, in a thread that has entered. */
haft_block audit_block_from(haft_caller caller, size_t size);

/* Visits the blocks that the C library took from the program's allocator for haft. */
void audit_untraced_each(void (*visit)(void *block, void *argument), void *argument);

/* Whether every block of the program is traced, or among those. */
bool audit_all_blocks_known(void);

/* The stack of @p caller, with the Python lines that led to it. */
HAFT_INLINE haft_site_id audit_allocation_site(haft_caller caller)
{
    return haft_unlikely(audit_python_is_present())
               ? audit_python_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth)
               : haft_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth);
}

/* False only for a pointer that is surely the program's allocator's, which sampling must know in a
 * few instructions. A large traced block has a guard where that allocator has a size, or another
 * block; the start of a page has nothing before it that is safe to read. */
HAFT_INLINE bool audit_may_be_traced(const void *block)
{
    return haft_unlikely(haft_slab_of(block)) || haft_unlikely((uintptr_t)block % 4096 == 0) ||
           haft_unlikely(((const uint64_t *)block)[-1] == HAFT_POISON_WORD);
}

#endif
