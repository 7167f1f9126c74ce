/* The records of large blocks, found by any address within them, in a hash table of many shards. */
#ifndef HAFT_TRMEM_LARGE_MAP_H
#define HAFT_TRMEM_LARGE_MAP_H

#include "trmem/block.h"

typedef enum haft_large_state {
    HAFT_LARGE_LIVE,
    HAFT_LARGE_HELD, /* in quarantine */
    HAFT_LARGE_GONE, /* too large to hold; only its record waits, to explain a second free */
} haft_large_state;

typedef struct haft_large {
    struct haft_large *next_in_bucket, *next_in_quarantine;
    /* Inverted, or Valgrind and LeakSanitizer would find every leaked block reachable from here. */
    uintptr_t hidden_start;
    void *held; /* and this keeps a quarantined block, or a hidden wrapper, from looking leaked */
    size_t size, front, back;
    uint64_t number;
    haft_site_id created, freed;
    haft_mem_class mem_class;
    haft_large_state state;
    bool on_guard_pages;
} haft_large;

static inline char *haft_large_start(const haft_large *record)
{
    return (char *)~record->hidden_start;
}

static inline size_t haft_large_extent(const haft_large *record)
{
    return record->front + record->size + record->back;
}

/* A record's address and sizes must not change while it is in the map. */
void haft_large_map_add(haft_large *record);
void haft_large_map_remove(const haft_large *record);

/* Finds the live record that starts at @p start, and under its shard's lock gives it the site
 * @p freed and the state that @p next_state returns. So of racing frees exactly one gets it. */
haft_large *haft_large_map_claim(const void *start, haft_site_id freed,
                                 haft_large_state (*next_state)(const haft_large *record));

/* Copies the record whose block or guards hold @p address: a live one, or else the newest. */
bool haft_large_map_find(const void *address, haft_large *copy);

/* Visits all records, each under its shard's lock. */
void haft_large_map_each(void (*visit)(haft_large *record, void *argument), void *argument);

#endif
