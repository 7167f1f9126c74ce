/* One census of both objects and blocks, so that either can be listed under the other. */
#include "runtime/audit.h"

#include <haft/runtime.h>

#include "base/section.h"
#include "finding/record/store.h"
#include "finding/report.h"
#include "handlemem/audit.h"
#include "handlemem/tables.h"
#include "trmem/heap.h"

#include <stdlib.h>

/* The lock and the pause keep what was counted from being unmapped while it is searched. */
static haft_leaks take_census(uint32_t lifetimes, haft_mark since)
{
    haft_leaks live = {.since = since};
    if (!haft_tracing())
        return live;
    haft_tables_lock();
    for (haft_table *table = NULL; (table = haft_tables_next(table, lifetimes));)
        haft_table_list_live(table, &live);
    haft_sections_pause();
    haft_heap_census(&live, lifetimes);
    haft_leaks_find_roots(&live);
    haft_sections_resume();
    haft_tables_unlock();
    return live;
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
    haft_leaks leaks = take_census(lifetimes, since);
    const uint64_t listed = haft_leaks_report(&leaks, "leak", true);
    haft_leaks_clear(&leaks);
    haft_report_end(NULL, counted > 0);
    return counted + listed;
}

uint64_t haft_report_live(haft_mark since)
{
    haft_leaks live = take_census(HAFT_LIFETIME_FINALIZE | HAFT_LIFETIME_PROCESS, since);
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
