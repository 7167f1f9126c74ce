/* The list of tables, and the counts of objects by table name. */
#ifndef HAFT_HANDLEMEM_TABLES_H
#define HAFT_HANDLEMEM_TABLES_H

#include <haft/handlemem.h>

/* While this is held no table is created or destroyed. Findings wait until it is dropped. */
void haft_tables_lock(void);
void haft_tables_unlock(void);

/* The tables that a teardown or an audit is about. */
typedef struct haft_table_choice {
    uint32_t lifetimes; /* a mask of haft_lifetime */
    bool of_any_owner;  /* or else: */
    const haft_table *table;
    const haft_scope *scope; /* without a table, all of this scope; NULL for those of none */
} haft_table_choice;

/* Whether @p table is chosen, but for its lifetime. */
bool haft_table_is_owned(const haft_table *table, const haft_table_choice *choice);

/* haft_table_next among the chosen. The first is for a caller that holds the lock; the second takes
 * it, since the walk passes tables that other threads may destroy. */
haft_table *haft_tables_next(const haft_table *table, const haft_table_choice *choice);
haft_table *haft_tables_next_locking(const haft_table *table, const haft_table_choice *choice);

/* Lists a new place for tables under its `id`, with the lock held. */
void haft_tables_add(haft_table *table);

/* Counts of objects by table name, destroyed tables included, for the tool interface. Tables of
 * further names work as usual, and are not counted. */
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
