/* The list of tables: creating them, the steps of ending them, which runtime/ puts in order, and
 * the counts of their objects by name for the tool interface. */
#include "handlemem/tables.h"

#include "base/pages.h"
#include "base/step.h"
#include "handlemem/attach.h"
#include "handlemem/checked.h"
#include "handlemem/costly.h"
#include "handlemem/exchange.h"
#include "handlemem/page.h"
#include "handlemem/pool.h"
#include "trmem/classes.h"
#include "valgrind/annotate.h"

haft_lock haft_tables_lock = HAFT_LOCK_INIT(HAFT_RANK_TABLES);

/* Filled from the start. The gdb script reads it too. */
static _Atomic(haft_table *) haft_table_list[HAFT_TABLE_LIMIT];

haft_table *haft_table_numbered(uint32_t id)
{
    return id < HAFT_TABLE_LIMIT ? atomic_load(&haft_table_list[id]) : NULL;
}

haft_table *haft_table_next(const haft_table *table)
{
    haft_table *next;
    for (uint32_t id = table ? table->id + 1 : 0; (next = haft_table_numbered(id)); id++)
        if (atomic_load(&next->open))
            break;
    return next;
}

bool haft_table_is_owned(const haft_table *table, const haft_table_choice *choice)
{
    return choice->of_any_owner ||
           (choice->table ? table == choice->table : table->layout.params.scope == choice->scope);
}

haft_table *haft_tables_next(const haft_table *table, const haft_table_choice *choice)
{
    haft_table *next = haft_table_next(table);
    for (; next; next = haft_table_next(next)) {
        const haft_lifetime lifetime =
            next->layout.params.persistent ? HAFT_LIFETIME_PROCESS : HAFT_LIFETIME_FINALIZE;
        if (lifetime & choice->lifetimes && haft_table_is_owned(next, choice))
            break;
    }
    return next;
}

haft_table *haft_tables_next_locking(const haft_table *table, const haft_table_choice *choice)
{
    haft_lock_take(&haft_tables_lock);
    haft_table *const next = haft_tables_next(table, choice);
    haft_lock_drop(&haft_tables_lock);
    return next;
}

/* Tables come and go and may share a name, while a tool's variable is named once and its counter
 * must never fall. So each name has a row, to which its tables' figures are added as they end. The
 * list's lock guards the rows. */
static struct row {
    const char *name; /* stored once, so equal names are equal pointers */
    haft_totals ended;
} rows[HAFT_TOTALS_LIMIT];
static atomic_size_t row_count;

/* The row of the table's name, which is added if it is new; NULL if there are too many. */
static struct row *row_of(const haft_table *table)
{
    size_t number = 0;
    while (number < row_count && rows[number].name != table->layout.params.name)
        number++;
    if (number == row_count && number < HAFT_TOTALS_LIMIT) {
        rows[number].name = table->layout.params.name;
        row_count = number + 1;
    }
    return number < row_count ? &rows[number] : NULL;
}

static void add_table(haft_totals *sum, haft_table *table)
{
    haft_table_stats stats = {0};
    haft_table_get_stats(table, &stats);
    sum->live += stats.live;
    sum->total += stats.total;
    sum->peak = haft_max(sum->peak, stats.peak);
}

const char *haft_totals_name(size_t number)
{
    return number < row_count ? rows[number].name : NULL;
}

haft_totals haft_totals_count(size_t number)
{
    haft_lock_take(&haft_tables_lock);
    haft_totals sum = {.peak = rows[number].ended.peak, .total = rows[number].ended.total};
    for (haft_table *table = NULL; (table = haft_table_next(table)) != NULL;) {
        if (table->layout.params.name == rows[number].name)
            add_table(&sum, table);
    }
    haft_lock_drop(&haft_tables_lock);
    return sum;
}

/* Without tracing, only this count tells a child's leaks from its parent's objects. */
static void note_inheritance(void)
{
    haft_table_stats stats;
    for (haft_table *table = NULL; (table = haft_table_next(table));) {
        table->reclaimers = table->central.trims = 0; /* those threads did not come along */
        for (haft_cache *cache = table->central.caches; cache; cache = cache->next)
            cache->view.claiming = 0;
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
    atomic_store(&haft_table_list[id], table);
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
        row_of(table);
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
    haft_lock_take(&haft_tables_lock);
    status = find_place(&created);
    if (status == HAFT_OK)
        status = open_table(created, &layout);
    haft_lock_drop(&haft_tables_lock);
    if (status == HAFT_OK)
        *table = created;
    return status;
}

/* One table's pages or slots may hold another's objects, so this goes round until nothing more is
 * let go. The user's callbacks run under no lock. */
static void shed_costly(const haft_table_choice *choice)
{
    for (bool again = true; again;) {
        again = false;
        for (haft_table *table = NULL; (table = haft_tables_next_locking(table, choice));) {
            HAFT_EACH_PAGE (page, table)
                again |= haft_costly_unmake(table, page, false);
            again |= table->layout.lent && haft_costly_trim(table) > 0;
        }
    }
}

void haft_tables_settle(const haft_table_choice *choice)
{
    if (!choice->at_exit)
        shed_costly(choice);
    haft_lock_take(&haft_tables_lock);
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));) {
        haft_lock_take(&table->lock);
        haft_exchange_reclaim(table);
        HAFT_EACH_PAGE (page, table)
            haft_checked_validate(table, page, false);
        haft_lock_drop(&table->lock);
    }
    haft_lock_drop(&haft_tables_lock);
}

void haft_tables_release(const haft_table_choice *choice)
{
    /* A slot's end may still use another table's objects, so all slots go before any page. */
    if (!choice->at_exit) {
        for (haft_table *table = NULL; (table = haft_tables_next_locking(table, choice));)
            HAFT_EACH_PAGE (page, table)
                haft_costly_unmake(table, page, true);
        for (haft_table *table = NULL; (table = haft_tables_next_locking(table, choice));)
            HAFT_EACH_PAGE (page, table)
                haft_costly_give_back(table, page);
    }
    haft_lock_take(&haft_tables_lock);
    bool lost = false;
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));)
        lost |= haft_checked_lose(table);
    if (lost)
        haft_tool_check_leaks();
    for (haft_table *table = NULL; (table = haft_tables_next(table, choice));) {
        struct row *const row = row_of(table);
        if (row)
            add_table(&row->ended, table);
        haft_lock_take(&table->lock);
        haft_tool_pool_destroyed(table);
        close_table(table);
        haft_lock_drop(&table->lock);
    }
    haft_lock_drop(&haft_tables_lock);
}
