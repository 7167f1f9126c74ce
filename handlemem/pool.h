/* The free slots that no thread's cache holds. Call these with the table's lock held. */
#ifndef HAFT_HANDLEMEM_POOL_H
#define HAFT_HANDLEMEM_POOL_H

#include "handlemem/table.h"

/* Fills up to @p wanted entries with words of @p owner. Returns how many: 0 if every slot is out or
 * resting, or a new page was refused. */
uint32_t haft_pool_take(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                        uint32_t wanted);

/* Whether there are any that need not be woken early. */
static inline bool haft_pool_has_slots(const haft_table *table)
{
    const struct haft_central *const central = &table->central;
    return central->sets[HAFT_SET_FREE] || central->sets[HAFT_SET_RESTED] ||
           central->fresh < table->layout.slot_count;
}

/* Whether a 0 from haft_pool_take is no reason to give up: the caller should drop the lock, and
 * bring a lent page or let a trim end. */
static inline bool haft_pool_awaits_page(const haft_table *table)
{
    const struct haft_central *const central = &table->central;
    return central->trims || (central->errand->needed && !central->errand->refused);
}

/* Takes back the slots of entries' words. The second takes only the first and its neighbours of
 * the same owner, and returns how many. */
void haft_pool_give(haft_table *table, const uint64_t *words, uint32_t count);
uint32_t haft_pool_give_run(haft_table *table, const uint64_t *words, uint32_t most);

/* For a slot whose handles are about to repeat. Returns false if it has run out of references, and
 * must not be used again. */
bool haft_epoch_advance(haft_table *table, haft_slot_place place);

/* Frees the slots that have rested since before the last call. Returns whether any rested at all.
 */
bool haft_pool_wake(haft_table *table);

/* Trims @p page if none of its slots is live or in a cache, and returns the bytes given back. */
size_t haft_pool_trim(haft_table *table, haft_page *page);

/* A costly table trims in two steps. The first takes the empty pages out of the pool, and links
 * them by next_shelved. The second trims and shelves them, and returns the bytes given back. */
haft_page *haft_pool_withdraw(haft_table *table);
size_t haft_pool_shelve(haft_table *table, haft_page *first);

/* These two also need the lock of the list of tables. They take over the generations of a destroyed
 * table, and leave those of this one, which has made so many @p allocations. */
bool haft_pool_open(haft_table *table);
void haft_pool_close(haft_table *table, uint64_t allocations);

#endif
