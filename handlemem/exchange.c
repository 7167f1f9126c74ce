/* Batches between a thread's cache and the pool.
 *
 * Before a table counts as full, and for a trim, every cache is disarmed and emptied, so that idle
 * threads strand nothing. */
#include "handlemem/exchange.h"

#include "base/step.h"
#include "handlemem/claims.h"
#include "handlemem/pool.h"

/* Each run of words with one owner goes on together. */
static void empty_outbox(haft_table *table, haft_cache *cache)
{
    const uint32_t count = haft_peek(&cache->outbox_count);
    const uint64_t *const words = cache->outbox;
    for (uint32_t done = 0; done < count;)
        done += words[done] >> 32 == cache->owner >> 32
                    ? haft_pool_give_run(table, words + done, count - done)
                    : haft_claims_deliver(table, words + done, count - done);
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
        haft_pool_give(table, &cache->quarantine[i].word, 1);
    table->central.out -= quarantined;
    haft_poke(&cache->quarantine_count, 0);
    cache->quarantine_oldest = NULL;
    empty_outbox(table, cache);
}

void haft_exchange_empty(haft_table *table, haft_cache *cache)
{
    cache->thread = NULL; /* it is in the middle of no free now */
    take_holdings(table, cache);
    haft_claims_pool(table, cache);
    haft_cache_settle(table, cache);
}

static void disarm_caches(haft_table *table)
{
    bool others = false;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        if (haft_cache_is_elsewhere(cache) && haft_cache_is_armed(cache))
            others = cache->may_be_busy = true;
        __atomic_store_n(&cache->armed_limit, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&cache->view.limit, 0, __ATOMIC_RELAXED);
    }
    HAFT_STEP("reclaim: disarmed");
    if (others)
        haft_barrier_all_threads();
}

/* A thread may have been preempted in its section, so the lock is dropped for the wait. */
static void await_sections(haft_table *table)
{
    for (haft_cache *cache = table->central.caches; cache;) {
        const haft_thread *const thread = cache->thread;
        /* Acquire: pairs with the release at the end of a section. */
        const bool busy = cache->may_be_busy && thread &&
                          atomic_load_explicit(&thread->in_section, memory_order_acquire);
        if (busy) {
            haft_lock_drop(&table->lock);
            haft_section_await(thread);
            haft_lock_take(&table->lock);
        }
        cache->may_be_busy = false;
        cache = busy ? table->central.caches : cache->next; /* the list may have changed */
    }
}

void haft_exchange_reclaim(haft_table *table)
{
    table->reclaimers++;
    disarm_caches(table);
    await_sections(table);
    table->reclaimers--;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next)
        take_holdings(table, cache);
    HAFT_STEP("reclaim: taken");

    bool claims = false;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next)
        claims |= haft_cache_is_elsewhere(cache) && haft_claims_sift(table, cache);
    if (claims)
        haft_barrier_all_threads();
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        haft_claims_pool(table, cache);
        haft_cache_settle(table, cache);
    }
}

static void wake_if_rested(haft_table *table)
{
    struct haft_central *const central = &table->central;
    if (central->allocations < central->rest_began + table->layout.rest_allocations)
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
           !haft_pool_awaits_page(table) && haft_pool_wake(table))
        table->central.rest_began = haft_caches_allocations(table);
    return count;
}

/* A cache that still has entries only gets its @p spent ones replaced, and only if that is easy. */
static uint32_t find_slots(haft_table *table, haft_cache *cache, uint32_t spent,
                           haft_cache_entry *entries)
{
    wake_if_rested(table);
    if (haft_cache_top(cache) < cache->bottom)
        return spent && !cache->inbox_count && !table->layout.costly
                   ? haft_pool_take(table, cache->owner, entries, spent)
                   : 0;
    uint32_t count = 0;
    while (count == 0 && cache->inbox_count > 0)
        count = haft_claims_receive(table, cache, entries);
    return count ? count : take_even_resting(table, cache, entries);
}

/* Moves the top entries that have no generation left to the outbox, and returns how many. */
static uint32_t shed_spent(const haft_table *table, haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache), sent = haft_peek(&cache->outbox_count);
    const size_t most = haft_min(cache->bottom - top, table->layout.outbox_capacity - sent);
    const uint64_t first_spent = cache->limit - table->view.generation_step;
    const haft_cache_entry *const entries = &cache->entries[top];
    uint64_t *const outbox = &cache->outbox[sent];
    size_t count = 0;
    for (uint64_t last;
         count < most && (last = entries[count].word & ~HAFT_ENTRY_PEAK) >= first_spent; count++)
        outbox[count] = last;
    haft_poke(&cache->outbox_count, sent + (uint32_t)count);
    haft_cache_move_top(cache, count * sizeof *entries);
    return (uint32_t)count;
}

bool haft_exchange_refill(haft_table *table, haft_cache *cache)
{
    HAFT_STEP("exchange: refilling");
    empty_outbox(table, cache);
    const uint32_t spent = shed_spent(table, cache);
    empty_outbox(table, cache);

    haft_cache_entry found[HAFT_OUTBOX_ENTRIES];
    const uint32_t count = find_slots(table, cache, spent, found);
    haft_cache_settle(table, cache);
    const int64_t below_peak =
        (int64_t)haft_peek(&cache->peak) - (cache->slots - haft_cache_held(cache));
    const uint32_t top = haft_cache_top(cache) - count;
    memcpy(&cache->entries[top], found, count * sizeof *found);
    for (int64_t i = below_peak > 0 ? below_peak : 0; i < count; i++)
        cache->entries[top + i].word |= HAFT_ENTRY_PEAK;
    /* An old entry would pass for an announcement once its handle came round again. */
    for (uint32_t i = top; i > 0 && cache->entries[i - 1].word != 0; i--)
        cache->entries[i - 1].word = 0;
    haft_cache_move_top(cache, -(count * sizeof *cache->entries));
    table->central.out += count;
    haft_cache_settle(table, cache);
    return top < cache->bottom;
}
