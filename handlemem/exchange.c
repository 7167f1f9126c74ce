/* Batches to and from the pool, and the two things that reach into another thread's cache.
 *
 * A slot that another thread claimed goes to its owner's inbox, because the owner may be freeing it
 * too, with a plain store that will undo the claim. Whoever takes it from there checks that the
 * claim still stands. The owner can do that at once; anyone else must first see that the owner is
 * not in the middle of that free.
 *
 * Before a table counts as full, and for a trim, every cache is disarmed and emptied, so that idle
 * threads strand nothing. */
#include "handlemem/exchange.h"

#include <haft/trmem.h>

#include "base/step.h"
#include "finding/misuse.h"
#include "handlemem/pool.h"

#include <inttypes.h>

/* An inbox holds this many outboxes. Emptying a full one costs a barrier on all threads. */
enum {
    INBOX_BATCHES = 32
};

static bool is_elsewhere(const haft_cache *cache)
{
    return cache->thread && cache->thread != haft_this_thread;
}

/* Whether the claim on @p handle stands; if so, the slot is free from now on. */
static bool accept_claim(haft_table *table, haft_handle handle, haft_state *state)
{
    if (haft_likely(atomic_load(state) == haft_state_claimed(handle))) {
        haft_poke(state, ~(HAFT_USER | handle));
        return true;
    }
    table->central.out++; /* both frees were counted */
    haft_report_misuse(&(haft_misuse){.problem = "double-free", .kind = table->layout.params.name},
                       "0x%08" PRIx32 ": two threads freed it at once", handle);
    return false;
}

static bool announces(const haft_cache *owner, haft_handle handle)
{
    const uint32_t top = haft_cache_top(owner);
    /* Acquire: pairs with the release of an announcement. */
    return top > 0 && __atomic_load_n(&owner->entries[top - 1].word, __ATOMIC_ACQUIRE) ==
                          (owner->owner | handle);
}

/* If the owner is elsewhere, a barrier has run since the claim: so a free of the owner's that has
 * not seen the claim has been announced, and ends in a moment. */
static void pool_claimed(haft_table *table, const haft_cache *owner, haft_handle handle)
{
    haft_state *const state = haft_place_state(haft_place_of_word(table, handle));
    for (uint32_t round = 0; is_elsewhere(owner) && announces(owner, handle) &&
                             atomic_load(state) == haft_state_claimed(handle);
         round++) {
        HAFT_STEP("claim: waiting for the owner");
        haft_wait_briefly(round);
    }
    if (accept_claim(table, handle, state))
        haft_pool_give(table, &(uint64_t){handle}, 1);
}

static void pool_inbox(haft_table *table, haft_cache *owner)
{
    while (owner->inbox_count > 0)
        pool_claimed(table, owner, owner->inbox[--owner->inbox_count]);
}

static void deliver(haft_table *table, uint64_t word)
{
    const uint32_t capacity = INBOX_BATCHES * table->layout.outbox_capacity;
    haft_cache *const owner = haft_cache_numbered(table, (uint32_t)(word >> 32));
    if (haft_unlikely(!owner->inbox) && is_elsewhere(owner))
        owner->inbox = haft_malloc(capacity * sizeof *owner->inbox, HAFT_MEM_TABLES);
    if (haft_likely(owner->inbox && owner->inbox_count < capacity)) {
        owner->inbox[owner->inbox_count++] = (haft_handle)word;
        return;
    }
    if (is_elsewhere(owner)) {
        haft_barrier_all_threads();
        haft_section_await(owner->thread);
    }
    pool_inbox(table, owner);
    pool_claimed(table, owner, (haft_handle)word);
}

static void empty_outbox(haft_table *table, haft_cache *cache)
{
    const uint32_t count = haft_peek(&cache->outbox_count);
    const uint64_t owner = cache->owner;
    uint32_t own = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t word = cache->outbox[i];
        if ((word ^ owner) < HAFT_USER)
            cache->outbox[own++] = word;
        else
            deliver(table, word);
    }
    haft_pool_give(table, cache->outbox, own);
    table->central.out -= count;
    haft_poke(&cache->outbox_count, 0);
}

static void pool_entries(haft_table *table, const haft_cache *cache, uint32_t first, uint32_t end)
{
    uint64_t words[HAFT_CACHE_ENTRIES];
    for (uint32_t i = first; i < end; i++)
        words[i - first] = __atomic_load_n(&cache->entries[i].word, __ATOMIC_RELAXED);
    haft_pool_give(table, words, end - first);
    table->central.out -= end - first;
}

void haft_exchange_make_room(haft_table *table, haft_cache *cache)
{
    HAFT_STEP("exchange: making room");
    empty_outbox(table, cache);
    if (haft_cache_top(cache) > 0)
        return;
    pool_entries(table, cache, 0, table->layout.batch);
    haft_cache_move_top(cache, table->layout.batch * sizeof *cache->entries);
}

