/* Tables come and go and may share a name, while a tool's variable is named once and its counter
 * must never fall. So each name has a row that its tables' figures are added to as they end. The
 * lock also keeps a table from being destroyed while a tool reads its statistics. */
#include "handlemem/census.h"

#include "base/lock.h"

typedef struct row {
    const char *name;
    haft_census ended;
} row;

typedef struct member {
    haft_table *table;
    row *counted_in;
} member;

/* Statistics are read under it, so it ranks before the tables' own locks. */
static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINALIZE);
static row rows[HAFT_CENSUS_LIMIT];
static atomic_size_t row_count;
static member members[HAFT_TABLE_LIMIT];
static size_t member_count;

void haft_census_enter(haft_table *table)
{
    haft_table_stats stats;
    if (haft_table_get_stats(table, &stats) != HAFT_OK)
        return;
    haft_lock_take(&lock);
    const size_t count = row_count;
    size_t number = 0;
    while (number < count && rows[number].name != stats.name) /* names are stored once */
        number++;
    if (number < HAFT_CENSUS_LIMIT) {
        if (number == count) {
            rows[number].name = stats.name;
            row_count = count + 1;
        }
        members[member_count++] = (member){table, &rows[number]};
    }
    haft_lock_drop(&lock);
}

static void add_table(haft_census *sum, haft_table *table)
{
    haft_table_stats stats = {0};
    haft_table_get_stats(table, &stats);
    sum->live += stats.live;
    sum->total += stats.total;
    if (stats.peak > sum->peak)
        sum->peak = stats.peak;
}

void haft_census_leave(haft_table *table)
{
    haft_lock_take(&lock);
    for (member *each = members; each < members + member_count; each++) {
        if (each->table == table) {
            add_table(&each->counted_in->ended, table);
            each->counted_in->ended.live = 0;
            *each = members[--member_count];
            break;
        }
    }
    haft_lock_drop(&lock);
}

const char *haft_census_name(size_t number)
{
    return number < row_count ? rows[number].name : NULL;
}

haft_census haft_census_count(size_t number)
{
    haft_lock_take(&lock);
    haft_census sum = rows[number].ended;
    for (const member *each = members; each < members + member_count; each++) {
        if (each->counted_in == &rows[number])
            add_table(&sum, each->table);
    }
    haft_lock_drop(&lock);
    return sum;
}
