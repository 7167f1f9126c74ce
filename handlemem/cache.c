/* A cache's life, from attachment to its thread's end, and its share of the table's statistics.
 *
 * The peak is exact for one thread without a counter on the fast path: a refill marks the entries
 * that the live count can only reach by passing its peak, and those are taken out of line. */
#include "handlemem/cache.h"

#include <haft/trmem.h>

#include "base/pages.h"
#include "base/step.h"
#include "handlemem/exchange.h"

#include <assert.h>

static_assert(sizeof(haft_cache) == HAFT_CACHE_SIZE, "a full cache is told by its top's low bits");
static_assert(sizeof(haft_table) <= HAFT_CACHE_SIZE, "the stray entries of no_cache follow");

enum {
    MOST_THREADS = 1024,
    FEWEST_THREADS = 16,
    ADDRESS_SPACE_PER_THREAD = 16 << 20
};

HAFT_THREAD_LOCAL size_t haft_cache_offset = offsetof(haft_table, no_cache);

uint32_t haft_cache_count(void)
{
    static _Atomic uint32_t count;
    if (haft_unlikely(atomic_load(&count) == 0)) {
        /* A process with little address space has few threads, and none of it to spare. */
        const uint64_t threads = haft_address_space_limit() / ADDRESS_SPACE_PER_THREAD;
        uint32_t unset = 0;
        atomic_compare_exchange_strong(
            &count, &unset,
            HAFT_FIRST_THREAD_CACHE +
                (uint32_t)haft_max(FEWEST_THREADS, haft_min(threads, MOST_THREADS)));
    }
    return atomic_load(&count);
}

void haft_cache_settle(haft_table *table, haft_cache *cache)
{
    struct haft_central *const central = &table->central;
    const uint32_t allocations =
        (uint32_t)(__atomic_load_n(&cache->view.top, __ATOMIC_RELAXED) >> 32);
    /* Signed, because another thread may have seen a pop that was then undone. */
    central->allocations += (uint64_t)(int32_t)(allocations - cache->allocations_reported);
    cache->allocations_reported = allocations;

    const int64_t held = haft_cache_held(cache);
    central->held += held - cache->held_reported;
    cache->held_reported = held;
    cache->slots = central->out - central->held + held;
    central->peak = haft_max(central->peak, haft_peek(&cache->peak));
    haft_poke(&cache->peak, central->peak);
}

uint64_t haft_caches_allocations(const haft_table *table)
{
    uint64_t total = table->central.allocations;
    for (const haft_cache *cache = table->central.caches; cache; cache = cache->next) {
        const uint32_t now = (uint32_t)(__atomic_load_n(&cache->view.top, __ATOMIC_RELAXED) >> 32);
        total += (uint64_t)(int32_t)(now - cache->allocations_reported);
    }
    return total;
}

static void attach(haft_table *table, haft_cache *cache, const haft_thread *thread)
{
    const haft_layout *const layout = &table->layout;
    const uint64_t number = (uint64_t)(cache - haft_cache_numbered(table, 0));
    cache->owner = layout->shared ? HAFT_USER : number * HAFT_USER;
    cache->limit = cache->owner + layout->prefix + layout->payload_mask + 1;
    cache->view.owner = layout->shared ? 0 : cache->owner;
    cache->bottom = layout->cache_capacity;
    cache->entries[cache->bottom].word = HAFT_ENTRY_NONE;
    __atomic_store_n(
        &cache->view.top,
        (uint64_t)((char *)&cache->entries[cache->bottom] - (char *)haft_entry_at(table, 0)),
        __ATOMIC_RELAXED);
    if (layout->quarantine_length) /* without memory it does without */
        cache->quarantine =
            haft_malloc(layout->quarantine_length * sizeof(haft_handle), HAFT_MEM_TABLES);
    cache->thread = thread;
    cache->next = table->central.caches;
    table->central.caches = cache;
}

static void clear(haft_cache *cache)
{
    haft_free(cache->inbox);
    haft_free(cache->quarantine);
    memset(cache, 0, sizeof *cache);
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
        clear(cache);
    }
    haft_pages_discard(haft_cache_numbered(table, 0), haft_cache_count() * sizeof(haft_cache));
}

