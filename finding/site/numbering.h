/* Gives each distinct value of one small size a number, from 1 without gaps, and keeps the value
 * for the life of the process. It does for millions of values what intern.h does for thousands: a
 * value costs its own size and about 7 bytes, where a record there costs 30 more. Finding a number
 * or a value takes no lock. */
#ifndef HAFT_FINDING_SITE_NUMBERING_H
#define HAFT_FINDING_SITE_NUMBERING_H

#include "base/common.h"

#define HAFT_NUMBER_LIMIT (UINT32_C(1) << 22)
#define HAFT_NUMBERS_IN_BLOCK 1024

/* Open addressing. A slot is 0, or a number with some bits of its value's hash above it. */
typedef struct haft_number_index {
    size_t mask;
    _Atomic uint32_t slots[];
} haft_number_index;

/* One table, in static storage that starts as zeros. The gdb script reads `blocks` too. */
typedef struct haft_numbering {
    _Atomic(haft_number_index *) index;
    uint32_t count;
    char *blocks[HAFT_NUMBER_LIMIT / HAFT_NUMBERS_IN_BLOCK];
} haft_numbering;

/* In these functions, @p size is that of all the table's values. They have no padding. */
HAFT_INLINE void *haft_numbered(const haft_numbering *table, uint32_t number, size_t size)
{
    return table->blocks[number / HAFT_NUMBERS_IN_BLOCK] + number % HAFT_NUMBERS_IN_BLOCK * size;
}

HAFT_INLINE uint32_t haft_number_slot(uint64_t hash, uint32_t number)
{
    return (uint32_t)(hash >> 32) / HAFT_NUMBER_LIMIT * HAFT_NUMBER_LIMIT + number;
}

/* 0 if @p value has no number yet. */
HAFT_INLINE uint32_t haft_number_find(const haft_numbering *table, const void *value, size_t size)
{
    const uint64_t hash = haft_hash_bytes(0, value, size);
    const haft_number_index *const index = atomic_load(&table->index);
    for (uint64_t at = hash; index; at++) {
        const uint32_t slot = atomic_load(&index->slots[at & index->mask]);
        if (!slot)
            break;
        const uint32_t number = slot % HAFT_NUMBER_LIMIT;
        if (slot == haft_number_slot(hash, number) &&
            memcmp(haft_numbered(table, number, size), value, size) == 0)
            return number;
    }
    return 0;
}

uint32_t haft_number_add(haft_numbering *table, const void *value, size_t size);

/* The number of @p value. It is 0 past the limit, and wherever haft_intern would fail. */
HAFT_INLINE uint32_t haft_number_of(haft_numbering *table, const void *value, size_t size)
{
    return haft_number_find(table, value, size) ?: haft_number_add(table, value, size);
}

#endif
