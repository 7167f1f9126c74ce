/* What handles and references look like, and how long a stale one stays refused. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <unistd.h>

SUITE(handle);

Test(handle, has_the_layout_of_mpich_for_every_kind)
{
    for (uint32_t kind = 0; kind < 16; kind++) {
        haft_table *const table = new_table(.kind = kind, .max_objects = 1 << 24);
        for (int i = 0; i < 300; i++) { /* through several wraps of the generation */
            const haft_handle handle = new_object(table);
            assert_number(handle >> 26, 3 << 4 | kind);
            assert_number(haft_handle_storage(handle), HAFT_STORAGE_INDIRECT);
            assert_number(haft_handle_kind(handle), kind);
            assert_ok(haft_object_free(table, handle));
        }
        assert_ok(haft_table_destroy(table));
    }
}

Test(handle, says_why_it_is_invalid)
{
    haft_table *const table = new_table(.kind = 11);
    const haft_handle live = new_object(table), freed = new_object(table);
    assert_ok(haft_object_free(table, freed));
    assert_ok(haft_handle_check(table, live));
    assert_status(haft_handle_check(table, freed), HAFT_ERR_FREED);
    assert_status(haft_handle_check(table, HAFT_HANDLE_NULL), HAFT_ERR_NULL_HANDLE);
    assert_status(haft_handle_check(table, 11U << 26), HAFT_ERR_NULL_HANDLE);
    assert_status(haft_handle_check(table, live ^ 1U << 26), HAFT_ERR_WRONG_KIND);
    const haft_handle never[] = {live + 2,          live + 900000,   live + (1 << 20),
                                 freed + (1 << 20), live ^ 1U << 30, live ^ 1U << 31};
    for (size_t i = 0; i < HAFT_COUNT_OF(never); i++)
        assert_status(haft_handle_check(table, never[i]), HAFT_ERR_NEVER_ISSUED);
    assert_ok(haft_object_free(table, live));
}

static void try_value(haft_table *table, haft_handle value, haft_handle live)
{
    if (value != live && (haft_object_get(table, value) || haft_object_lookup(table, value) ||
                          haft_object_free(table, value) == HAFT_OK))
        cr_assert_fail("0x%08x was accepted", value);
}

Test(handle, of_any_other_value_neither_resolves_nor_frees)
{
    mute_findings();
    uint64_t seed = 1;
    for (int counted = 0; counted < 2; counted++) {
        haft_table *const table = new_table(.kind = counted ? 15 : 0, .counted = counted);
        try_value(table, 0, 1);
        const haft_handle freed = new_object(table), live = new_object(table);
        assert_ok(haft_object_free(table, freed));
        for (uint32_t small = 0; small < scaled(4096); small++) {
            try_value(table, small, live);
            try_value(table, ~small, live);
        }
        for (int bit = 0; bit < 32; bit++) {
            try_value(table, live ^ 1U << bit, live);
            try_value(table, freed ^ 1U << bit, live);
        }
        try_value(table, ~live, live);
        try_value(table, ~freed, live);
        for (size_t i = 0; i < scaled(50000); i++)
            try_value(table, (haft_handle)draw(&seed, UINT64_C(1) << 32), live);
        assert_ok(haft_object_free(table, live));
        assert_number(table_stats(table).live, 0);
    }
}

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

Test(handle, stays_refused_for_65000_allocations_after_its_free)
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
Test(handle, stays_refused_as_long_and_the_peak_exact_when_objects_come_in_rounds)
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

Test(handle, stays_refused_as_long_across_restarts_and_new_tables)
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

Test(handle, of_a_leaked_object_is_refused_by_the_next_table)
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

Test(handle, is_found_from_the_start_of_a_live_object_and_from_no_other_pointer)
{
    static char builtin[2][56], direct[2][56];
    haft_table *const other = new_table(.kind = 1);
    haft_table *const table = new_table(.kind = 1, .builtin_objects = builtin, .builtin_count = 2,
                                        .direct_objects = direct, .direct_count = 2);
    assert_number(haft_object_handle(table, builtin[1]), HAFT_BUILTIN_HANDLE(1, 1));
    assert_number(haft_object_handle(table, direct[0]), HAFT_HANDLE_NULL);
    const size_t count = scaled(60000);
    haft_handle *const handles = new_objects(table, count), foreign = new_object(other);
    char *object = NULL;
    for (size_t i = 0; i < count; i++) {
        object = haft_object_get(table, handles[i]);
        assert_number(haft_object_handle(table, object), handles[i]);
        assert_number(haft_object_handle(table, object + 1 + i % 55), HAFT_HANDLE_NULL);
        assert_ok(haft_object_free(table, handles[i]));
        assert_number(haft_object_handle(table, object), HAFT_HANDLE_NULL);
    }
    const void *const strays[] = {NULL,
                                  builtin[0] + 8,
                                  (void *)UINTPTR_MAX,
                                  (void *)64,
                                  handles,
                                  table,
                                  haft_object_get(other, foreign)};
    for (size_t i = 0; i < HAFT_COUNT_OF(strays); i++)
        assert_number(haft_object_handle(table, strays[i]), HAFT_HANDLE_NULL);
    for (uintptr_t past = 0; past < 1 << 27; past += 65536 + 32)
        assert_number(haft_object_handle(table, (void *)((uintptr_t)object + past)), 0);
    assert_ok(haft_table_destroy(table));
    assert_number(haft_object_handle(table, object), HAFT_HANDLE_NULL);
    assert_number(haft_object_handle(table, builtin[0]), HAFT_HANDLE_NULL);
    cr_assert_null(haft_object_get(table, HAFT_BUILTIN_HANDLE(1, 0)));
    assert_number(haft_object_handle(NULL, object), HAFT_HANDLE_NULL);
    assert_ok(haft_object_free(other, foreign));
    free(handles);
}

