/* Ranges of addresses that do not overlap, as a sorted array: the system calls that make them dwarf
 * its cost. The user serialises the calls. */
#ifndef HAFT_TRMEM_REGIONS_H
#define HAFT_TRMEM_REGIONS_H

#include "trmem/block.h"

typedef struct haft_region {
    uintptr_t start, end;
    uint64_t number;
    uint64_t touched; /* its bytes that are known to be in use; the parts of a split share them */
    haft_site_id site;
    haft_mem_class mem_class;
} haft_region;

/* Start with all zeros but for `account`. */
typedef struct haft_regions {
    /* Is told of each region that comes (@p sign is 1) or goes (-1), and so of parts too. */
    void (*account)(const haft_region *region, int64_t sign);
    haft_region *items; /* highest first, the order in which Linux hands addresses out */
    size_t count, capacity;
} haft_regions;

/* Makes room for a new region, and for the second half of one that it splits. */
bool haft_regions_make_room(haft_regions *regions);

/* Both of these need that room. The second may split a region in two. */
void haft_regions_insert(haft_regions *regions, haft_region added);
void haft_regions_forget(haft_regions *regions, uintptr_t start, uintptr_t end);

/* The index of the first region that starts below @p address, or their count. */
size_t haft_regions_first_below(const haft_regions *regions, uintptr_t address);

#endif