static void leave_all_tables(haft_thread *thread, void *part)
{
    (void)part;
    const uint32_t number = HAFT_FIRST_THREAD_CACHE + thread->number;
    if (thread == haft_this_thread)
        haft_cache_offset = offsetof(haft_table, no_cache);
    haft_table *table;
    for (uint32_t id = 0; number < haft_cache_count() && (table = haft_table_numbered(id)); id++) {
        haft_lock_take(&table->lock);
        HAFT_STEP("thread end: leaving");
        if (haft_cache_numbered(table, number)->owner)
            detach(table, haft_cache_numbered(table, number));
        haft_lock_drop(&table->lock);
    }
}

static void find_this_threads_caches(void)
{
    static const haft_part part = {.id = HAFT_PART_TABLES, .thread_ended = leave_all_tables};
    if (!haft_thread_part(&part) || !haft_barrier_available())
        return;
    const size_t number = HAFT_FIRST_THREAD_CACHE + haft_this_thread->number;
    if (number >= haft_cache_count())
        return;
    haft_section_leave(haft_section_enter()); /* the first of these opens sections */
    haft_cache_offset =
        HAFT_CACHES_START + number * sizeof(haft_cache) + offsetof(haft_cache, view);
}

/* Closes the gap that another thread left when it took the bottom entries. */
void haft_cache_arm(const haft_table *table, haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache), gap = table->layout.cache_capacity - cache->bottom;
    memmove(&cache->entries[top + gap], &cache->entries[top],
            (cache->bottom - top) * sizeof *cache->entries);
    haft_cache_move_top(cache, gap * sizeof *cache->entries);
    cache->bottom += gap;
    haft_poke(&cache->armed, true);
    if (!table->layout.out_of_line)
        __atomic_store_n(&cache->view.limit, cache->limit, __ATOMIC_RELAXED);
}

haft_cache *haft_cache_lock(haft_table *table)
{
    if (haft_unlikely(!haft_cache_own(table)))
        find_this_threads_caches();
    haft_cache *const own = haft_cache_own(table);
    haft_cache *const cache = own ? own : haft_cache_numbered(table, HAFT_COMMON_CACHE);

    haft_lock_take(&table->lock);
    if (haft_unlikely(!atomic_load(&table->open))) {
        haft_lock_drop(&table->lock);
        return NULL;
    }
    if (haft_unlikely(!cache->owner))
        attach(table, cache, own ? haft_this_thread : NULL);
    if (haft_unlikely(!haft_peek(&cache->armed)))
        haft_cache_arm(table, cache);
    haft_cache_settle(table, cache);
    return cache;
}

void haft_cache_unlock(haft_table *table, haft_cache *cache)
{
    haft_cache_settle(table, cache);
    haft_lock_drop(&table->lock);
}

/* Notes a new peak, and lets through inline the entries that cannot set another. */
static void note_peak(haft_cache *cache)
{
    const int64_t live = cache->slots - haft_cache_held(cache);
    if (live > (int64_t)haft_peek(&cache->peak))
        haft_poke(&cache->peak, (uint64_t)live);
    const uint32_t top = haft_cache_top(cache);
    const uint64_t end = haft_min(top + (haft_peek(&cache->peak) - (uint64_t)live), cache->bottom);
    for (uint64_t i = top; i < end; i++)
        cache->entries[i].word &= ~HAFT_ENTRY_PEAK;
}

bool haft_cache_pop(const haft_table *table, haft_cache *cache, uint64_t *word)
{
    const uint64_t step = table->view.generation_step, limit = cache->limit;
    const uint32_t first = haft_cache_top(cache), sent = haft_peek(&cache->outbox_count);
    const uint32_t end =
        (uint32_t)haft_min(cache->bottom, first + table->layout.outbox_capacity - sent);
    uint32_t top = first;
    for (uint64_t last;
         top < end && (last = cache->entries[top].word & ~HAFT_ENTRY_PEAK) + step >= limit; top++)
        cache->outbox[sent + top - first] = last;
    haft_poke(&cache->outbox_count, sent + top - first);

    const uint64_t entry = top < cache->bottom ? cache->entries[top].word : HAFT_ENTRY_NONE;
    *word = (entry & ~HAFT_ENTRY_PEAK) + step;
    const bool taken = *word < limit;
    haft_cache_move_top(cache,
                        (top - first) * sizeof *cache->entries + (taken ? HAFT_CACHE_POP : 0));
    if (taken && entry & HAFT_ENTRY_PEAK)
        note_peak(cache);
    return taken;
}
