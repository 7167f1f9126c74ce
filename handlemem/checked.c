/* Red zones, poison, histories and Valgrind's annotations for the objects of checked tables.
 * Direct objects and lent pages are the caller's memory, so their slots only get a history. */
#include "handlemem/checked.h"

#include <haft/trmem.h>

#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "finding/record/totals.h"
#include "trmem/poison.h"
#include "valgrind/annotate.h"

/* The retains at one site, less the releases there. */
typedef struct haft_retain_site {
    struct haft_retain_site *next;
    haft_site_id site;
    int64_t balance;
} haft_retain_site;

static haft_guarded guarded(const haft_table *table, haft_slot_place place, haft_site_id created,
                            haft_site_id freed)
{
    return (haft_guarded){table->layout.params.name,
                          haft_place_object(place),
                          table->layout.params.object_size,
                          HAFT_RED_ZONE,
                          HAFT_RED_ZONE,
                          created,
                          freed,
                          table->layout.params.scope};
}

/* The paths in fast.c only compare and fill a few grains, and leave out all the rest. */
static bool suits_fast_path(const haft_layout *layout)
{
    const size_t size = layout->params.object_size, kept = layout->params.kept_bytes;
    return !layout->annotated && !layout->filled && !layout->logged && size <= HAFT_SHORT_OBJECT &&
           (!kept || size - kept >= HAFT_GRAIN);
}

static void check_freed(const haft_table *table, haft_slot_place place, haft_site_id found)
{
    const haft_history *const history = &place.page->histories[place.index];
    const haft_guarded freed = guarded(table, place, haft_history_site(&history->last_created),
                                       haft_history_site(&history->last_freed));
    haft_check_poison(&freed, table->layout.params.kept_bytes, found);
    haft_forbid_guards(&freed);
}

static void check_live(const haft_table *table, haft_slot_place place, haft_site_id found)
{
    const haft_guarded live =
        guarded(table, place, haft_history_site(&place.page->histories[place.index].created), 0);
    haft_check_guards(&live, found);
    haft_forbid_guards(&live);
}

static void write_red_zones(const haft_table *table, haft_slot_place place)
{
    const haft_guarded fresh = guarded(table, place, 0, 0);
    haft_tool_allow(fresh.start - fresh.front, fresh.front + fresh.size + fresh.back);
    memset(fresh.start - fresh.front, HAFT_POISON, fresh.front);
    memset(fresh.start + fresh.size, HAFT_POISON, fresh.back);
    haft_forbid_guards(&fresh);
}

void haft_checked_begin(haft_table *table, haft_slot_place place, haft_site_id site)
{
    const haft_layout *const layout = &table->layout;
    const haft_table_params *const params = &layout->params;
    haft_history *const history =
        place.page->histories ? &place.page->histories[place.index] : NULL;
    if (haft_page_is_own(table, place.page)) {
        char *const object = haft_place_object(place);
        if (history && history->poisoned)
            check_freed(table, place, site);
        else if (history)
            write_red_zones(table, place);
        if (layout->annotated)
            haft_tool_object_allocated(table, object, params->object_size);
        if (layout->annotated && layout->made_once)
            haft_tool_allow(object, params->object_size);
        if (layout->filled)
            haft_fill_new(object, params->object_size);
        if (history && !history->object && suits_fast_path(layout))
            history->object = object;
    }
    if (!history)
        return;
    const uint64_t number = haft_allocation_number(haft_this_thread);
    haft_checked_created(history, number, site);
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_alloc(tally, params->name, site, params->object_size);
    if (layout->logged)
        haft_log_alloc(params->name, site, params->object_size);
    haft_break_if_wanted(number);
}

static void count_free(const haft_table *table, const haft_history *history)
{
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_free(tally, table->layout.params.name, haft_history_site(&history->created),
                        table->layout.params.object_size);
}

static void forget_tallies(haft_history *history)
{
    history->retained = false;
    while (history->tallies) {
        haft_retain_site *const next = history->tallies->next;
        haft_free(history->tallies);
        history->tallies = next;
    }
}

