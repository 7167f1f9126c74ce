/* The records of large blocks, found by address in a hash table of many shards. */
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

typedef void haft_large_visitor(haft_large *record, void *argument);

void haft_large_map_add(haft_large *record);
void haft_large_map_remove(const haft_large *record);

/* Visits, under their shard's lock, the newest record that starts at @p start if there is one; or
 * all records. */
void haft_large_map_visit(const void *start, haft_large_visitor *visit, void *argument);
void haft_large_map_each(haft_large_visitor *visit, void *argument);

#endif
