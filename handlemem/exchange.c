/* Moves free slots, a batch at a time, between the threads' caches and the pool.
 *
 * An object that another thread has freed, or claimed, goes back to the inbox of the thread that
 * allocated it, and the claim is checked there. state.h says why that check is sound.
 *
 * Before a table counts as full, and for a trim, every cache is disarmed and emptied, so that idle
 * threads strand nothing. */
#include "handlemem/exchange.h"

#include "finding/report.h"
#include "handlemem/lane.h"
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

/* Drops the overwritten claims from an inbox. Returns whether any claim is left. */
static bool sift_inbox(haft_table *table, haft_cache *owner)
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

/* Empties an inbox into the pool. If it is another live thread's, the inbox must have been sifted
 * and then a barrier run on all threads; a slot that the owner is freeing just now stays in it. */
static void empty_inbox(haft_table *table, haft_cache *owner)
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

/* Passes on claims from an outbox: the first of @p words, and those after it with the same owner.
 * Returns how many. */
static uint32_t deliver_claims(haft_table *table, const haft_cache *sender, const uint64_t *words,
                               uint32_t most)
{
    const uint32_t count = haft_run_of_one_owner(words, most);
    haft_cache *const owner = haft_cache_owning(table, words[0]);
    if (owner->partner) {
        haft_cache_report_lane(table, owner);
        if (haft_lane_send(owner, words, count)) {
            table->central.out += count;
            haft_cache_report_lane(table, owner);
            return count;
        }
    }
    if (!haft_cache_is_elsewhere(owner) || owner->partner) { /* it is not in a free */
        for (uint32_t i = 0; i < count; i++)
            pool_claim(table, words[i]);
        return count;
    }
    while (owner->inbox_count + count > HAFT_INBOX_BATCHES * table->layout.outbox_capacity) {
        sift_inbox(table, owner);
        haft_barrier_all_threads();
        empty_inbox(table, owner);
    }
    haft_handle *const end = owner->inbox + owner->inbox_count;
    for (uint32_t i = 0; i < count; i++)
        end[i] = (haft_handle)words[i];
    owner->inbox_count += count;
    owner->streak = count + (owner->sender == sender ? owner->streak : 0);
    owner->sender = sender;
    return count;
}

/* Makes entries of up to an outbox of the claims in the caller's own inbox, and returns how many.
 * The oldest go first: slots then keep their order from one round to the next, which prefetching
 * relies on. */
static uint32_t receive_claims(haft_table *table, haft_cache *cache, haft_cache_entry *entries)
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

/* Each run of words with one owner goes on together. */
HAFT_INLINE void empty_outbox(haft_table *table, haft_cache *cache)
{
    const uint32_t count = haft_outbox_count(cache);
    const uint64_t *const words = cache->outbox;
    for (uint32_t done = 0; done < count;)
        done += words[done] >> 32 == cache->owner >> 32
                    ? haft_pool_give_run(table, words + done, count - done)
                    : deliver_claims(table, cache, words + done, count - done);
    table->central.out -= count;
    haft_outbox_set_count(cache, 0);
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
    cache->overflowed = true;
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
    empty_inbox(table, cache);
    haft_cache_settle(table, cache);
    table->central.growth -= cache->capacity - table->layout.cache_capacity;
}

static void disarm_caches(haft_table *table)
{
    bool others = false;
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        if (haft_cache_is_elsewhere(cache) && haft_cache_is_armed(cache))
            others = cache->may_be_busy = true;
        __atomic_store_n(&cache->view.armed_limit, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&cache->view.limit, 0, __ATOMIC_RELAXED);
    }
    HAFT_STEP("reclaim: disarmed");
    if (others)
        haft_barrier_all_threads();
}

static bool is_busy(const haft_cache *cache)
{
    /* Acquire, twice: pairs with the release at the end of a section, and of an inline claim. */
    return cache->may_be_busy && cache->thread &&
           (atomic_load_explicit(&cache->thread->in_section, memory_order_acquire) ||
            __atomic_load_n(&cache->view.claiming, __ATOMIC_ACQUIRE));
}

