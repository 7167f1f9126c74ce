/* What teardown needs of the list of tables. */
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

/* For tables that no other thread uses: takes back what the caches hold, which reports any racing
 * frees still unseen, and checks red zones and poison. */
void haft_tables_settle(const haft_table_choice *choice);

/* With no audit but Valgrind's. */
void haft_tables_release(const haft_table_choice *choice);

#endif