Test(handle, resting_slots_are_used_again_so_churn_needs_little_memory)
{
    haft_table *const table = new_table(.kind = 1);
    for (size_t i = 0; i < scaled(3000000); i++)
        assert_ok(haft_object_free(table, new_object(table)));
    cr_assert(table_stats(table).bytes < 1 << 20);
}

Test(handle, stays_refused_across_a_trim)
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

Test(handle, of_one_table_does_not_resolve_in_another_of_its_kind)
{
    haft_table *tables[8];
    haft_handle handles[8];
    for (int i = 0; i < 8; i++)
        handles[i] = new_object(tables[i] = new_table(.kind = 3));
    for (int i = 0; i < 64; i++)
        assert_number(haft_object_get(tables[i / 8], handles[i % 8]) != NULL, i / 8 == i % 8);
    for (int i = 0; i < 8; i++) {
        assert_ok(haft_object_free(tables[i], handles[i]));
        assert_ok(haft_table_destroy(tables[i]));
        haft_table *const again = new_table(.kind = 3);
        const haft_handle fresh = new_object(again);
        cr_assert_null(haft_object_get(again, handles[i]));
        assert_ok(haft_object_free(again, fresh));
    }
}

Test(handle, of_a_builtin_object_always_resolves_and_never_leaks)
{
    static char builtin[3][56];
    assert_ok(haft_init());
    set_option("HAFT_FAIL_ON_LEAK", "1");
    haft_table *const table =
        new_table(.kind = 1, .counted = true, .builtin_objects = builtin, .builtin_count = 3);
    assert_number(HAFT_BUILTIN_HANDLE(1, 0), 0x44000000); /* MPICH's MPI_COMM_WORLD */
    for (uint32_t i = 0; i < 3; i++)
        cr_assert(haft_object_use(table, HAFT_BUILTIN_HANDLE(1, i)) == builtin[i]);
    assert_status(haft_handle_check(table, HAFT_BUILTIN_HANDLE(1, 3)), HAFT_ERR_NEVER_ISSUED);
    assert_status(haft_handle_check(table, HAFT_BUILTIN_HANDLE(2, 0)), HAFT_ERR_WRONG_KIND);

    assert_ok(haft_object_release(table, HAFT_BUILTIN_HANDLE(1, 0)));
    assert_ok(haft_object_retain(table, HAFT_BUILTIN_HANDLE(1, 1)));
    assert_ok(haft_object_retain(table, HAFT_BUILTIN_HANDLE(1, 1)));
    assert_number(haft_object_retains(table, HAFT_BUILTIN_HANDLE(1, 1)), 0);
    assert_ok(haft_finalize());
}

Test(handle, direct_objects_come_first_and_again_only_when_the_table_is_full)
{
    static char direct[4][56];
    mute_findings();
    haft_table *const table =
        new_table(.kind = 2, .max_objects = 10, .direct_objects = direct, .direct_count = 4);
    haft_handle handle;
    for (uint32_t i = 0; i < 4; i++) {
        cr_assert(haft_object_alloc(table, &handle) == direct[i]);
        assert_number(handle, 0x88000000 + i);
        assert_ok(haft_object_free(table, handle));
        assert_status(haft_object_free(table, handle), HAFT_ERR_FREED);
    }
    assert_status(haft_handle_check(table, 0x88000004), HAFT_ERR_NEVER_ISSUED);
    haft_handle *const handles = new_objects(table, 10);
    for (int i = 0; i < 10; i++)
        assert_number(haft_handle_storage(handles[i]),
                      i < 6 ? HAFT_STORAGE_INDIRECT : HAFT_STORAGE_DIRECT);
    assert_refused(haft_object_alloc(table, &handle), ENOSPC);
    free_objects(table, handles, 10);

    haft_table *const only_direct =
        new_table(.max_objects = 4, .direct_objects = direct, .direct_count = 4);
    for (int round = 0; round < 2; round++) {
        haft_handle *const all = new_objects(only_direct, 4);
        assert_refused(haft_object_alloc(only_direct, &handle), ENOSPC);
        free_objects(only_direct, all, 4);
    }
}

