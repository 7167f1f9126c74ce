/* An index of address ranges that do not overlap, such as mappings. Each call takes logarithmic
 * time. The user serialises the calls. */
#ifndef HAFT_TRMEM_REGIONS_H
#define HAFT_TRMEM_REGIONS_H

#include "trmem/block.h"

typedef struct haft_region {
    uintptr_t start, end;
    uint64_t number;
    uint64_t touched; /* its bytes that are known to be in use; the parts of a split share them */
    haft_site_id site;
    haft_mem_class mem_class;
    /* The rest are for audit/memory/space.h. */
    const char *kind;
    uint64_t lent; /* the touched bytes that count as blocks of a pool inside it; shared too */
    uint16_t account, flags;
} haft_region;

/* Start with all zeros but for `account`. */
typedef struct haft_regions {
    /* Optional. Is told of each region that comes (@p sign is 1) or goes (-1), also of parts. */
    void (*account)(struct haft_regions *regions, const haft_region *region, int64_t sign);
    struct haft_region_node *root, *spare;
} haft_regions;

/* Makes room for a new region, and for the second half of one that it splits. */
bool haft_regions_make_room(haft_regions *regions);

/* Both of these need that room. The first replaces whatever was listed in its range. */
void haft_regions_insert(haft_regions *regions, haft_region added);
void haft_regions_forget(haft_regions *regions, uintptr_t start, uintptr_t end);

/* The region that holds @p address, or else the next one above it; NULL if there is none. */
haft_region *haft_regions_from(const haft_regions *regions, uintptr_t address);

/* Loops over the regions that share a byte with a range, by rising address. */
#define HAFT_EACH_REGION(each, regions, low, high)                                                 \
    for (haft_region * (each) = haft_regions_from(regions, low); (each) && (each)->start < (high); \
         (each) = haft_regions_from(regions, (each)->end))

#endif
