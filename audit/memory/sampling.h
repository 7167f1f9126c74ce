/* Which blocks --heap=sample traces, and what each stands for.
 *
 * Points are laid along the bytes that a thread allocates, at random distances of one half to one
 * and a half intervals, and a block is taken if a point falls in it. A block below half an interval
 * holds at most one point, so it is taken with probability size / interval, and counting it as one
 * interval leaves sums unbiased. Larger blocks are always taken, and count as themselves. */
#ifndef HAFT_AUDIT_MEMORY_SAMPLING_H
#define HAFT_AUDIT_MEMORY_SAMPLING_H

#include "base/common.h"
#include "finding/record/totals_format.h"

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

/* Each free must tell in a few instructions whether its block is traced, and by nothing that the
 * program can overwrite. So a map has a bit for each 16 bytes of a traced block and its guards. It
 * has a table for each 4 GiB of addresses, and in that a bitmap for each region of 1 MiB. */
enum {
    AUDIT_MAP_GRAIN = 16,
    AUDIT_MAP_REGION_SHIFT = 20,
    AUDIT_MAP_TABLE_SHIFT = 32,
    AUDIT_MAP_WORDS = (1 << AUDIT_MAP_REGION_SHIFT) / AUDIT_MAP_GRAIN / 64,
    AUDIT_MAP_REGIONS = 1 << (AUDIT_MAP_TABLE_SHIFT - AUDIT_MAP_REGION_SHIFT),
    AUDIT_MAP_TABLES = 1 << 16, /* Linux maps nothing above 2^48 unless asked to */
};

typedef _Atomic uint64_t audit_sample_bits;
extern HAFT_HIDDEN _Atomic(_Atomic(audit_sample_bits *) *) audit_sample_map[AUDIT_MAP_TABLES];

void audit_sample_cover(const void *start, size_t size, bool traced);

/* The word of the map that has the bit of @p pointer; NULL if its region has none yet. */
HAFT_INLINE audit_sample_bits *audit_sample_word(const void *pointer)
{
    const uintptr_t at = (uintptr_t)pointer;
    _Atomic(audit_sample_bits *) *const table =
        haft_peek(&audit_sample_map[(at >> AUDIT_MAP_TABLE_SHIFT) % AUDIT_MAP_TABLES]);
    audit_sample_bits *const words =
        table ? haft_peek(&table[(at >> AUDIT_MAP_REGION_SHIFT) % AUDIT_MAP_REGIONS]) : NULL;
    return words ? &words[at / AUDIT_MAP_GRAIN / 64 % AUDIT_MAP_WORDS] : NULL;
}

/* Relaxed: whatever passed the pointer to this thread has ordered its bit too. */
HAFT_INLINE bool audit_sample_covers(const void *pointer)
{
    const audit_sample_bits *const word = audit_sample_word(pointer);
    return word && haft_unlikely(haft_peek(word) >> (uintptr_t)pointer / AUDIT_MAP_GRAIN % 64 & 1);
}

/* audit_sample_cover for one grain, in a map where nothing longer is covered. */
static inline void audit_sample_mark(const void *pointer, bool traced)
{
    audit_sample_bits *const word = audit_sample_word(pointer);
    const uint64_t bit = UINT64_C(1) << (uintptr_t)pointer / AUDIT_MAP_GRAIN % 64;
    if (!word)
        audit_sample_cover(pointer, 1, traced);
    else if (traced)
        atomic_fetch_or(word, bit);
    else
        atomic_fetch_and(word, ~bit);
}

#endif
