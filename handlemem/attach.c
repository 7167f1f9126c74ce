/* Gives each thread a cache in the tables that it uses, and takes it back when the thread ends. */
#include "handlemem/attach.h"

#include <haft/trmem.h>

#include "base/pages.h"
#include "base/step.h"
#include "handlemem/exchange.h"

enum {
    MOST_THREADS = 1024,
    FEWEST_THREADS = 4,
    /* Under a limit on address space, a thread gets a cache for each 16 MiB of it. */
    ADDRESS_SPACE_PER_THREAD = 16 << 20,
    LEAST_ADDRESS_SPACE = 16 * ADDRESS_SPACE_PER_THREAD,
    /* With more tables than this, fewer threads do, in proportion. */
    TABLES_AT_FULL_SIZE = 64,
};

HAFT_THREAD_LOCAL size_t haft_cache_offset = offsetof(haft_table, no_cache);

/* A thread finds its cache at one offset in every table. So every table has room for `numbers`
 * caches. That limit only falls, and never below the numbers in use. */
static haft_lock numbers_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static _Atomic uint32_t numbers = HAFT_FIRST_THREAD_CACHE + MOST_THREADS;
static uint32_t numbers_given;

/* The tables in which a thread has attached its cache. */
typedef struct tables_used {
    uint64_t bits[HAFT_TABLE_LIMIT / 64];
} tables_used;

uint32_t haft_cache_count(uint32_t id)
{
    const uint64_t threads = haft_max(haft_address_space_limit(), LEAST_ADDRESS_SPACE) /
                             ADDRESS_SPACE_PER_THREAD * TABLES_AT_FULL_SIZE /
                             haft_max(id + 1, TABLES_AT_FULL_SIZE);
    const uint64_t affordable = HAFT_FIRST_THREAD_CACHE + haft_max(threads, FEWEST_THREADS);
    haft_lock_take(&numbers_lock);
    const uint32_t count = (uint32_t)haft_min(numbers, haft_max(affordable, numbers_given));
    numbers = count;
    haft_lock_drop(&numbers_lock);
    return count;
}

static bool take_number(uint32_t number)
{
    if (number >= numbers)
        return false;
    haft_lock_take(&numbers_lock);
    const bool taken = number < numbers;
    if (taken)
        numbers_given = (uint32_t)haft_max(numbers_given, number + 1);
    haft_lock_drop(&numbers_lock);
    return taken;
}

/* Fails if there is no memory for the inbox, which the common cache does not need. */
static bool attach(haft_table *table, haft_cache *cache, const haft_thread *thread)
{
    const haft_layout *const layout = &table->layout;
    if (thread && !layout->shared) {
        cache->inbox = haft_malloc(
            sizeof *cache->inbox * HAFT_INBOX_BATCHES * layout->outbox_capacity, HAFT_MEM_TABLES);
        if (!cache->inbox)
            return false;
    }
    if (thread) {
        tables_used *const used = haft_peek(&thread->parts[HAFT_PART_TABLES]);
        used->bits[table->id / 64] |= UINT64_C(1) << table->id % 64;
    }
    const uint64_t number = (uint64_t)(cache - haft_cache_numbered(table, 0));
    cache->owner = layout->shared ? HAFT_USER : number * HAFT_USER;
    cache->limit = cache->owner + layout->prefix + layout->payload_mask + 1;
    cache->bottom = cache->capacity = layout->cache_capacity;
    cache->entries[cache->bottom].word = HAFT_ENTRY_NONE;
    __atomic_store_n(
        &cache->view.top,
        (uint64_t)((char *)&cache->entries[cache->bottom] - (char *)haft_entry_at(table, 0)),
        __ATOMIC_RELAXED);
    if (layout->quarantine_length) /* without memory it does without */
        cache->quarantine =
            haft_malloc(layout->quarantine_length * sizeof *cache->quarantine, HAFT_MEM_TABLES);
    if (cache->quarantine)
        cache->quarantine_end = cache->quarantine + layout->quarantine_length;
    if (thread && layout->traced && !layout->annotated) {
        cache->sites = haft_peek(&thread->parts[HAFT_PART_SITES]);
        cache->tally = haft_tally_self();
    }
    cache->thread = thread;
    cache->next = table->central.caches;
    table->central.caches = cache;
    return true;
}

