/* Tables come and go and may share a name, while a tool's variable is named once and its counter
 * must never fall. So each name has a row that its tables' figures are added to as they end. The
 * lock of the list of tables guards the rows, and keeps a table while it is counted. */
#include "handlemem/totals.h"

#include "handlemem/table.h"
#include "handlemem/tables.h"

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
