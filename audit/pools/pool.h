/* What the adapters of all pools share: labels, sampling, and finding the memory that a pool's
 * block lies in, whose line then counts for that much less. All of these keep errno. */
#ifndef HAFT_AUDIT_POOLS_POOL_H
#define HAFT_AUDIT_POOLS_POOL_H

#include "audit/memory/space.h"

/* @p site with a label, which may be NULL. The thread has entered. */
haft_site_id audit_labelled(haft_site_id site, const char *label);

/* Counts a block of the line that called at @p caller, as @p weight bytes. Its bytes are taken off
 * the site @p lender, or with HAFT_SITE_UNKNOWN off the memory that it lies in. */
void audit_pool_note(const void *start, size_t size, size_t weight, const char *label,
                     haft_site_id lender, haft_caller caller);

/* Forget the block at @p start, and all blocks in a range. */
void audit_pool_forget(const void *start);
void audit_pool_forget_range(const void *start, size_t size);

/* Most of a pool's blocks are not sampled, and their frees must cost next to nothing. So the starts
 * of those that are listed are counted by the low bits of their address. */
#define AUDIT_POOL_FILTER_SIZE ((size_t)1 << 20)
extern HAFT_HIDDEN _Atomic uint8_t audit_pool_filter[AUDIT_POOL_FILTER_SIZE];

HAFT_INLINE _Atomic uint8_t *audit_pool_filter_at(const void *start)
{
    return &audit_pool_filter[(uintptr_t)start / 16 % AUDIT_POOL_FILTER_SIZE];
}

HAFT_INLINE bool audit_pool_may_know(const void *start)
{
    return haft_unlikely(haft_peek(audit_pool_filter_at(start)) != 0);
}

/* The bytes from one sample to the next, as audit/memory/sampling.h lays them out. */
int64_t audit_pool_sample_gap(void);

#endif
