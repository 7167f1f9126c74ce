/* A census of live blocks and objects, from which leak reports are made. The heap and the tables
 * add to one census, so that a block can be listed under the object that holds it. */
#ifndef HAFT_FINDING_LEAKS_H
#define HAFT_FINDING_LEAKS_H

#include "finding/site/site.h"

typedef struct haft_leak {
    const char *kind; /* a literal or a stored name */
    const void *address;
    uint64_t size;
    uint64_t number; /* of its allocation */
    haft_site_id site;
    uint32_t handle; /* 0 if it has none */
    uint32_t mem_class;
    bool readable; /* may be searched for pointers and handles */
} haft_leak;

/* Retains or releases of one leaked object at one site. */
typedef struct haft_leak_tally {
    size_t leak;
    const char *role;
    haft_site_id site;
    uint64_t count;
} haft_leak_tally;

/* Start with all zeros but for `since`. */
typedef struct haft_leaks {
    haft_mark since; /* older allocations are left out */
    haft_leak *items;
    size_t count, capacity;
    haft_leak_tally *tallies;
    size_t tally_count, tally_capacity;
    size_t *roots; /* for each item, the one that holds it, or itself; NULL until they are found */
    uint64_t unlisted_count, unlisted_bytes; /* items for which there was no memory */
} haft_leaks;

/* Returns whether it was listed. */
bool haft_leaks_add(haft_leaks *leaks, const haft_leak *leak);

/* For the item that was listed last. */
void haft_leaks_add_tally(haft_leaks *leaks, const char *role, haft_site_id site, uint64_t count);

/* Searches the items for pointers to each other and for each other's handles. None of them may be
 * given back to the system meanwhile. */
void haft_leaks_find_roots(haft_leaks *leaks);

/* Reports the items as findings of @p problem, one for each kind and site, largest first, and
 * returns their number. */
uint64_t haft_leaks_report(const haft_leaks *leaks, const char *problem, bool fatal);

/* Describes the sites with most items in up to @p limit clues, and returns how many. */
uint32_t haft_leaks_main_holders(const haft_leaks *leaks, haft_clue *clues, uint32_t limit);

void haft_leaks_clear(haft_leaks *leaks);

#endif
