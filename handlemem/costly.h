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

/* For a page that no other thread uses. The first runs slot_fini on its free slots, or on all, and
 * returns whether there were any. The second gives the page back, if it is lent. */
bool haft_costly_unmake(const haft_table *table, haft_page *page, bool live_too);
void haft_costly_give_back(const haft_table *table, const haft_page *page);

#endif
