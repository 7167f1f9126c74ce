/* How long a stale handle stays refused. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <unistd.h>

SUITE(stale_handle);

typedef struct issue {
    haft_handle handle;
    uint32_t freed_after; /* so many allocations */
    uint32_t number;
} issue;

static int by_handle_then_age(const void *left, const void *right)
{
    const issue *const a = left, *const b = right;
    if (a->handle != b->handle)
        return a->handle < b->handle ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

/* The fewest allocations that lay between the free of a handle and its next issue. */
static uint32_t shortest_gap(issue *issues, uint32_t count)
{
    qsort(issues, count, sizeof *issues, by_handle_then_age);
    uint32_t shortest = UINT32_MAX;
    for (uint32_t i = 1; i < count; i++)
        if (issues[i].handle == issues[i - 1].handle)
            shortest = (uint32_t)haft_min(shortest, issues[i].number - issues[i - 1].freed_after);
    free(issues);
    return shortest;
}

/* The shortest gap while @p window objects are live. */
static uint32_t shortest_rest(haft_table *table, uint32_t window, uint32_t trim_every)
{
    const uint32_t count = (uint32_t)scaled(300000);
    issue *const issues = calloc(count, sizeof *issues);
    for (uint32_t i = 0; i < count + window; i++) {
        if (i >= window) {
            assert_ok(haft_object_free(table, issues[i - window].handle));
            issues[i - window].freed_after = i;
        }
        if (trim_every && i % trim_every == 0)
            haft_table_trim(table);
        if (i < count)
            issues[i] = (issue){new_object(table), 0, i};
    }
    assert_ok(haft_table_destroy(table));
    return shortest_gap(issues, count);
}

Test(stale_handle, stays_refused_for_65000_allocations_after_its_free)
{
    static const struct {
        size_t max_objects;
        uint32_t caller_bits, window, trim_every;
        bool counted;
    } rows[] = {
        {1 << 20, 0, 1, 0, false},   {1 << 20, 0, 300, 0, false}, {1 << 20, 0, 1, 997, false},
        {1 << 24, 0, 1, 0, false},   {1 << 26, 0, 7, 0, false},   {1 << 24, 0, 64, 4001, true},
        {1 << 16, 8, 100, 0, false}, {16, 0, 15, 0, false},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++) {
        const uint32_t rest = shortest_rest(
            new_table(.kind = (uint32_t)i % 2, .object_size = 8, .max_objects = rows[i].max_objects,
                      .caller_bits = rows[i].caller_bits, .counted = rows[i].counted),
            rows[i].window, rows[i].trim_every);
        cr_assert(rest >= 65000, "row %zu: a handle came again after %u allocations", i, rest);
    }
}

/* Slots that are used together are spent together, and are replaced many at a time. */
Test(stale_handle, stays_refused_as_long_and_the_peak_exact_when_objects_come_in_rounds)
{
    for (size_t bits = 22; bits <= 26; bits += 2) {
        haft_table *const table = new_table(.object_size = 8, .max_objects = (size_t)1 << bits);
        const uint32_t count = (uint32_t)scaled(300000);
        issue *const issues = calloc(count, sizeof *issues);
        uint64_t seed = bits, peak = 0;
        for (uint32_t made = 0; made < count;) {
            const uint32_t first = made, most = 30 + made / (count / 150);
            const uint32_t height = (uint32_t)haft_min(count - made, most - draw(&seed, 20));
            for (; made < first + height; made++)
                issues[made] = (issue){new_object(table), first + height, made};
            for (uint32_t i = first; i < made; i++)
                assert_ok(haft_object_free(table, issues[i].handle));
            peak = haft_max(peak, height);
            assert_number(table_stats(table).peak, peak);
        }
        cr_assert(table_stats(table).bytes < 8 << 20, "resting slots never come back");
        assert_ok(haft_table_destroy(table));
        const uint32_t rest = shortest_gap(issues, count);
        cr_assert(rest >= 65000, "2^%zu slots: a handle came again after %u", bits, rest);
    }
}

/* Each life of the table has up to @p longest objects, some of them live at once. */
static uint32_t shortest_rest_over_lives(size_t max_objects, uint32_t longest, uint32_t count)
{
    issue *const issues = calloc(count, sizeof *issues);
    uint64_t seed = max_objects;
    for (uint32_t made = 0; made < count;) {
        assert_ok(haft_init());
        haft_table *const table =
            new_table(.kind = 1, .object_size = 8 << draw(&seed, 4), .max_objects = max_objects);
        const uint32_t end = (uint32_t)haft_min(count, made + 1 + draw(&seed, longest));
        const uint64_t at_once = 1 + draw(&seed, 2) * draw(&seed, 40);
        for (uint32_t freed = made; freed < end;) {
            if (made < end && made - freed < at_once) {
                issues[made] = (issue){new_object(table), 0, made};
                made++;
                continue;
            }
            assert_ok(haft_object_free(table, issues[freed].handle));
            issues[freed++].freed_after = made;
        }
        cr_assert(table_stats(table).bytes < 32 << 20, "resting slots never come back");
        if (draw(&seed, 4) == 0)
            haft_table_trim(table);
        if (draw(&seed, 2))
            assert_ok(haft_table_destroy(table));
        assert_ok(haft_finalize());
    }
    return shortest_gap(issues, count);
}

Test(stale_handle, stays_refused_as_long_across_restarts_and_new_tables)
{
    static const struct {
        size_t max_objects;
        uint32_t longest, count;
    } rows[] = {
        {0, 1, 1000},
        {0, 3000, 300000},
        {64, 300, 20000},
        {1 << 14, 3000, 100000},
        {1 << 24, 9000, 300000},
        {1 << 26, 30000, 500000},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(rows); i++) {
        const uint32_t rest = shortest_rest_over_lives(rows[i].max_objects, rows[i].longest,
                                                       (uint32_t)scaled(rows[i].count));
        cr_assert(rest >= 65000, "row %zu: a handle came again after %u allocations", i, rest);
    }
}

Test(stale_handle, of_a_leaked_object_is_refused_by_the_next_table)
{
    LEAKS_OBJECTS();
    mute_findings();
    haft_handle leaked[200];
    for (size_t life = 0; life < HAFT_COUNT_OF(leaked); life++) {
        haft_table *const table = new_table(.kind = 1);
        leaked[life] = new_object(table);
        for (size_t earlier = 0; earlier < life; earlier++)
            cr_assert_null(haft_object_get(table, leaked[earlier]));
        assert_ok(haft_table_destroy(table));
    }
}

Test(stale_handle, resting_slots_are_used_again_so_churn_needs_little_memory)
{
    haft_table *const table = new_table(.kind = 1);
    for (size_t i = 0; i < scaled(3000000); i++)
        assert_ok(haft_object_free(table, new_object(table)));
    cr_assert(table_stats(table).bytes < 1 << 20);
}

Test(stale_handle, stays_refused_across_a_trim)
{
    /* The generations of a trimmed page are saved in one, two or three bytes. */
    static const size_t limits[] = {1 << 26, 1 << 20, 1 << 18, 1 << 12, 1 << 10};
    for (size_t row = 0; row < HAFT_COUNT_OF(limits); row++) {
        haft_table *const table = new_table(.kind = 0, .max_objects = limits[row]);
        enum {
            COUNT = 1000,
            ROUNDS = 3
        };
        static haft_handle stale[ROUNDS][COUNT];
        for (int round = 0; round < ROUNDS; round++) {
            for (int i = 0; i < COUNT; i++)
                stale[round][i] = new_object(table);
            for (int i = 0; i < round * COUNT; i++)
                cr_assert_null(haft_object_get(table, stale[i / COUNT][i % COUNT]));
            for (int i = 0; i < COUNT; i++)
                assert_ok(haft_object_free(table, stale[round][i]));
            /* The system page of slot 0 stays, and a large one holds all of these. */
            cr_assert(haft_table_trim(table) > 0 || getpagesize() >= 64 << 10);
            assert_number(table_stats(table).pages, 0);
            cr_assert_null(haft_object_get(table, HAFT_HANDLE_NULL));
            for (int i = 0; i < COUNT; i++)
                assert_status(haft_handle_check(table, stale[round][i]), HAFT_ERR_FREED);
        }
    }
}
