/* Work arrays that are too large for a slab; see work_array_sites.h. A long quarantine would keep
 * them out of the processor's cache. So they wait only until their thread has freed another, and
 * are then used again as they are, with their guards and record. */
#ifndef HAFT_TRMEM_WORK_ARRAYS_H
#define HAFT_TRMEM_WORK_ARRAYS_H

#include "trmem/large_map.h"
#include "trmem/work_array_sites.h"

#define HAFT_WORK_ARRAYS_HELD 8

/* Those that one thread holds, the oldest first. Used in its sections. */
typedef struct haft_work_arrays {
    haft_large *held[HAFT_WORK_ARRAYS_HELD];
    uint32_t count;
    uint64_t weight;
} haft_work_arrays;

/* Whether the thread's share of memory has room for one more, besides @p own or by itself. */
bool haft_work_array_fits(const haft_work_arrays *own, const haft_large *record);

void haft_work_array_hold(haft_work_arrays *own, haft_large *record);
haft_large *haft_work_array_take(haft_work_arrays *own, uint32_t index);

/* Whether a held one still has its poison and guards. */
bool haft_work_array_is_untouched(const haft_large *record);

/* The place in @p own of one that can become a block of @p size; or -1. */
int haft_work_array_find(const haft_work_arrays *own, size_t size, size_t alignment);

/* Makes a held one, which has been taken, a live block with the least alignment or more. */
char *haft_work_array_revive(haft_large *record, const haft_block *wanted);

/* The whole of a valid free, for a recent block of which nothing is to be reported. Returns false,
 * and changes nothing, for any other. @p record is from haft_large_map_latest. */
bool haft_work_array_try_free(haft_work_arrays *own, haft_large *record, haft_site_id freed);

#endif
