/* The lane by which the objects that a partner frees go back to their owner, without the lock. */
#ifndef HAFT_HANDLEMEM_LANE_H
#define HAFT_HANDLEMEM_LANE_H

#include "handlemem/cache.h"

/* Adds @p count claims to the lane of their @p owner, if they fit. The caller is the partner, in a
 * section; or it has the lock, and is the partner or has disarmed it. */
bool haft_lane_send(haft_cache *owner, const uint64_t *words, uint32_t count);

/* Sends what it can from the caller's outbox, in a section. Returns whether that is now empty. */
bool haft_lane_try_send(haft_table *table, haft_cache *cache);

/* Fills the caller's empty cache from its lane, and returns whether it did. The first is for a
 * section, and leaves some cases to the second, which needs the lock. */
bool haft_lane_try_receive(const haft_table *table, haft_cache *cache);
bool haft_lane_receive(const haft_table *table, haft_cache *cache);

/* Allocates up to @p count objects straight from the lane, in a section, and returns how many. */
size_t haft_lane_allocate(const haft_table *table, haft_cache *cache, size_t count,
                          haft_handle *handles, void **objects);

/* Empties a lane into the pool, under the lock, while the owner and its partner are disarmed. */
void haft_lane_empty(haft_table *table, haft_cache *owner);

#endif
