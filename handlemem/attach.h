/* Which thread has which cache in a table. */
#ifndef HAFT_HANDLEMEM_ATTACH_H
#define HAFT_HANDLEMEM_ATTACH_H

#include "handlemem/cache.h"

/* How many caches a new table, number @p id, must have room for. */
uint32_t haft_cache_count(uint32_t id);

/* Takes the table's lock and returns a cache for the caller; NULL, with no lock, if the table is
 * destroyed. The second function brings the central counts up to date, and drops the lock. */
haft_cache *haft_cache_lock(haft_table *table);
void haft_cache_unlock(haft_table *table, haft_cache *cache);

/* Forgets every cache of a table that is being destroyed, under its lock. */
void haft_caches_close(haft_table *table);

#endif
