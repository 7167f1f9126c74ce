/* Tables whose slots are costly: they lie on pages that the caller lends, or are made once by
 * slot_init. The caller's four callbacks run here and nowhere else, so call these with no lock
 * held.
 */
#ifndef HAFT_HANDLEMEM_COSTLY_H
#define HAFT_HANDLEMEM_COSTLY_H

#include "handlemem/table.h"

/* A page from the caller's source, or NULL. */
void *haft_costly_acquire(const haft_table *table);

/* Gives back such a page, which may be NULL. */
void haft_costly_release(const haft_table *table, void *memory);

/* Makes a slot that the caller has taken, unless it is made. False if slot_init fails. */
bool haft_costly_make(const haft_table *table, haft_slot_place place);

/* haft_table_trim, for these tables. */
size_t haft_costly_trim(haft_table *table);

/* The rest are for a table that is about to go, and which no other thread uses. */

/* Unmakes the slots that hold no object. What they own is then freed before the leak audit. */
void haft_costly_unmake_free(haft_table *table);

/* Unmakes the other slots too, and gives back every page. */
void haft_costly_close(haft_table *table);

#endif
