/* Categories and their members. All under the interface's lock. */
#ifndef HAFT_MPIT_CATEGORY_H
#define HAFT_MPIT_CATEGORY_H

#include "mpit/catalog.h"

typedef struct haft_member_list {
    int *indices; /* ascending */
    int count;
    int capacity;
} haft_member_list;

typedef struct haft_category {
    haft_mpit_entry entry;
    haft_member_list members[HAFT_MPIT_CATEGORY + 1]; /* by kind */
    uint64_t last_search;                             /* these two: for the search for a cycle */
    struct haft_category *next_to_search;
} haft_category;

/* Puts an entry in the category of this name, which is created if it is new. */
haft_status haft_category_join(const char *name, haft_mpit_kind kind, int index);

int haft_category_changes(void);

/* Frees the member lists, before the catalog is cleared. */
void haft_category_release_all(void);

#endif
