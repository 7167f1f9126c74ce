/* The one hash table for what is stored once and kept for the life of the process: names, modules,
 * return points, sites and totals. uthash would not do: this is used from inside malloc, a search
 * takes no lock, and an entry costs only its own size and about 8 bytes.
 *
 * A table's entries have one size, never move, and are numbered from 1 without gaps. Each begins
 * with its key, which must have no padding. Callers pass both sizes as constants, so that a search
 * is compiled for them. */
#ifndef HAFT_FINDING_SITE_INTERN_H
#define HAFT_FINDING_SITE_INTERN_H

#include "base/common.h"

#define HAFT_ENTRY_LIMIT (UINT32_C(1) << 22)
#define HAFT_ENTRIES_IN_BLOCK 1024

/* Open addressing. A slot is 0, or an entry's number with some bits of its hash above it. */
typedef struct haft_intern_index {
    size_t mask;
    _Atomic uint32_t slots[];
} haft_intern_index;

/* In static storage that starts as zeros. The gdb script reads `blocks` too. */
typedef struct haft_intern_table {
    _Atomic(haft_intern_index *) index;
    _Atomic uint32_t count;
    char *blocks[HAFT_ENTRY_LIMIT / HAFT_ENTRIES_IN_BLOCK];
} haft_intern_table;

HAFT_INLINE void *haft_numbered(const haft_intern_table *table, uint32_t number, size_t size)
{
    return table->blocks[number / HAFT_ENTRIES_IN_BLOCK] + number % HAFT_ENTRIES_IN_BLOCK * size;
}

/* A table can also serve as a sparse array, without keys. The first function gives the entry of any
 * @p number, which starts as zeros, or NULL past the limit or without memory. Its caller holds a
 * lock. The second needs none, and may give NULL for an entry that was never made. */
void *haft_entry_make(haft_intern_table *table, uint32_t number, size_t size);

HAFT_INLINE void *haft_entry_if_made(const haft_intern_table *table, uint32_t number, size_t size)
{
    return __atomic_load_n(&table->blocks[number / HAFT_ENTRIES_IN_BLOCK], __ATOMIC_ACQUIRE)
               ? haft_numbered(table, number, size)
               : NULL;
}

/* Only the high bits are well mixed. The top 24 choose a slot, and the next 10 are kept in it. */
HAFT_INLINE uint64_t haft_entry_hash(const void *key, size_t key_size)
{
    uint64_t hash = 0;
#pragma GCC unroll 4
    for (size_t at = 0; at < key_size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key + at, haft_min(key_size - at, sizeof word));
        hash = haft_hash_word(hash, word);
    }
    return hash;
}

HAFT_INLINE uint32_t haft_entry_slot(uint64_t hash, uint32_t number)
{
    return (uint32_t)(hash >> 30) * HAFT_ENTRY_LIMIT + number;
}

/* The number of the entry that begins with @p key, or 0. It may miss an entry while another thread
 * enlarges the index; the functions that add then look again, under the lock. */
HAFT_INLINE uint32_t haft_entry_find(const haft_intern_table *table, const void *key,
                                     size_t key_size, size_t size)
{
    const uint64_t hash = haft_entry_hash(key, key_size);
    const haft_intern_index *const index = atomic_load(&table->index);
    for (uint64_t at = hash >> 40; index; at++) {
        const uint32_t slot = atomic_load(&index->slots[at & index->mask]);
        if (!slot)
            break;
        const uint32_t number = slot % HAFT_ENTRY_LIMIT;
        if (slot == haft_entry_slot(hash, number) &&
            memcmp(haft_numbered(table, number, size), key, key_size) == 0)
            return number;
    }
    return 0;
}

/* The same, but stores a copy of @p entry if its key is new. Keeps errno. Returns 0 past the limit,
 * without memory, and where adding would deadlock: in a signal handler that interrupted another
 * addition, or during fork. */
uint32_t haft_entry_add(haft_intern_table *table, const void *entry, size_t key_size, size_t size);

/* As haft_entry_add, for a @p value that is all key and is most likely there already. */
HAFT_INLINE uint32_t haft_number_of(haft_intern_table *table, const void *value, size_t size)
{
    return haft_entry_find(table, value, size, size) ?: haft_entry_add(table, value, size, size);
}

/* The entry that haft_entry_find or haft_entry_add would give the number of, or NULL. */
HAFT_INLINE void *haft_entry_lookup(const haft_intern_table *table, const void *key,
                                    size_t key_size, size_t size)
{
    const uint32_t number = haft_entry_find(table, key, key_size, size);
    return number ? haft_numbered(table, number, size) : NULL;
}

void *haft_entry_of(haft_intern_table *table, const void *entry, size_t key_size, size_t size);

/* A record of varying size lies elsewhere, and its entry is a link with its hash for a key. If two
 * records have one hash, the later takes the next free value. */
typedef struct haft_intern_link {
    uint64_t hash;
    const void *record;
} haft_intern_link;

typedef bool haft_intern_matcher(const void *record, const void *key);

/* The record that matches @p key, or NULL. */
HAFT_INLINE const void *haft_intern_find(const haft_intern_table *table, uint64_t hash,
                                         haft_intern_matcher *matches, const void *key)
{
    const haft_intern_link *link;
    while ((link = haft_entry_lookup(table, &hash, sizeof hash, sizeof *link)) &&
           !matches(link->record, key))
        hash++;
    return link ? link->record : NULL;
}

/* The same, but if there is none, @p record becomes it. NULL wherever haft_entry_add would fail. */
const void *haft_intern(haft_intern_table *table, uint64_t hash, haft_intern_matcher *matches,
                        const void *key, const void *record);

/* Longer text keeps its first HAFT_NAME_LIMIT bytes. */
#define HAFT_NAME_LIMIT 4095

/* The stored copy of the name of a file, function, table or class, so that equal names are equal
 * pointers. NULL counts as "". Returns NULL when memory runs out. */
const char *haft_name_keep(const char *text);

#endif