/* A thread may have been preempted in its section, so the lock is dropped for the wait. */
static void await_sections(haft_table *table)
{
    uint32_t round = 0;
    for (haft_cache *cache = table->central.caches; cache;) {
        if (!is_busy(cache)) {
            cache->may_be_busy = false;
            cache = cache->next;
            continue;
        }
        const haft_thread *const thread = cache->thread;
        haft_lock_drop(&table->lock);
        haft_section_await(thread);
        HAFT_STEP("reclaim: waiting");
        haft_wait_briefly(round++);
        haft_lock_take(&table->lock);
        cache = table->central.caches; /* the list may have changed */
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
        claims |= haft_cache_is_elsewhere(cache) && sift_inbox(table, cache);
    if (claims)
        haft_barrier_all_threads();
    for (haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        empty_inbox(table, cache);
        haft_lane_empty(table, cache);
        haft_cache_settle(table, cache);
    }
}

static bool deserves_partner(const haft_table *table, const haft_cache *cache)
{
    return cache->streak >> cache->partings >= HAFT_PARTNER_STREAK && cache->sender->thread &&
           table->layout.outbox_capacity == HAFT_OUTBOX_ENTRIES && haft_claims_are_quick(table);
}

void haft_exchange_seek_partner(haft_table *table, haft_cache *cache)
{
    if (haft_likely(!deserves_partner(table, cache)))
        return;
    haft_exchange_reclaim(table);
    if (deserves_partner(table, cache)) { /* another thread's claims may have turned up */
        cache->partner = cache->sender;
        cache->streak = 0;
        haft_poke(&cache->head, 0);
        haft_poke(&cache->tail, 0);
        cache->head_seen = 0;
    }
    haft_cache_arm(table, cache);
}

void haft_exchange_part(haft_table *table, haft_cache *owner)
{
    enum {
        MOST_PARTINGS = 12
    };
    haft_exchange_reclaim(table);
    if (!owner->partner) /* another thread was quicker */
        return;
    owner->partner = NULL;
    const bool paid = haft_peek(&owner->tail) >= HAFT_PARTNER_STREAK;
    owner->partings = paid ? 0 : (uint8_t)haft_min(owner->partings + 1, MOST_PARTINGS);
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
        count = receive_claims(table, cache, entries);
    return count ? count : take_even_resting(table, cache, entries);
}

/* Moves the top entries that have no generation left to the outbox, and returns how many. */
static uint32_t shed_spent(const haft_table *table, haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache), sent = haft_outbox_count(cache);
    const size_t most = haft_min(cache->bottom - top, table->layout.outbox_capacity - sent);
    const uint64_t first_spent = cache->limit - table->view.generation_step;
    const haft_cache_entry *const entries = &cache->entries[top];
    uint64_t *const outbox = &cache->outbox[sent];
    size_t count = 0;
    for (uint64_t last;
         count < most && (last = entries[count].word & ~HAFT_ENTRY_PEAK) >= first_spent; count++)
        outbox[count] = last;
    haft_outbox_set_count(cache, sent + (uint32_t)count);
    haft_cache_move_top(cache, count * sizeof *entries);
    return (uint32_t)count;
}

/* A cache of large objects begins small. One that overflows and then runs empty is too small. */
static void grow(haft_table *table, haft_cache *cache)
{
    const haft_layout *const layout = &table->layout;
    const size_t affordable = haft_min(
        layout->most_growth, (HAFT_IDLE_BYTES_LIMIT - table->central.idle_bytes) / layout->stride);
    const uint32_t more =
        (uint32_t)haft_min(haft_min(layout->batch, layout->largest_cache - cache->capacity),
                           affordable - table->central.growth);
    cache->overflowed = false;
    if (more == 0)
        return;
    for (uint32_t i = 0; i < more; i++)
        cache->entries[++cache->capacity].word = HAFT_ENTRY_NONE;
    table->central.growth += more;
    haft_cache_arm(table, cache);
}

bool haft_exchange_refill(haft_table *table, haft_cache *cache)
{
    HAFT_STEP("exchange: refilling");
    if (cache->overflowed && haft_cache_top(cache) == cache->bottom)
        grow(table, cache);
    empty_outbox(table, cache);
    const uint32_t spent = shed_spent(table, cache);
    empty_outbox(table, cache);

    if (cache->partner && haft_cache_top(cache) == cache->bottom &&
        (haft_cache_lane_length(cache) >= HAFT_LANE_SLACK || !haft_pool_has_slots(table))) {
        haft_cache_settle(table, cache);
        if (haft_lane_receive(table, cache))
            return true;
    }

    haft_cache_entry found[HAFT_OUTBOX_ENTRIES];
    const uint32_t count = find_slots(table, cache, spent, found);
    haft_cache_settle(table, cache);
    const uint32_t top = haft_cache_top(cache) - count;
    memcpy(&cache->entries[top], found, count * sizeof *found);
    /* An old entry would pass for an announcement once its handle came round again. */
    for (uint32_t i = top; i > 0 && cache->entries[i - 1].word != 0; i--)
        cache->entries[i - 1].word = 0;
    haft_cache_adopt(cache, count);
    table->central.out += count;
    haft_cache_settle(table, cache);
    return top < cache->bottom;
}
