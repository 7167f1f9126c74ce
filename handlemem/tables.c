/* The list of tables, and the counts of objects by table name for the tool interface. */
#include "handlemem/tables.h"

#include "handlemem/table.h"
#include "trmem/classes.h"

static haft_lock list_lock = HAFT_LOCK_INIT(HAFT_RANK_TABLES);

/* Filled from the start. The gdb script reads it too. */
static _Atomic(haft_table *) haft_table_list[HAFT_TABLE_LIMIT];

haft_table *haft_table_numbered(uint32_t id)
{
    return id < HAFT_TABLE_LIMIT ? atomic_load(&haft_table_list[id]) : NULL;
}

void haft_tables_lock(void)
{
    haft_lock_take(&list_lock);
}

void haft_tables_unlock(void)
{
    haft_lock_drop(&list_lock);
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
    haft_tables_lock();
    haft_table *const next = haft_tables_next(table, choice);
    haft_tables_unlock();
    return next;
}

void haft_tables_add(haft_table *table)
{
    atomic_store(&haft_table_list[table->id], table);
}

/* Tables come and go and may share a name, while a tool's variable is named once and its counter
 * must never fall. So each name has a row, to which its tables' figures are added as they end. The
 * list's lock guards the rows. */
static struct row {
    const char *name; /* stored once, so equal names are equal pointers */
    haft_totals ended;
} rows[HAFT_TOTALS_LIMIT];
static atomic_size_t row_count;

static size_t number_of(const haft_table *table)
{
    size_t number = 0;
    while (number < row_count && rows[number].name != table->layout.params.name)
        number++;
    return number;
}

void haft_totals_enter(const haft_table *table)
{
    const size_t number = number_of(table);
    if (number == row_count && number < HAFT_TOTALS_LIMIT) {
        rows[number].name = table->layout.params.name;
        row_count = number + 1;
    }
}

static void add_table(haft_totals *sum, haft_table *table)
{
    haft_table_stats stats = {0};
    haft_table_get_stats(table, &stats);
    sum->live += stats.live;
    sum->total += stats.total;
    if (stats.peak > sum->peak)
        sum->peak = stats.peak;
}

void haft_totals_leave(haft_table *table)
{
    const size_t number = number_of(table);
    if (number < row_count) {
        add_table(&rows[number].ended, table);
        rows[number].ended.live = 0;
    }
}

const char *haft_totals_name(size_t number)
{
    return number < row_count ? rows[number].name : NULL;
}

haft_totals haft_totals_count(size_t number)
{
    haft_tables_lock();
    haft_totals sum = rows[number].ended;
    for (haft_table *table = NULL; (table = haft_table_next(table)) != NULL;) {
        if (table->layout.params.name == rows[number].name)
            add_table(&sum, table);
    }
    haft_tables_unlock();
    return sum;
}