Test(handle, leaves_the_callers_bits_clear)
{
    haft_table *const table = new_table(.caller_bits = 6, .max_objects = 1 << 16);
    for (size_t i = 0; i < scaled(100000); i++) {
        const haft_handle handle = new_object(table);
        assert_number(handle >> 20 & 63, 0);
        assert_status(haft_handle_check(table, handle | 1 << 20), HAFT_ERR_NEVER_ISSUED);
        assert_ok(haft_object_free(table, handle));
    }
    assert_number(table_stats(new_table(.caller_bits = 20)).max_objects, 64);
}

Test(handle, kept_bytes_may_be_used_after_the_free)
{
    haft_table *const table = new_table(.kept_bytes = 8, .max_objects = 1);
    for (int i = 0; i < 3; i++) {
        haft_handle handle;
        char *const object = memset(haft_object_alloc(table, &handle), 7, 56);
        assert_ok(haft_object_free(table, handle));
        cr_assert(is_filled(object, 8, 7));
        memset(object, 9, 8);
        cr_assert_null(haft_object_get(table, handle));
    }
    assert_ok(haft_table_destroy(table));
}

SUITE(reference);

static haft_reference reference_to(haft_table *table, haft_handle handle)
{
    haft_reference reference;
    assert_ok(haft_reference_take(table, handle, &reference));
    cr_assert(reference != 0);
    return reference;
}

Test(reference, names_its_object_table_and_handle_until_the_free)
{
    static char builtin[56], direct[56];
    haft_table *const other = new_table(.kind = 4);
    haft_table *const table = new_table(.kind = 4, .builtin_objects = builtin, .builtin_count = 1,
                                        .direct_objects = direct, .direct_count = 1);
    const haft_handle first = new_object(table);
    const haft_handle handles[] = {HAFT_BUILTIN_HANDLE(4, 0), first, new_object(table)};
    for (int i = 0; i < 3; i++) {
        haft_reference reference = reference_to(table, handles[i]);
        assert_number(reference_to(table, handles[i]), reference);
        haft_table *named = other;
        haft_handle handle;
        cr_assert(haft_reference_get(reference, &named, &handle) ==
                  haft_object_get(table, handles[i]));
        cr_assert(named == table && handle == handles[i]);
        if (i == 0)
            continue;
        assert_ok(haft_object_free(table, handle));
        cr_assert(!haft_reference_get(reference, &named, &handle) && !named && !handle);
        assert_status(haft_reference_take(table, handles[i], &reference), HAFT_ERR_FREED);
        assert_number(reference, 0);
    }
    assert_status(haft_reference_take(table, handles[0], NULL), HAFT_ERR_ARGUMENT);
}

static void check_no_repeat(haft_table *table, size_t rounds)
{
    static haft_reference earlier[2000];
    static size_t count;
    for (size_t round = 0; round < rounds; round++) {
        const haft_handle handle = new_object(table);
        /* An object may also come and go with no reference taken. */
        const haft_reference reference = round % 3 != 2 ? reference_to(table, handle) : 0;
        for (size_t i = 0; i < count; i++)
            if (earlier[i] == reference || haft_reference_get(earlier[i], NULL, NULL))
                cr_assert_fail("reference %zu came back in round %zu", i, round);
        if (reference)
            earlier[count++] = reference;
        assert_ok(haft_object_free(table, handle));
        if (round % 7 == 0)
            haft_table_trim(table);
    }
    assert_ok(haft_table_destroy(table));
}

Test(reference, never_repeats_even_where_the_handle_does)
{
    static char direct[56];
    for (int again = 0; again < 3; again++) { /* these take each other's place */
        check_no_repeat(new_table(.max_objects = 2, .caller_bits = 20), 100);
        check_no_repeat(new_table(.max_objects = 1, .caller_bits = 18), 100);
        check_no_repeat(new_table(.max_objects = 1, .direct_objects = direct, .direct_count = 1),
                        20);
    }
}

Test(reference, of_any_other_value_does_not_resolve)
{
    haft_table *const table = new_table(.kind = 1);
    const haft_handle handle = new_object(table);
    const haft_reference reference = reference_to(table, handle);
    uint64_t seed = 2;
    cr_assert_null(haft_reference_get(0, NULL, NULL));
    for (int bit = 0; bit < 64; bit++)
        cr_assert_null(haft_reference_get(reference ^ UINT64_C(1) << bit, NULL, NULL));
    for (size_t i = 0; i < scaled(100000); i++)
        cr_assert_null(haft_reference_get(draw(&seed, UINT64_MAX) >> i % 24, NULL, NULL));
    assert_ok(haft_object_free(table, handle));
}
