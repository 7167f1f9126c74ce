/* The list of tables, the steps of auditing and ending them, and the counts of objects by table
 * name. */
#ifndef HAFT_HANDLEMEM_TABLES_H
#define HAFT_HANDLEMEM_TABLES_H

#include <haft/handlemem.h>

#include "base/lock.h"
#include "finding/leaks.h"

/* While this is held no table is created or destroyed. Findings wait until it is dropped. */
extern HAFT_HIDDEN haft_lock haft_tables_lock;

/* The tables that a teardown or an audit is about. */
typedef struct haft_table_choice {
    uint32_t lifetimes; /* a mask of haft_lifetime */
    bool at_exit;       /* the user's callbacks must not run */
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

/* Before the leak audit of tables that no other thread uses. Lets go of the costly slots and pages
 * that hold no live object, so that what they own is not taken for a leak. Takes back what the
 * caches hold, which reports any racing frees still unseen. Checks red zones and poison. */
void haft_tables_settle(const haft_table_choice *choice);

/* After the audit: destroys the tables. Their live objects are reported only to Valgrind. */
void haft_tables_release(const haft_table_choice *choice);

/* Adds a traced table's live objects to @p leaks. */
void haft_table_list_live(haft_table *table, haft_leaks *leaks);

/* With HAFT_FAIL_ON_LEAK, reports the live objects of an untraced table by their number. */
uint64_t haft_table_report_count(haft_table *table);

/* Reports that the table is full and, with tracing, which sites hold most of it. */
void haft_report_full(haft_table *table, haft_site_id site);

/* Counts of objects by table name, destroyed tables included, for the tool interface. Tables of
 * further names work as usual, and are not counted. */
#define HAFT_TOTALS_LIMIT 4096

typedef struct haft_totals {
    uint64_t live;
    uint64_t peak; /* the highest of any one table */
    uint64_t total;
} haft_totals;

/* Names are numbered from 0 as they first appear, and stay. NULL past the last. Lock-free. */
const char *haft_totals_name(size_t number);

haft_totals haft_totals_count(size_t number);

#endif
