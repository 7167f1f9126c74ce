/* What teardown needs of the list of tables. */
#ifndef HAFT_HANDLEMEM_TABLES_H
#define HAFT_HANDLEMEM_TABLES_H

#include <haft/handlemem.h>

/* While this is held no table is created or destroyed. Findings wait until it is dropped. */
void haft_tables_lock(void);
void haft_tables_unlock(void);

/* haft_table_next among the tables of these lifetimes, a mask of haft_lifetime. */
haft_table *haft_tables_next(const haft_table *table, uint32_t lifetimes);

/* Release those tables, or one, with no audit but Valgrind's. */
void haft_tables_release(uint32_t lifetimes);
void haft_table_release(haft_table *table);

#endif
