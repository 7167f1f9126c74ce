/* A cache's share of the table's statistics, and arming it again after its slots were taken.
 *
 * The peak is exact for one thread without a counter on the fast path: a refill marks the entries
 * that the live count can only reach by passing its peak, and those are taken out of line. */
#include "handlemem/cache.h"

#include <assert.h>

static_assert(sizeof(haft_cache) == HAFT_CACHE_SIZE, "a full cache is told by its top's low bits");
static_assert(sizeof(haft_table) <= HAFT_CACHE_SIZE, "the stray entries of no_cache follow");

void haft_cache_report_lane(haft_table *table, haft_cache *cache)
{
    const uint32_t length = haft_cache_lane_length(cache);
    table->central.held += (int64_t)length - haft_peek(&cache->lane_reported);
    haft_poke(&cache->lane_reported, length);
}

void haft_cache_settle(haft_table *table, haft_cache *cache)
{
    struct haft_central *const central = &table->central;
    const uint32_t allocations =
        (uint32_t)(__atomic_load_n(&cache->view.top, __ATOMIC_RELAXED) >> 32);
    /* Signed, because another thread may have seen a pop that was then undone. */
    central->allocations += (uint64_t)(int32_t)(allocations - cache->allocations_reported);
    cache->allocations_reported = allocations;

    if (cache->partner)
        haft_cache_report_lane(table, cache);
    cache->lane_counted = haft_peek(&cache->lane_reported);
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

/* Closes the gap that another thread left when it took the bottom entries. */
void haft_cache_arm(const haft_table *table, haft_cache *cache)
{
    const uint32_t top = haft_cache_top(cache), gap = cache->capacity - cache->bottom;
    memmove(&cache->entries[top + gap], &cache->entries[top],
            (cache->bottom - top) * sizeof *cache->entries);
    haft_cache_move_top(cache, gap * sizeof *cache->entries);
    cache->bottom += gap;
    cache->view.owner = cache->partner         ? HAFT_OWNER_BARRED
                        : table->layout.shared ? 0
                                               : cache->owner;
    cache->view.served = 0;
    if (table->reclaimers)
        return;
    __atomic_store_n(&cache->view.armed_limit, cache->limit, __ATOMIC_RELAXED);
    if (!table->layout.out_of_line && !table->view.has_cells)
        __atomic_store_n(&cache->view.limit, cache->limit, __ATOMIC_RELAXED);
}

void haft_cache_adopt(haft_cache *cache, uint32_t count)
{
    const int64_t below_peak =
        (int64_t)haft_peek(&cache->peak) - (cache->slots - haft_cache_held(cache));
    haft_cache_entry *const entries = &cache->entries[haft_cache_top(cache) - count];
    for (int64_t i = below_peak > 0 ? below_peak : 0; i < count; i++)
        entries[i].word |= HAFT_ENTRY_PEAK;
    haft_cache_move_top(cache, -(count * sizeof *entries));
    cache->slots += count;
}

void haft_cache_note_peak(haft_cache *cache)
{
    const int64_t live = cache->slots - haft_cache_held(cache);
    if (live > (int64_t)haft_peek(&cache->peak))
        haft_poke(&cache->peak, (uint64_t)live);
    const uint32_t top = haft_cache_top(cache);
    const uint64_t end = haft_min(top + (haft_peek(&cache->peak) - (uint64_t)live), cache->bottom);
    for (uint64_t i = top; i < end; i++)
        cache->entries[i].word &= ~HAFT_ENTRY_PEAK;
}
