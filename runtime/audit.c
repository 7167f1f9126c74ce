/* One census of both objects and blocks, so that either can be listed under the other. A table that
 * is destroyed takes its objects with it, so what they hold is listed then, and not again later. */
#include "runtime/audit.h"

#include <haft/runtime.h>

#include "base/hash.h"
#include "base/options.h"
#include "base/section.h"
#include "finding/mark.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "handlemem/audit.h"
#include "handlemem/table.h"
#include "handlemem/tables.h"
#include "trmem/heap.h"

#include <stdlib.h>

enum {
    EVERY_LIFETIME = HAFT_LIFETIME_FINALIZE | HAFT_LIFETIME_PROCESS
};

/* An allocation that was listed under a leaked object of a destroyed table. */
typedef struct listed {
    uint64_t number;
    UT_hash_handle hh;
} listed;

static haft_lock listed_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static listed *already_listed;

static bool was_not_listed(const haft_leak *item, void *unused)
{
    (void)unused;
    const listed *found;
    HASH_FIND(hh, already_listed, &item->number, sizeof item->number, found);
    return !found;
}

/* Returns how many it removed. */
static size_t drop_listed(haft_leaks *leaks)
{
    const size_t before = leaks->count;
    haft_lock_take(&listed_lock);
    if (already_listed)
        haft_leaks_filter(leaks, was_not_listed, NULL);
    haft_lock_drop(&listed_lock);
    return before - leaks->count;
}

/* Without memory, an item is only listed a second time. */
static void note_listed(const haft_leaks *leaks, size_t first)
{
    haft_lock_take(&listed_lock);
    listed *added;
    for (size_t i = first; i < leaks->count && (added = haft_raw_alloc(sizeof *added)); i++) {
        added->number = leaks->items[i].number;
        HASH_ADD(hh, already_listed, number, sizeof added->number, added);
        if (!added->hh.tbl)
            haft_raw_free(added);
    }
    haft_lock_drop(&listed_lock);
}

/* Adds what is live, but for the objects of @p left_out. Until end_census, nothing that was added
 * is unmapped, so it can be searched. */
static void begin_census(haft_leaks *live, uint32_t lifetimes, const haft_table *left_out)
{
    haft_tables_lock();
    for (haft_table *table = NULL; (table = haft_tables_next(table, lifetimes));)
        if (table != left_out)
            haft_table_list_live(table, live);
    haft_sections_pause();
    haft_heap_census(live, lifetimes);
}

static void end_census(haft_leaks *live)
{
    haft_leaks_find_roots(live);
    haft_sections_resume();
    haft_tables_unlock();
}

static haft_leaks take_census(uint32_t lifetimes, haft_mark since)
{
    haft_leaks live = {.since = since};
    if (haft_tracing()) {
        begin_census(&live, lifetimes, NULL);
        end_census(&live);
    }
    return live;
}

static uint64_t report_leaks(haft_leaks *leaks, uint64_t counted)
{
    const uint64_t reported = haft_leaks_report(leaks, "leak", true);
    haft_leaks_clear(leaks);
    haft_report_end(NULL, counted > 0);
    return counted + reported;
}

/* A report needs every lock dropped, but the walk passes tables that other threads may destroy,
 * such as the tool interface's. */
static haft_table *next_table(const haft_table *table, uint32_t lifetimes)
{
    haft_tables_lock();
    haft_table *const next = haft_tables_next(table, lifetimes);
    haft_tables_unlock();
    return next;
}

uint64_t haft_audit_leaks(uint32_t lifetimes, haft_mark since)
{
    uint64_t counted = 0;
    for (haft_table *table = NULL; (table = next_table(table, lifetimes));)
        counted += haft_table_report_count(table);
    haft_leaks leaks = {.since = since};
    size_t listed_earlier = 0;
    if (haft_tracing()) {
        begin_census(&leaks, lifetimes, NULL);
        listed_earlier = drop_listed(&leaks);
        end_census(&leaks);
    }
    return listed_earlier + report_leaks(&leaks, counted);
}

/* Adds to the objects of @p table, which are in @p leaks, what they hold. */
static void add_what_is_held(haft_leaks *leaks, const haft_table *table)
{
    const size_t own = leaks->count;
    const uint64_t unlisted_count = leaks->unlisted_count, unlisted_bytes = leaks->unlisted_bytes;
    begin_census(leaks, EVERY_LIFETIME, table);
    /* What could not be added is not known to be held. */
    leaks->unlisted_count = unlisted_count;
    leaks->unlisted_bytes = unlisted_bytes;
    drop_listed(leaks);
    haft_leaks_keep_held(leaks, own);
    end_census(leaks);
    note_listed(leaks, own);
}

haft_status haft_table_destroy(haft_table *table)
{
    if (!table)
        return HAFT_ERR_ARGUMENT;
    if (!atomic_load(&table->open))
        return HAFT_ERR_NO_TABLE;
    haft_table_settle(table);
    haft_leaks leaks = {.since = haft_mark_of_birth()};
    haft_table_list_live(table, &leaks);
    const size_t listed_earlier = drop_listed(&leaks);
    if (leaks.count)
        add_what_is_held(&leaks, table);
    const uint64_t leaked = listed_earlier + report_leaks(&leaks, haft_table_report_count(table));
    haft_table_release(table);
    return leaked && haft_option_value(HAFT_OPTION_FAIL_ON_LEAK) ? HAFT_ERR_LEAK : HAFT_OK;
}

uint64_t haft_report_live(haft_mark since)
{
    haft_leaks live = take_census(EVERY_LIFETIME, since);
    const uint64_t count = haft_leaks_report(&live, "live", false);
    haft_leaks_clear(&live);
    return count;
}

static int by_site_and_kind(const void *left, const void *right)
{
    const haft_leak *const a = left, *const b = right;
    return a->site != b->site ? (a->site < b->site ? -1 : 1) : strcmp(a->kind, b->kind);
}

uint64_t haft_audit_unfinished(uint32_t lifetimes, haft_mark since)
{
    haft_leaks live = take_census(lifetimes, since);
    if (live.count)
        qsort(live.items, live.count, sizeof *live.items, by_site_and_kind);
    haft_store_counter *counter = NULL;
    for (size_t i = 0; i < live.count; i++) {
        const haft_leak *const each = &live.items[i];
        if (i == 0 || by_site_and_kind(each - 1, each) != 0)
            counter = haft_store_counter_new(each->kind, haft_site_get(each->site), false);
        atomic_fetch_add(counter, 1);
    }
    const uint64_t count = live.count + live.unlisted_count;
    haft_leaks_clear(&live);
    return count;
}
