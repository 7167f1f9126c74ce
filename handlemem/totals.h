/* Counts of objects by table name, destroyed tables included, for the tool interface. */
#ifndef HAFT_HANDLEMEM_TOTALS_H
#define HAFT_HANDLEMEM_TOTALS_H

#include <haft/handlemem.h>

/* Tables of further names work as usual, and are not counted. */
#define HAFT_TOTALS_LIMIT 4096

typedef struct haft_totals {
    uint64_t live;
    uint64_t peak; /* the highest of any one table */
    uint64_t total;
} haft_totals;

/* Once a table works, and before it stops working; with the list of tables locked. */
void haft_totals_enter(const haft_table *table);
void haft_totals_leave(haft_table *table);

/* Names are numbered from 0 as they first appear, and stay. NULL past the last. Lock-free. */
const char *haft_totals_name(size_t number);

haft_totals haft_totals_count(size_t number);

#endif