/* Its thread may go on pushing inline: the entries are taken from below, and the top left alone. */
static void take_holdings(haft_table *table, haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache);
    if (top < cache->bottom) {
        pool_entries(table, cache, top, cache->bottom);
        cache->bottom = top;
    }
    const uint32_t quarantined = haft_peek(&cache->quarantine_count);
    for (uint32_t i = 0; i < quarantined; i++)
        haft_pool_give(table, &(uint64_t){cache->quarantine[i]}, 1);
    table->central.out -= quarantined;
    haft_poke(&cache->quarantine_count, 0);
    cache->quarantine_next = 0;
    empty_outbox(table, cache);
}

void haft_exchange_empty(haft_table *table, haft_cache *cache)
{
    cache->thread = NULL; /* nobody need wait for it now */
    take_holdings(table, cache);
    pool_inbox(table, cache);
    haft_cache_settle(table, cache);
}

void haft_exchange_reclaim(haft_table *table)
{
    bool others = false;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        others = others || (is_elsewhere(cache) && haft_peek(&cache->armed));
        haft_poke(&cache->armed, false);
        __atomic_store_n(&cache->view.limit, 0, __ATOMIC_RELAXED);
    }
    HAFT_STEP("reclaim: disarmed");
    if (others)
        haft_barrier_all_threads();
    bool claims = false;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        if (others && is_elsewhere(cache))
            haft_section_await(cache->thread);
        take_holdings(table, cache);
    }
    HAFT_STEP("reclaim: taken");

    /* Some claims were made in sections that the first barrier found open. */
    for (const haft_cache *cache = table->central.caches; cache; cache = cache->next)
        claims = claims || (is_elsewhere(cache) && cache->inbox_count > 0);
    if (claims)
        haft_barrier_all_threads();
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        pool_inbox(table, cache);
        haft_cache_settle(table, cache);
    }
}

static uint32_t receive(haft_table *table, haft_cache *cache, haft_cache_entry *entries)
{
    const uint32_t wanted = (uint32_t)haft_min(cache->inbox_count, table->layout.outbox_capacity);
    cache->inbox_count -= wanted;
    /* Their lines are with the thread that freed them. Asking for all at once, and for writing,
     * makes one trip of what would be two for each. */
    for (uint32_t i = 0; i < wanted; i++) {
        const haft_handle handle = cache->inbox[cache->inbox_count + i];
        haft_state *const state = haft_place_state(haft_place_of_word(table, handle));
        __builtin_prefetch((const void *)state, 1);
        entries[i] = (haft_cache_entry){cache->owner | handle, (uint64_t *)state};
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < wanted; i++)
        if (accept_claim(table, (haft_handle)entries[i].word, (haft_state *)entries[i].state))
            entries[count++] = entries[i];
    return count;
}

static void wake_if_rested(haft_table *table)
{
    struct haft_central *const central = &table->central;
    if (central->allocations < central->rest_began + HAFT_REST_ALLOCATIONS)
        return;
    haft_pool_wake(table);
    central->rest_began = haft_caches_allocations(table);
}

/* Capacity wins over resting. */
static uint32_t take_even_resting(haft_table *table, const haft_cache *cache,
                                  haft_cache_entry *entries)
{
    uint32_t count;
    while (!(count = haft_pool_take(table, cache->owner, entries, table->layout.batch)) &&
           haft_pool_wake(table))
        table->central.rest_began = haft_caches_allocations(table);
    return count;
}

static uint32_t find_slots(haft_table *table, haft_cache *cache, haft_cache_entry *entries)
{
    uint32_t count = 0;
    while (count == 0 && cache->inbox_count > 0)
        count = receive(table, cache, entries);
    wake_if_rested(table);
    if (count == 0)
        count = take_even_resting(table, cache, entries);
    if (count > 0)
        return count;
    haft_exchange_reclaim(table);
    haft_cache_arm(table, cache);
    return take_even_resting(table, cache, entries);
}

bool haft_exchange_refill(haft_table *table, haft_cache *cache)
{
    HAFT_STEP("exchange: refilling");
    empty_outbox(table, cache);
    if (haft_cache_top(cache) < cache->bottom) {
        haft_cache_settle(table, cache); /* the next pop may count the live objects */
        return true;
    }

    haft_cache_entry found[HAFT_OUTBOX_ENTRIES];
    const uint32_t count = find_slots(table, cache, found);
    haft_cache_settle(table, cache);
    const int64_t below_peak =
        (int64_t)haft_peek(&cache->peak) - (cache->slots - haft_cache_held(cache));
    const uint32_t top = cache->bottom - count;
    memcpy(&cache->entries[top], found, count * sizeof *found);
    for (int64_t i = below_peak > 0 ? below_peak : 0; i < count; i++)
        cache->entries[top + i].word |= HAFT_ENTRY_PEAK;
    /* An old entry would pass for an announcement once its handle came round again. */
    for (uint32_t i = top; i > 0 && cache->entries[i - 1].word != 0; i--)
        cache->entries[i - 1].word = 0;
    haft_cache_move_top(cache, -(count * sizeof *cache->entries));
    table->central.out += count;
    haft_cache_settle(table, cache);
    return count > 0;
}
