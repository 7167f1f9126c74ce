/* Which blocks --heap=sample traces, and what each stands for.
 *
 * Points are laid along the bytes that a thread allocates, at random distances of one half to one
 * and a half intervals, and a block is taken if a point falls in it. A block below half an interval
 * holds at most one point, so it is taken with probability size / interval, and counting it as one
 * interval leaves sums unbiased. Larger blocks are always taken, and count as themselves. */
#ifndef HAFT_AUDIT_HEAP_SAMPLING_H
#define HAFT_AUDIT_HEAP_SAMPLING_H

#include "finding/record/totals_format.h"

#include <stdbool.h>
#include <stddef.h>

/* A line that holds 100 MB has 1,000 samples, which puts its error at 3% or less. */
#define AUDIT_SAMPLE_INTERVAL ((size_t)96 << 10)
#define AUDIT_ALWAYS_SAMPLED (AUDIT_SAMPLE_INTERVAL / 2)

/* Whether to trace a new block. In exact mode these three always say yes. */
bool audit_sample_new(size_t size);

/* Whether to trace a block after realloc. It stays traced or untraced as far as the sizes allow, so
 * that one that grows in small steps is not copied from one heap to the other at each. */
bool audit_sample_grown(size_t untraced_size, size_t size);
bool audit_sample_again(size_t traced_size, size_t size);

/* What a traced block counts for. */
haft_amount audit_sample_weight(size_t size);

#endif
