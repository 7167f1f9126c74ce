/* Counts of objects by table name, destroyed tables included, for the tool interface. */
#ifndef HAFT_HANDLEMEM_CENSUS_H
#define HAFT_HANDLEMEM_CENSUS_H

#include <haft/handlemem.h>

/* Tables of further names work as usual, and are not counted. */
#define HAFT_CENSUS_LIMIT 4096

typedef struct haft_census {
    uint64_t live;
    uint64_t peak; /* the highest of any one table */
    uint64_t total;
} haft_census;

/* Once a table works, and before it stops working; with the list of tables locked. */
void haft_census_enter(const haft_table *table);
void haft_census_leave(haft_table *table);

/* Names are numbered from 0 as they first appear, and stay. NULL past the last. Lock-free. */
const char *haft_census_name(size_t number);

haft_census haft_census_count(size_t number);

#endif
