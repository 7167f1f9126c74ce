/* Iteration, statistics, trim and the listing of live objects. Iteration reads only states, so it
 * needs no lock and other threads may go on. */
#include "handlemem/tables.h"

#include "base/options.h"
#include "finding/report.h"
#include "handlemem/checked.h"
#include "handlemem/costly.h"
#include "handlemem/exchange.h"
#include "handlemem/pool.h"

#include <inttypes.h>
#include <stdio.h>

haft_status haft_table_each(haft_table *table, haft_object_visitor *visit, void *argument)
{
    if (!table || !visit)
        return HAFT_ERR_ARGUMENT;
    if (!atomic_load(&table->open))
        return HAFT_ERR_NO_TABLE;
    /* Pages added meanwhile are left out, so a visitor that allocates comes to an end. */
    const uint32_t end = atomic_load(&table->page_count) << table->layout.page_shift;
    HAFT_EACH_PAGE (page, table) {
        if (page != table->direct && page->first_slot >= end)
            break;
        HAFT_EACH_PLACE (place, page) {
            const uint64_t state = atomic_load(haft_place_state(place));
            if (haft_state_is_live(state) &&
                !visit(haft_place_object(place), (haft_handle)state, argument))
                return HAFT_OK;
        }
    }
    return HAFT_OK;
}

haft_status haft_table_get_stats(haft_table *table, haft_table_stats *stats)
{
    if (!table || !stats)
        return HAFT_ERR_ARGUMENT;
    const struct haft_central *const central = &table->central;
    haft_lock_take(&table->lock);
    const bool open = atomic_load(&table->open);
    int64_t live = central->out;
    uint64_t peak = central->peak;
    for (const haft_cache *cache = central->caches; cache; cache = cache->next) {
        live -= haft_cache_held(cache) + haft_cache_lane_length(cache);
        peak = haft_max(peak, haft_peek(&cache->peak));
    }
    haft_table_stats now = {.name = table->layout.params.name,
                            .max_objects = table->layout.params.max_objects,
                            .live = live > 0 ? (uint64_t)live : 0,
                            .total = haft_caches_allocations(table),
                            .pages = atomic_load(&table->page_count) - central->trimmed_pages};
    now.peak = table->central.peak = haft_min(haft_max(peak, now.live), now.max_objects);
    now.bytes = now.pages * table->layout.page_size;
    haft_lock_drop(&table->lock);
    *stats = now;
    return open ? HAFT_OK : HAFT_ERR_NO_TABLE;
}

size_t haft_table_trim(haft_table *table)
{
    if (!table)
        return 0;
    if (table->layout.costly)
        return haft_costly_trim(table);
    size_t bytes = 0;
    haft_lock_take(&table->lock);
    haft_exchange_reclaim(table);
    for (uint32_t number = 0; number < atomic_load(&table->page_count); number++)
        bytes += haft_pool_trim(table, table->directory[number]);
    haft_lock_drop(&table->lock);
    return bytes;
}

typedef struct listing {
    const haft_table *table;
    haft_leaks *leaks;
    bool with_tallies;
} listing;

static bool add_object(void *object, haft_handle handle, void *argument)
{
    const listing *const wanted = argument;
    const haft_table_params *const params = &wanted->table->layout.params;
    const haft_slot_place place = haft_place_of_issued(wanted->table, handle);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a live object has a page */
    const haft_history *const history = &place.page->histories[place.index];
    const haft_leak leak = {.kind = params->name,
                            .address = object,
                            .size = params->object_size,
                            .number = haft_peek(&history->number),
                            .site = haft_history_site(&history->created),
                            .handle = handle,
                            .readable = !wanted->table->layout.lent};
    if (!haft_leaks_add(wanted->leaks, &leak) || !wanted->with_tallies)
        return true;
    if (haft_history_site(&history->freed) != HAFT_SITE_UNKNOWN)
        haft_leaks_add_tally(wanted->leaks, "freed by its user", haft_history_site(&history->freed),
                             1);
    if (atomic_load(haft_place_state(place)) >= HAFT_RETAIN)
        haft_checked_list_tallies(history, wanted->leaks);
    return true;
}

void haft_table_list_live(haft_table *table, haft_leaks *leaks)
{
    haft_lock_take(&table->lock);
    if (table->layout.traced)
        haft_table_each(table, add_object, &(listing){table, leaks, true});
    haft_lock_drop(&table->lock);
}

uint64_t haft_table_report_count(haft_table *table)
{
    haft_table_stats stats;
    if (table->layout.traced || !haft_option_value(HAFT_OPTION_FAIL_ON_LEAK) ||
        haft_table_get_stats(table, &stats) != HAFT_OK || stats.live <= table->central.inherited)
        return 0;
    const uint64_t own = stats.live - table->central.inherited;
    haft_report_group(table->layout.params.scope,
                      &(haft_finding){.problem = "leak",
                                      .kind = stats.name,
                                      .detail = "(HAFT_TRACE=1 gives their sites)",
                                      .count = own,
                                      .bytes = own * table->layout.params.object_size},
                      true);
    return own;
}

/* That takes a pass over the table, so it is done again only once much may have changed. */
static void count_top_sites(haft_table *table)
{
    struct haft_central *const central = &table->central;
    const uint64_t allocations = haft_caches_allocations(table);
    if (central->top_site_count &&
        allocations - central->top_sites_counted <= table->layout.params.max_objects / 8)
        return;
    haft_leaks live = {0};
    haft_table_each(table, add_object, &(listing){table, &live, false});
    central->top_site_count = haft_leaks_main_holders(&live, central->top_sites, HAFT_TOP_SITES);
    central->top_sites_counted = allocations;
    haft_leaks_clear(&live);
}

void haft_report_full(haft_table *table, haft_site_id site)
{
    const haft_table_params *const params = &table->layout.params;
    haft_clue clues[1 + HAFT_TOP_SITES] = {{.role = "refused", .site = haft_site_get(site)}};
    haft_lock_take(&table->lock);
    if (table->layout.traced)
        count_top_sites(table);
    const uint32_t count = table->central.top_site_count;
    memcpy(&clues[1], table->central.top_sites, count * sizeof *clues);
    haft_lock_drop(&table->lock);

    char detail[HAFT_DETAIL_LIMIT];
    snprintf(
        detail, sizeof detail,
        "(the table is full at %zu objects; raise its max_objects, or set HAFT_MAX_OBJECTS=%s=N)",
        params->max_objects, params->name);
    haft_report_in(params->scope,
                   &(haft_finding){"exhaustion", params->name, detail, 1, 0, clues, 1 + count});
}
