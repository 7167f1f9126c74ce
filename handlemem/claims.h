/* Slots that a thread other than their owner has freed. */
#ifndef HAFT_HANDLEMEM_CLAIMS_H
#define HAFT_HANDLEMEM_CLAIMS_H

#include "base/step.h"
#include "handlemem/cache.h"

/* Whether the table is owned, and its view finds its states. */
static inline bool haft_claims_are_quick(const haft_table *table)
{
    return !table->layout.shared && haft_view_is_whole(&table->view);
}

/* Claims up to @p count objects of other owners in such a table, as long as that needs no lock.
 * Returns how many. */
HAFT_INLINE size_t haft_claims_make(haft_table *table, size_t count, const haft_handle *handles)
{
    haft_cache *const cache = haft_cache_try_enter(table);
    if (haft_unlikely(!cache))
        return 0;
    const haft_table_view view = table->view;
    const uint64_t owner = cache->owner;
    const uint32_t sent = haft_peek(&cache->outbox_count);
    const size_t most = haft_min(count, table->layout.outbox_capacity - sent);
    size_t done = 0;
    for (; done < most; done++) {
        const haft_handle handle = handles[done];
        haft_state *const state = haft_view_state(&view, handle);
        const uint64_t word = haft_peek(state);
        if (haft_unlikely((haft_handle)word != handle) || haft_unlikely(word == (owner | handle)))
            break;
        HAFT_STEP("free: read");
        if (haft_unlikely(!haft_state_claim(state, word)))
            break;
        cache->outbox[sent + done] = word;
    }
    haft_poke(&cache->outbox_count, sent + (uint32_t)done);
    haft_section_leave_quietly(haft_this_thread);
    return done;
}

/* The rest need the table's lock. */

/* Passes on claims from an outbox: the first of @p words, and those after it with the same owner.
 * Returns how many. */
uint32_t haft_claims_deliver(haft_table *table, const uint64_t *words, uint32_t most);

/* Makes entries of up to an outbox of the claims in the caller's own inbox. Returns how many. */
uint32_t haft_claims_receive(haft_table *table, haft_cache *cache, haft_cache_entry *entries);

/* Drops the overwritten claims from an inbox. Returns whether any claim is left. */
bool haft_claims_sift(haft_table *table, haft_cache *owner);

/* Empties an inbox into the pool. If it is another live thread's, the inbox must have been sifted
 * and then a barrier run on all threads; a slot that the owner is freeing just now stays in it. */
void haft_claims_pool(haft_table *table, haft_cache *owner);

#endif
