/* Python keeps some dead tuples, lists and dicts on free lists, and reuses them without telling its
 * allocator. A sample among those would stay on the line of the temporary that it first was, and
 * that line would seem to grow in step with the one that keeps it now. So when samples are freed,
 * as happens once a free list is full, the recent ones that look dead are dropped too. */
#ifndef HAFT_AUDIT_POOLS_PYTHON_FREE_LISTS_H
#define HAFT_AUDIT_POOLS_PYTHON_FREE_LISTS_H

#include "audit/hook/hook.h"

/* @p symbol is any that the interpreter defines. */
void audit_free_lists_start(const audit_definition *symbol);

/* @p block has been sampled, and may be read until the next call is made for it. */
void audit_free_lists_sampled(const void *block, size_t size);

/* @p block, which may be a sample, is about to be freed or moved. */
void audit_free_lists_freeing(const void *block);

#endif
