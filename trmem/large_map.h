/* The records of large blocks, found by any address within them, in a hash table of many shards. */
#ifndef HAFT_TRMEM_LARGE_MAP_H
#define HAFT_TRMEM_LARGE_MAP_H

#include "trmem/block.h"

typedef enum haft_large_state {
    HAFT_LARGE_LIVE,
    HAFT_LARGE_HELD, /* in quarantine */
    HAFT_LARGE_GONE, /* released; only its record waits, to explain a second free */
} haft_large_state;

typedef struct haft_large {
    struct haft_large *next_in_bucket, *next_in_queue;
    /* Inverted, or Valgrind and LeakSanitizer would find every leaked block reachable from here. */
    uintptr_t hidden_start;
    void *held; /* and this keeps a quarantined block, or a hidden wrapper, from looking leaked */
    size_t size;
    size_t allocated, lead; /* the backend's allocation, and how far into it the block starts */
    uint64_t number;
    uint64_t weight;      /* in its queue of the quarantine */
    uint64_t sum;         /* of a freed block's bytes, if `is_summed` */
    uint32_t front, back; /* the guards */
    uint32_t gap;         /* inaccessible bytes on each side, if it has guard pages */
    haft_site_id created, freed;
    uint16_t mem_class;
    _Atomic uint8_t state;                      /* a haft_large_state */
    uint8_t edge;                               /* a haft_edge: the one that touches a guard page */
    bool front_was_reported, back_was_reported; /* at the store, so that no check need do it */
    bool is_summed, is_watched_whole;
    bool is_work_array;                            /* freed, and only its start is poisoned */
    bool block_is_protected, guards_are_protected; /* by the program, so that an access may fault */
} haft_large;

/* Set before the first block, by a copy of haft that stands in for a program's malloc. */
extern HAFT_HIDDEN struct haft_large_host {
    bool stands_in;
    /* Only for a sampled heap, which must tell its few traced blocks from the rest: is told which
     * addresses are theirs. All blocks are then large ones, and haft never writes inside one. */
    void (*cover)(const void *start, size_t size, bool traced);
} haft_large_host;

static inline char *haft_large_start(const haft_large *record)
{
    return (char *)~record->hidden_start;
}

static inline size_t haft_large_extent(const haft_large *record)
{
    return record->front + record->size + record->back;
}

static inline haft_block haft_large_block(const haft_large *record)
{
    return (haft_block){haft_large_start(record),
                        record->size,
                        record->number,
                        record->created,
                        record->freed,
                        record->mem_class,
                        record->front,
                        record->back,
                        record->state == HAFT_LARGE_GONE,
                        record->edge};
}

static inline void haft_large_cover(const haft_large *record, bool traced)
{
    if (haft_large_host.cover)
        haft_large_host.cover(haft_large_start(record) - record->front, haft_large_extent(record),
                              traced);
}

/* All zeros but for its link; NULL without memory. */
haft_large *haft_large_record_new(void);
void haft_large_record_free(haft_large *record);

/* A record's address and sizes must not change while it is in the map, but for a @p size that the
 * first function allows. */
bool haft_large_map_allows(const haft_large *record, size_t size);
void haft_large_map_add(haft_large *record);
void haft_large_map_remove(const haft_large *record);

/* The record that starts at @p start, in any state, if it is a recent one of a program's heap; else
 * NULL. Takes no lock. */
haft_large *haft_large_map_latest(const void *start);

/* Makes a live record a held one, with the site @p freed. Of racing frees exactly one succeeds. */
static inline bool haft_large_claim(haft_large *record, haft_site_id freed)
{
    if (!atomic_compare_exchange_strong(&record->state, &(uint8_t){HAFT_LARGE_LIVE},
                                        HAFT_LARGE_HELD))
        return false;
    record->freed = freed;
    return true;
}

/* Finds the live record that starts at @p start, and claims it. */
haft_large *haft_large_map_claim(const void *start, haft_site_id freed);
void haft_large_map_set_gone(haft_large *record);

/* Copies the record whose block, guards or gaps hold @p address: a live one, or else the newest.
 * Returns the record itself, which only the block's owner may use; or NULL. */
haft_large *haft_large_map_find(const void *address, haft_large *copy);

/* The record after @p record, or with NULL the first. Sections must be paused. */
haft_large *haft_large_map_next(const haft_large *record);

#endif