/* Spares `partner`, which whoever frees an object of an ended thread still reads. */
static void clear(haft_cache *cache)
{
    haft_free(cache->inbox);
    haft_free(cache->quarantine);
    memset(cache, 0, offsetof(haft_cache, partner));
    memset((void *)&cache->inbox, 0, sizeof *cache - offsetof(haft_cache, inbox));
}

static void detach(haft_table *table, haft_cache *cache)
{
    haft_exchange_empty(table, cache);
    haft_cache **link = &table->central.caches;
    while (*link != cache)
        link = &(*link)->next;
    *link = cache->next;
    clear(cache);
}

void haft_caches_close(haft_table *table)
{
    while (table->central.caches) {
        haft_cache *const cache = table->central.caches;
        table->central.caches = cache->next;
        cache->partner = NULL;
        clear(cache);
    }
    haft_pages_discard(haft_cache_numbered(table, 0), table->cache_count * sizeof(haft_cache));
}

static void leave_tables(haft_thread *thread, void *part)
{
    tables_used *const used = part;
    if (thread == haft_this_thread)
        haft_cache_offset = offsetof(haft_table, no_cache);
    for (uint32_t i = 0; i < HAFT_COUNT_OF(used->bits); i++)
        for (; used->bits[i]; used->bits[i] &= used->bits[i] - 1) {
            haft_table *const table =
                haft_table_numbered(i * 64 + (uint32_t)__builtin_ctzll(used->bits[i]));
            haft_cache *const cache =
                haft_cache_numbered(table, HAFT_FIRST_THREAD_CACHE + thread->number);
            haft_lock_take(&table->lock);
            HAFT_STEP("thread end: leaving");
            if (cache->partner)
                haft_exchange_part(table, cache); /* the table may be destroyed meanwhile */
            if (cache->owner)
                detach(table, cache);
            haft_lock_drop(&table->lock);
        }
}

static void find_this_threads_caches(void)
{
    static const haft_part part = {HAFT_PART_TABLES, sizeof(tables_used), leave_tables};
    if (!haft_thread_part(&part) || !haft_barrier_available())
        return;
    const uint32_t number = HAFT_FIRST_THREAD_CACHE + haft_this_thread->number;
    if (!take_number(number))
        return;
    haft_section_leave(haft_section_enter()); /* the first of these opens sections */
    haft_cache_offset =
        HAFT_CACHES_START + number * sizeof(haft_cache) + offsetof(haft_cache, view);
}

haft_cache *haft_cache_lock(haft_table *table)
{
    if (haft_unlikely(!haft_cache_own(table)))
        find_this_threads_caches();
    haft_cache *cache = haft_cache_own(table);

    haft_lock_take(&table->lock);
    if (haft_unlikely(!atomic_load(&table->open))) {
        haft_lock_drop(&table->lock);
        return NULL;
    }
    if (haft_unlikely(!cache || (!cache->owner && !attach(table, cache, haft_this_thread)))) {
        cache = haft_cache_numbered(table, HAFT_COMMON_CACHE);
        if (!cache->owner)
            attach(table, cache, NULL);
    }
    if (haft_unlikely(!haft_cache_is_armed(cache)))
        haft_cache_arm(table, cache);
    haft_cache_settle(table, cache);
    return cache;
}

void haft_cache_unlock(haft_table *table, haft_cache *cache)
{
    haft_cache_settle(table, cache);
    haft_lock_drop(&table->lock);
}
