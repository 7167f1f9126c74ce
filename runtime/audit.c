/* The leak audit: lists what is still live, and reports it. One census of both objects and
 * blocks, so that either can be listed under the other. The process, each scope and each
 * destroyed table are audited apart. The last two also list what their leaks hold of the rest,
 * since that cannot be told once the objects are gone; it is not listed again. */
#include "runtime/audit.h"

#include <haft/runtime.h>

#include "base/hash.h"
#include "base/options.h"
#include "base/section.h"
#include "finding/mark.h"
#include "finding/report.h"
#include "handlemem/table.h"
#include "trmem/heap.h"

enum {
    EVERY_LIFETIME = HAFT_LIFETIME_FINALIZE | HAFT_LIFETIME_PROCESS
};

/* What an audit is about: one table, the tables and classes of one scope, or everything. */
typedef haft_table_choice subject;

/* An allocation that was listed under a leak of an earlier audit. */
typedef struct listed {
    uint64_t number;
    const haft_scope *scope; /* of that audit */
    UT_hash_handle hh;
} listed;

static haft_lock listed_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static listed *already_listed;

typedef struct census {
    const subject *about;
    haft_mark since;
    haft_leaks leaks;
    size_t own_objects;      /* these come first, then other objects, then blocks */
    uint64_t listed_earlier; /* for the same scope, and so still its leaks */
} census;

static bool was_not_listed(const haft_leak *item, void *argument)
{
    census *const taken = argument;
    const listed *found;
    HASH_FIND(hh, already_listed, &item->number, sizeof item->number, found);
    taken->listed_earlier += found && found->scope == taken->about->scope;
    return !found;
}

static void drop_listed(census *taken)
{
    haft_lock_take(&listed_lock);
    if (already_listed && !taken->about->of_any_owner)
        haft_leaks_filter(&taken->leaks, was_not_listed, taken);
    haft_lock_drop(&listed_lock);
}

static bool is_own(const haft_leak *item, void *argument)
{
    const census *const taken = argument;
    const subject *const about = taken->about;
    if (item->handle)
        return item < &taken->leaks.items[taken->own_objects];
    return !about->table && haft_class_scope(item->mem_class) == about->scope &&
           haft_class_lifetime(item->mem_class) & about->lifetimes && item->number > taken->since;
}

/* Another scope's things are left to that scope's own audit. */
static bool may_be_held(const subject *about, const haft_scope *owner)
{
    return !owner || owner == about->scope;
}

static bool is_not_of_another_scope(const haft_leak *item, void *argument)
{
    return item->handle ||
           may_be_held(((const census *)argument)->about, haft_class_scope(item->mem_class));
}

/* Without memory, an item is only listed a second time. */
static void note_what_is_held(census *taken)
{
    haft_lock_take(&listed_lock);
    for (size_t i = taken->own_objects; i < taken->leaks.count; i++) {
        const haft_leak *const item = &taken->leaks.items[i];
        listed *const added = is_own(item, taken) ? NULL : haft_raw_alloc(sizeof *added);
        if (!added)
            continue;
        *added = (listed){.number = item->number, .scope = taken->about->scope};
        HASH_ADD(hh, already_listed, number, sizeof added->number, added);
        if (!added->hh.tbl)
            haft_raw_free(added);
    }
    haft_lock_drop(&listed_lock);
}

/* In each census below, the tables' lock and the pause keep what was listed from being unmapped
 * while it is searched. */
static void list_own_objects(census *taken)
{
    for (haft_table *table = NULL; (table = haft_tables_next(table, taken->about));)
        haft_table_list_live(table, &taken->leaks);
    drop_listed(taken);
    taken->own_objects = taken->leaks.count;
}

static census census_of_own(const subject *about, haft_mark since, bool with_roots)
{
    census taken = {about, since, .leaks = {.since = since, .scope = about->scope}};
    if (!haft_tracing())
        return taken;
    haft_lock_take(&haft_tables_lock);
    list_own_objects(&taken);
    if (!about->table) {
        haft_sections_pause();
        haft_heap_census(&taken.leaks, about->lifetimes);
        if (taken.leaks.count > taken.own_objects && !about->of_any_owner) {
            haft_leaks_filter(&taken.leaks, is_own, &taken);
            drop_listed(&taken);
        }
        if (with_roots)
            haft_leaks_find_roots(&taken.leaks);
        haft_sections_resume();
    }
    haft_lock_drop(&haft_tables_lock);
    return taken;
}

/* This lists nearly everything, so it is only taken where there are leaks. */
static haft_leaks census_with_what_is_held(const subject *about, haft_mark since)
{
    census taken = {about, since, .leaks = {.since = haft_mark_of_birth(), .scope = about->scope}};
    haft_lock_take(&haft_tables_lock);
    list_own_objects(&taken);
    for (haft_table *table = NULL; (table = haft_table_next(table));)
        if (!haft_table_is_owned(table, about) && may_be_held(about, table->layout.params.scope))
            haft_table_list_live(table, &taken.leaks);
    haft_sections_pause();
    haft_heap_census(&taken.leaks, EVERY_LIFETIME);
    haft_leaks_filter(&taken.leaks, is_not_of_another_scope, &taken);
    drop_listed(&taken);
    const bool complete = haft_leaks_keep_held(&taken.leaks, is_own, &taken);
    if (complete)
        haft_leaks_find_roots(&taken.leaks);
    haft_sections_resume();
    haft_lock_drop(&haft_tables_lock);
    if (complete)
        note_what_is_held(&taken);
    else
        haft_leaks_clear(&taken.leaks);
    return taken.leaks;
}

/* Untraced tables can only count their leaks. */
bool haft_audit_leaks(const subject *about, haft_mark since)
{
    uint64_t counted = 0;
    for (haft_table *table = NULL; (table = haft_tables_next_locking(table, about));)
        counted += haft_table_report_count(table);
    census own = census_of_own(about, since, !about->scope);
    haft_leaks with_held = {0};
    if (own.leaks.count && (about->table || about->scope))
        with_held = census_with_what_is_held(about, since);
    const uint64_t reported =
        haft_leaks_report(with_held.count ? &with_held : &own.leaks, "leak", true);
    haft_leaks_clear(&with_held);
    haft_leaks_clear(&own.leaks);
    haft_report_end(NULL, counted > 0);
    return counted + own.listed_earlier + reported > 0 &&
           haft_option_value(HAFT_OPTION_FAIL_ON_LEAK);
}

haft_status haft_table_destroy(haft_table *table)
{
    if (!table)
        return HAFT_ERR_ARGUMENT;
    if (!atomic_load(&table->open))
        return HAFT_ERR_NO_TABLE;
    const subject about = {EVERY_LIFETIME, .table = table, .scope = table->layout.params.scope};
    haft_tables_settle(&about);
    const bool failed = haft_audit_leaks(&about, haft_mark_of_birth());
    haft_tables_release(&about);
    return failed ? HAFT_ERR_LEAK : HAFT_OK;
}

uint64_t haft_report_live(haft_mark since)
{
    const subject everything = {EVERY_LIFETIME, .of_any_owner = true};
    haft_leaks live = census_of_own(&everything, since, true).leaks;
    const uint64_t count = haft_leaks_report(&live, "live", false);
    haft_leaks_clear(&live);
    return count;
}

uint64_t haft_audit_unfinished(haft_mark since)
{
    const subject everything = {HAFT_LIFETIME_FINALIZE, .of_any_owner = true};
    haft_leaks live = census_of_own(&everything, since, false).leaks;
    const uint64_t count = live.count + live.unlisted_count;
    haft_leaks_clear(&live);
    return count;
}
