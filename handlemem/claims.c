/* Returns an object that another thread has freed, or claimed, to the thread that allocated it.
 * Each claim goes into that thread's inbox, and is checked there. state.h says why that check is
 * sound. */
#include "handlemem/claims.h"

#include "finding/report.h"
#include "handlemem/pool.h"

#include <inttypes.h>

HAFT_RARE static void report_race(haft_table *table, haft_handle handle)
{
    table->central.out++; /* both frees were counted */
    haft_report_misuse(table->layout.params.scope, "double-free", table->layout.params.name,
                       HAFT_CLUES({0}), "0x%08" PRIx32 ": two threads freed it at once", handle);
}

/* Whether the claim on the live word @p word stands. If not, that is reported. */
HAFT_INLINE bool stands(haft_table *table, uint64_t word, const haft_state *state)
{
    if (haft_likely(atomic_load(state) == haft_state_claimed(word)))
        return true;
    report_race(table, (haft_handle)word);
    return false;
}

HAFT_INLINE bool accept(haft_table *table, uint64_t word, haft_state *state)
{
    if (!stands(table, word, state))
        return false;
    haft_poke(state, ~word);
    return true;
}

static void pool_claim(haft_table *table, uint64_t word)
{
    if (accept(table, word, haft_state_of_word(table, word)))
        haft_pool_give(table, &word, 1);
}

static bool announces(const haft_cache *owner, uint64_t word)
{
    const uint32_t top = haft_cache_top(owner);
    for (uint32_t i = 1; i <= HAFT_GROUP && i <= top; i++)
        /* Acquire: pairs with the release of an announcement. */
        if (__atomic_load_n(&owner->entries[top - i].word, __ATOMIC_ACQUIRE) == word)
            return true;
    return false;
}

bool haft_claims_sift(haft_table *table, haft_cache *owner)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < owner->inbox_count; i++) {
        const uint64_t word = owner->owner | owner->inbox[i];
        if (stands(table, word, haft_state_of_word(table, word)))
            owner->inbox[kept++] = (haft_handle)word;
    }
    owner->inbox_count = kept;
    return kept > 0;
}

void haft_claims_pool(haft_table *table, haft_cache *owner)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < owner->inbox_count; i++) {
        const uint64_t word = owner->owner | owner->inbox[i];
        if (haft_cache_is_elsewhere(owner) && announces(owner, word))
            owner->inbox[kept++] = (haft_handle)word;
        else
            pool_claim(table, word);
    }
    owner->inbox_count = kept;
}

uint32_t haft_claims_deliver(haft_table *table, const uint64_t *words, uint32_t most)
{
    uint32_t count = 1;
    while (count < most && words[count] >> 32 == words[0] >> 32)
        count++;
    haft_cache *const owner = haft_cache_numbered(table, (uint32_t)(words[0] >> 32));
    if (!haft_cache_is_elsewhere(owner)) {
        for (uint32_t i = 0; i < count; i++)
            pool_claim(table, words[i]);
        return count;
    }
    while (owner->inbox_count + count > HAFT_INBOX_BATCHES * table->layout.outbox_capacity) {
        haft_claims_sift(table, owner);
        haft_barrier_all_threads();
        haft_claims_pool(table, owner);
    }
    haft_handle *const end = owner->inbox + owner->inbox_count;
    for (uint32_t i = 0; i < count; i++)
        end[i] = (haft_handle)words[i];
    owner->inbox_count += count;
    return count;
}

/* The oldest first: slots then keep their order from one round to the next, which prefetching
 * relies on. */
uint32_t haft_claims_receive(haft_table *table, haft_cache *cache, haft_cache_entry *entries)
{
    const uint32_t wanted = (uint32_t)haft_min(cache->inbox_count, table->layout.outbox_capacity);
    haft_handle *const inbox = cache->inbox;
    const uint64_t owner = cache->owner;
    const haft_table_view view = table->view;
    /* Their lines are with the thread that freed them. Asking for all at once, and for writing,
     * makes one trip of what would be two for each. */
    for (uint32_t i = 0; i < wanted; i++) {
        const haft_handle handle = inbox[i];
        haft_state *const state = haft_likely(haft_view_is_whole(&view))
                                      ? haft_view_state(&view, handle)
                                      : haft_state_of_word(table, handle);
        __builtin_prefetch((const void *)state, 1);
        entries[i] = (haft_cache_entry){owner | handle, (uint64_t *)state};
    }
    cache->inbox_count -= wanted;
    memmove(inbox, inbox + wanted, cache->inbox_count * sizeof *inbox);

    haft_cache_entry *end = entries + wanted;
    for (haft_cache_entry *entry = entries; entry < end;)
        if (haft_likely(accept(table, entry->word, (haft_state *)entry->state)))
            entry++;
        else
            *entry = *--end;
    return (uint32_t)(end - entries);
}
