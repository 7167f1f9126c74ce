/* Creating tables, and the steps of ending them. runtime/ puts those steps in order. */
#include "handlemem/lifetime.h"

#include "base/pages.h"
#include "base/step.h"
#include "handlemem/attach.h"
#include "handlemem/audit.h"
#include "handlemem/checked.h"
#include "handlemem/exchange.h"
#include "handlemem/page.h"
#include "handlemem/pool.h"
#include "handlemem/reference.h"
#include "valgrind/annotate.h"

/* Without tracing, only this count tells a child's leaks from its parent's objects. */
static void note_inheritance(void)
{
    haft_table_stats stats;
    for (haft_table *table = NULL; (table = haft_table_next(table));) {
        table->reclaimers = table->central.trims = 0; /* those threads did not come along */
        if (haft_table_get_stats(table, &stats) == HAFT_OK)
            table->central.inherited = stats.live;
    }
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_TABLES, .in_child = note_inheritance};
    haft_fork_watch(&hooks);
}

static haft_table *map_table(uint32_t id)
{
    const uint32_t cache_count = haft_cache_count(id);
    const size_t size = HAFT_CACHES_START + cache_count * sizeof(haft_cache);
    haft_table *const table = haft_pages_map(size, 0);
    if (!table)
        return NULL;
    table->id = id;
    table->cache_count = cache_count;
    table->lock = (haft_lock)HAFT_LOCK_INIT(HAFT_RANK_TABLE);
    haft_tool_add_roots(table, size);
    haft_tables_add(table);
    return table;
}

/* A place whose tables have used up half of their references is not used again. */
static haft_status find_place(haft_table **table)
{
    for (uint32_t id = 0; id < HAFT_TABLE_LIMIT; id++) {
        *table = haft_table_numbered(id) ? haft_table_numbered(id) : map_table(id);
        if (!*table)
            return HAFT_ERR_NO_MEMORY;
        if (!atomic_load(&(*table)->open) && (*table)->first_epoch < 1U << (HAFT_EPOCH_BITS - 1))
            return HAFT_OK;
    }
    return HAFT_ERR_LIMIT;
}

/* What stays behind makes every call fail cleanly, and keeps the name for its finding. */
static void close_table(haft_table *table)
{
    atomic_store(&table->open, false);
    HAFT_STEP("destroy: closed");
    haft_pool_close(table, haft_caches_allocations(table));
    haft_caches_close(table);
    haft_pages_close(table);
    table->first_epoch = (uint32_t)haft_max(table->first_epoch, table->central.epochs_end);
    table->central = (struct haft_central){0};
    table->layout = (haft_layout){.params.name = table->layout.params.name,
                                  .params.scope = table->layout.params.scope};
}

static haft_status open_table(haft_table *table, const haft_layout *layout)
{
    haft_lock_take(&table->lock);
    table->layout = *layout;
    const bool opened = haft_pages_open(table) && haft_pool_open(table);
    if (opened) {
        haft_tool_pool_created(table, HAFT_RED_ZONE);
        atomic_store(&table->open, true);
        haft_totals_enter(table);
    } else {
        close_table(table);
    }
    haft_lock_drop(&table->lock);
    return opened ? HAFT_OK : HAFT_ERR_NO_MEMORY;
}

haft_status haft_table_create(const haft_table_params *params, haft_table **table)
{
    if (table)
        *table = NULL;
    if (!params || !table)
        return HAFT_ERR_ARGUMENT;
    haft_layout layout;
    haft_status status = haft_layout_plan(params, &layout);
    if (status != HAFT_OK)
        return status;

    haft_table *created;
    haft_tables_lock();
    status = find_place(&created);
    if (status == HAFT_OK)
        status = open_table(created, &layout);
    haft_tables_unlock();
    if (status == HAFT_OK)
        *table = created;
    return status;
}

void haft_tables_settle(const haft_table_choice *choice)
{
    haft_tables_lock();
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));) {
        haft_lock_take(&table->lock);
        haft_exchange_reclaim(table);
        for (uint32_t number = 0; number < haft_page_total(table); number++)
            haft_checked_validate(table, haft_page_numbered(table, number), false);
        haft_lock_drop(&table->lock);
    }
    haft_tables_unlock();
}

typedef struct losses {
    const haft_table *table;
    uint64_t live, lost;
} losses;

static bool lose_object(void *object, haft_handle handle, void *argument)
{
    losses *const counts = argument;
    const haft_slot_place place = haft_place_of_issued(counts->table, handle);
    if (place.page->histories) {
        haft_history *const history = &place.page->histories[place.index];
        haft_checked_forget_tallies(history);
        haft_checked_count_free(counts->table, history);
    }
    if (haft_page_is_own(counts->table, place.page)) {
        haft_tool_object_lost(counts->table, object, counts->table->layout.params.object_size,
                              counts->live);
        counts->lost++;
    }
    return true;
}

/* Returns whether the table had live objects to tell Valgrind of. */
static bool lose_objects(haft_table *table)
{
    haft_table_stats stats;
    if (!table->layout.checked || haft_table_get_stats(table, &stats) != HAFT_OK || stats.live == 0)
        return false;
    losses counts = {.table = table, .live = stats.live};
    haft_lock_take(&table->lock);
    haft_table_each(table, lose_object, &counts);
    /* These would keep the first object of each page reachable. */
    for (uint32_t number = 1; number < haft_page_total(table); number++)
        haft_page_numbered(table, number)->objects = NULL;
    haft_lock_drop(&table->lock);
    return counts.lost > 0;
}

void haft_tables_release(const haft_table_choice *choice)
{
    haft_tables_lock();
    bool lost = false;
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));)
        lost |= lose_objects(table);
    if (lost)
        haft_tool_check_leaks();
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));) {
        haft_totals_leave(table);
        haft_lock_take(&table->lock);
        haft_tool_pool_destroyed(table);
        close_table(table);
        haft_lock_drop(&table->lock);
    }
    haft_tables_unlock();
}