void haft_checked_end(haft_table *table, haft_slot_place place, haft_site_id site)
{
    const haft_table_params *const params = &table->layout.params;
    haft_history *const history =
        place.page->histories ? &place.page->histories[place.index] : NULL;
    if (history && history->retained) {
        haft_lock_take(&table->lock);
        forget_tallies(history);
        haft_lock_drop(&table->lock);
    }
    if (history)
        count_free(table, history);
    if (history && table->layout.logged)
        haft_log_free(params->name, haft_history_site(&history->created), params->object_size);
    if (!haft_page_is_own(table, place.page))
        return;

    char *const object = haft_place_object(place);
    if (history) {
        check_live(table, place, site);
        memset(object + params->kept_bytes, HAFT_POISON, params->object_size - params->kept_bytes);
        history->poisoned = true;
    }
    if (!table->layout.annotated)
        return;
    haft_tool_object_freed(table, object, params->object_size);
    if (params->kept_bytes)
        haft_tool_allow(object, params->kept_bytes);
}

static bool in_one_function(haft_site_id a, haft_site_id b)
{
    const haft_site *const first = haft_site_place(a), *const second = haft_site_place(b);
    return a == b || (first->function[0] && first->function == second->function &&
                      first->file == second->file);
}

/* A release does not say which retain it answers. Those within one function are taken as a pair;
 * the rest are all kept, so that the report never blames a site by guessing. */
void haft_checked_tally(haft_history *history, haft_site_id site, int change)
{
    if (!history->retained) /* the call that ends the object reads it without the lock */
        history->retained = true;
    haft_retain_site *tally = history->tallies;
    while (tally && !(change < 0 && tally->balance > 0 && in_one_function(tally->site, site)))
        tally = tally->next;
    for (haft_retain_site *each = history->tallies; each && !tally; each = each->next)
        tally = each->site == site ? each : NULL;
    if (!tally && (tally = haft_malloc(sizeof *tally, HAFT_MEM_TABLES))) {
        *tally = (haft_retain_site){history->tallies, site, 0};
        history->tallies = tally;
    }
    if (tally)
        tally->balance += change;
}

void haft_checked_list_tallies(const haft_history *history, haft_leaks *leaks)
{
    for (const haft_retain_site *each = history->tallies; each; each = each->next)
        if (each->balance != 0)
            haft_leaks_add_tally(leaks, each->balance > 0 ? "retained" : "released", each->site,
                                 (uint64_t)(each->balance > 0 ? each->balance : -each->balance));
}

void haft_checked_validate(const haft_table *table, haft_page *page, bool discarding)
{
    const haft_table_params *const params = &table->layout.params;
    if (!page->histories || !haft_page_is_own(table, page))
        return;
    HAFT_EACH_PLACE (place, page) {
        haft_history *const history = &page->histories[place.index];
        if (haft_state_is_live(atomic_load(haft_place_state(place)))) {
            check_live(table, place, HAFT_SITE_UNKNOWN);
        } else if (history->poisoned) {
            check_freed(table, place, HAFT_SITE_UNKNOWN);
            haft_tool_forbid(haft_place_object(place) + params->kept_bytes,
                             params->object_size - params->kept_bytes);
            history->poisoned = !discarding;
        }
    }
}

bool haft_checked_lose(haft_table *table)
{
    haft_table_stats stats;
    if (!table->layout.checked || haft_table_get_stats(table, &stats) != HAFT_OK || stats.live == 0)
        return false;
    bool lost = false;
    haft_lock_take(&table->lock);
    HAFT_EACH_PAGE (page, table) {
        HAFT_EACH_PLACE (place, page) {
            if (!haft_state_is_live(atomic_load(haft_place_state(place))))
                continue;
            if (page->histories) {
                forget_tallies(&page->histories[place.index]);
                count_free(table, &page->histories[place.index]);
            }
            if (haft_page_is_own(table, page))
                haft_tool_object_lost(table, haft_place_object(place),
                                      table->layout.params.object_size, stats.live);
            lost |= haft_page_is_own(table, page);
        }
        if (page != table->direct)
            page->objects = NULL; /* it would keep the page's first object reachable */
    }
    haft_lock_drop(&table->lock);
    return lost;
}
