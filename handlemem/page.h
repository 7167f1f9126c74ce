/* A table's memory. Call these with the table's lock held, or before anyone else has the table. */
#ifndef HAFT_HANDLEMEM_PAGE_H
#define HAFT_HANDLEMEM_PAGE_H

#include "handlemem/table.h"

/* Sets up the directory, the direct objects and the view. haft_pages_close undoes that, and must
 * also follow a failure. */
bool haft_pages_open(haft_table *table);
void haft_pages_close(haft_table *table);

/* Adds the next page. */
bool haft_page_add(haft_table *table);

/* Gives back a page whose slots are all in the pool, and returns the bytes. */
size_t haft_page_trim(haft_table *table, haft_page *page);

/* Makes a trimmed page usable again. Only a lent one can fail. */
bool haft_page_revive(haft_table *table, haft_page *page);

/* One more than the last generation that a slot had, or the first that it is to have. */
uint32_t haft_page_next_generation(const haft_table *table, haft_slot_place place);

/* Gives the memory of the idle @p donor to the trimmed @p page, and leaves the donor trimmed. */
void haft_page_take_memory(haft_table *table, haft_page *page, haft_page *donor);

#endif
