/* Tables whose slots are costly: they lie on pages that the caller lends, or are made once by
 * slot_init. The caller's four callbacks run here and nowhere else, so call these with no lock
 * held.
 */
#ifndef HAFT_HANDLEMEM_COSTLY_H
#define HAFT_HANDLEMEM_COSTLY_H

#include "handlemem/table.h"
#include "handlemem/tables.h"

/* A page from the caller's source, or NULL. */
void *haft_costly_acquire(const haft_table *table);

/* Gives back such a page, which may be NULL. */
void haft_costly_release(const haft_table *table, void *memory);

/* Makes a slot that the caller has taken, unless it is made. False if slot_init fails. */
bool haft_costly_make(const haft_table *table, haft_slot_place place);

/* haft_table_trim, for these tables. */
size_t haft_costly_trim(haft_table *table);

/* The end of tables that no other thread uses. One table's pages or slots may hold another's
 * objects, so each step is done for all of them before the next. Before the leak audit, this lets
 * go of what holds no live object, so that it is not taken for a leak. */
void haft_costly_shed(const haft_table_choice *ending);

/* After it: unmakes the leaked slots too, and gives back their pages. */
void haft_costly_close(const haft_table_choice *ending);

#endif
