/* Moving slots between caches and the pool. Call these with the table's lock held. */
#ifndef HAFT_HANDLEMEM_EXCHANGE_H
#define HAFT_HANDLEMEM_EXCHANGE_H

#include "handlemem/cache.h"

/* Empties the outbox of the caller's cache and, if it has no entry with a generation left,
 * gets some from its inbox or the pool. Returns false if there are none: every slot is out, or a
 * new page was refused. */
bool haft_exchange_refill(haft_table *table, haft_cache *cache);

/* Makes room for a free in the caller's cache. */
void haft_exchange_make_room(haft_table *table, haft_cache *cache);

/* Gives back all that a cache holds, whose thread is the caller or has ended. */
void haft_exchange_empty(haft_table *table, haft_cache *cache);

/* Takes back all that every cache holds, whatever their threads are doing. It may drop the lock
 * for a while. */
void haft_exchange_reclaim(haft_table *table);

/* Gives the caller's cache a partner, if one thread has long been the only other to free its
 * objects. The second ends the partnership of any cache. Both may drop the lock for a while. */
void haft_exchange_seek_partner(haft_table *table, haft_cache *cache);
void haft_exchange_part(haft_table *table, haft_cache *owner);

#endif
