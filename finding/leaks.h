/* A census of what is live, from which leak reports are made. The heap, the tables and the auditor
 * all add to one, so that a block can be listed under the object that holds it. In order:
 *
 *     add items  ->  remove some  ->  find_roots  ->  report, or main_holders  ->  clear
 *                    (optional)      (optional)
 */
#ifndef HAFT_FINDING_LEAKS_H
#define HAFT_FINDING_LEAKS_H

#include "base/pages.h"
#include "finding/site/site.h"

/* One block or object. Kept small, since there may be ten million. */
typedef struct haft_leak {
    const char *kind; /* a literal or a stored name */
    const void *address;
    uint64_t number; /* of its allocation */
    uint64_t size : 52;
    uint64_t mem_class : 11;
    uint64_t readable : 1; /* may be searched for pointers and handles */
    haft_site_id site;
    uint32_t handle; /* 0 if it has none */
} haft_leak;

/* Start with all zeros but for the first two. */
typedef struct haft_leaks {
    haft_mark since;         /* older allocations are left out */
    const haft_scope *scope; /* whose the findings are */
    haft_leak *items;
    size_t count, capacity;
    uint32_t *roots; /* for each item, the one that holds it, or itself; NULL until found */
    struct haft_leak_tally *tallies;
    size_t tally_count, tally_capacity;
    struct haft_leak_row *rows;              /* sums by kind and site */
    uint64_t unlisted_count, unlisted_bytes; /* items for which there was no memory */
} haft_leaks;

/* Returns whether it was listed. */
bool haft_leaks_add(haft_leaks *leaks, const haft_leak *leak);

/* Retains or releases, at one site, of the item that was listed last. */
void haft_leaks_add_tally(haft_leaks *leaks, const char *role, haft_site_id site, uint64_t count);

/* Adds @p count things that have no address, such as MPI's objects. @p call, which may be NULL,
 * names the function that made them. */
void haft_leaks_add_count(haft_leaks *leaks, const char *kind, haft_site_id site, const char *call,
                          uint64_t count, uint64_t bytes);

typedef bool haft_leak_test(const haft_leak *item, void *argument);

typedef struct haft_range {
    const void *start;
    size_t size;
} haft_range;

/* drop_reachable, keep_held and find_roots search memory for pointers into items, and for their
 * handles. No item may be given back to the system meanwhile. They call no malloc and take no lock.
 */

/* With a marker, a pointer this far before a block keeps it too: an array may count from 1. */
#define HAFT_ELEMENT_BEFORE 8U

/* Blocks that are not in the census, but through which its items can be reached. */
typedef struct haft_marker {
    /* Visits the memory that they lie in. */
    void (*each_range)(haft_pages_visitor *visit, void *argument);
    /* Takes a pointer plus HAFT_ELEMENT_BEFORE. Returns whether that lies in such memory. */
    bool (*mark)(uintptr_t address);
    bool (*take_marked)(haft_range *block); /* each marked one once; false if none is left */
} haft_marker;

/* Removes every item that can be reached from the readable @p ranges. Pages that were never touched
 * are not read. Returns false, and removes nothing, if memory ran out, now or while items were
 * added. @p marker may be NULL. */
bool haft_leaks_drop_reachable(haft_leaks *leaks, const haft_range *ranges, size_t range_count,
                               const haft_marker *marker);

/* Keeps the items for which @p holds returns true, and what they lead to. Fails as the above. */
bool haft_leaks_keep_held(haft_leaks *leaks, haft_leak_test *holds, void *argument);

/* Removes the items for which @p keep returns false. Call it before find_roots. */
void haft_leaks_filter(haft_leaks *leaks, haft_leak_test *keep, void *argument);

/* Finds which items are held by others. Without memory for that, none is. */
void haft_leaks_find_roots(haft_leaks *leaks);

/* What that puts in `roots`: pages with room for `capacity` items, or NULL without memory. */
uint32_t *haft_leaks_roots(const haft_leaks *leaks);

/* A census is grouped once, by one of the next three: a group for each kind and site, largest
 * first, with all that it holds as further clues. */

typedef void haft_group_visitor(const haft_finding *group, void *argument);

/* Passes each group to @p visit as a finding of @p problem. */
void haft_leaks_each_group(haft_leaks *leaks, const char *problem, haft_group_visitor *visit,
                           void *argument);

/* Reports the groups as findings of @p problem, and returns how many things they count. */
uint64_t haft_leaks_report(haft_leaks *leaks, const char *problem, bool fatal);

/* Describes the largest groups in up to @p limit clues, and returns how many. */
uint32_t haft_leaks_main_holders(haft_leaks *leaks, haft_clue *clues, uint32_t limit);

void haft_leaks_clear(haft_leaks *leaks);

#endif
