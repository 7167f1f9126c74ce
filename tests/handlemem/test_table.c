/* Creating tables, and what their objects, statistics and iteration promise. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(table);

Test(table, refuses_parameters_out_of_range)
{
    static char array[64];
    const char *const long_name =
        "a name of sixty-four characters, which is just one too many.....";
    const haft_table_params bad[] = {
        {.object_size = 8},
        {.name = "", .object_size = 8},
        {.name = long_name, .object_size = 8},
        {.name = "t"},
        {.name = "t", .object_size = (1 << 30) + 1},
        {.name = "t", .object_size = SIZE_MAX},
        {.name = "t", .object_size = 8, .kind = 16},
        {.name = "t", .object_size = 8, .max_objects = (1 << 26) + 1},
        {.name = "t", .object_size = 8, .alignment = 24},
        {.name = "t", .object_size = 8, .alignment = 4 << 20},
        {.name = "t", .object_size = 8, .builtin_count = 1},
        {.name = "t", .object_size = 8, .direct_count = 1},
        {.name = "t", .object_size = 8, .direct_objects = array, .direct_count = 4097},
        {.name = "t",
         .object_size = 8,
         .direct_objects = array,
         .direct_count = 8,
         .max_objects = 7},
        {.name = "t", .object_size = 8, .caller_bits = 21},
        {.name = "t", .object_size = 8, .caller_bits = 10, .max_objects = (1 << 16) + 1},
        {.name = "t", .object_size = 8, .kept_bytes = 9},
    };
    for (size_t i = 0; i < HAFT_COUNT_OF(bad); i++) {
        haft_table *table = (haft_table *)array;
        cr_assert(haft_table_create(&bad[i], &table) == HAFT_ERR_ARGUMENT && !table, "row %zu", i);
    }
    haft_table *table;
    assert_status(haft_table_create(NULL, &table), HAFT_ERR_ARGUMENT);
    assert_status(haft_table_create(&(haft_table_params){.name = "t", .object_size = 8}, NULL),
                  HAFT_ERR_ARGUMENT);
    cr_assert_null(haft_table_next(NULL));
    cr_assert_str_eq(table_stats(new_table(.name = long_name + 1)).name, long_name + 1);

    assert_status(haft_table_destroy(NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_handle_check(NULL, 1), HAFT_ERR_ARGUMENT);
    assert_status(haft_table_each(haft_table_next(NULL), NULL, NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_table_get_stats(haft_table_next(NULL), NULL), HAFT_ERR_ARGUMENT);
    assert_number(haft_table_trim(NULL), 0);
}

Test(table, copies_its_name_and_holds_a_million_objects_by_default)
{
    char name[] = "request";
    haft_table *table;
    assert_ok(haft_table_create(&(haft_table_params){.name = name, .object_size = 8}, &table));
    name[0] = 'X';

    haft_table_stats stats;
    assert_ok(haft_table_get_stats(table, &stats));
    cr_assert_str_eq(stats.name, "request");
    assert_number(stats.max_objects, 1 << 20);
}

static void check_shape(size_t size, size_t alignment, size_t count)
{
    haft_table *const table =
        new_table(.object_size = size, .alignment = alignment, .max_objects = count);
    haft_handle *const handles = new_objects(table, count);
    for (size_t i = 0; i < count; i++) {
        void *const object = haft_object_get(table, handles[i]);
        assert_number((uintptr_t)object % (alignment ? alignment : 16), 0);
        memset(object, (int)i, size);
    }
    for (size_t i = 0; i < count; i++)
        cr_assert(is_filled(haft_object_get(table, handles[i]), size, (int)i), "size %zu", size);
    free_objects(table, handles, count);
    assert_ok(haft_table_destroy(table));
}

Test(table, gives_the_caller_every_byte_at_any_size_and_alignment)
{
    for (size_t size = 1; size <= 72; size += under_valgrind() ? 13 : 1)
        check_shape(size, 0, scaled(5000));
    for (size_t alignment = 1; alignment <= 2 << 20; alignment *= 2)
        check_shape(24, alignment, alignment > 4096 ? 3 : 100);
    for (size_t size = 4087; size <= 4097; size++)
        check_shape(size, 0, 40);
    check_shape((1 << 20) + 1, 4096, 3);
}

Test(table, never_moves_an_object_as_it_grows)
{
    const size_t count = scaled(200000);
    for (int huge = 0; huge < 2; huge++) {
        haft_table *const table = new_table(.huge_pages = huge);
        haft_handle first;
        void *const object = memset(haft_object_alloc(table, &first), 7, 56);
        haft_handle *const handles = new_objects(table, count);
        cr_assert(haft_object_get(table, first) == object && is_filled(object, 56, 7));
        free_objects(table, handles, count);
        assert_ok(haft_object_free(table, first));
    }
}

Test(table, reports_being_full_and_works_again_after_a_free)
{
    haft_table *const table = new_table(.max_objects = 1024);
    haft_handle *const handles = new_objects(table, 1024), extra = 1;
    assert_refused(AT("extra", haft_object_alloc(table, &extra)), ENOSPC);
    assert_number(extra, HAFT_HANDLE_NULL);
    expect_printed("haft: exhaustion of request (the table is full at 1024 objects; raise its "
                   "max_objects, or set HAFT_MAX_OBJECTS=request=N)\n"
                   "  refused at <extra>\n%s",
                   tracing() ? "  holds at * (1024 of request, 57344 bytes)\n" : "");
    for (size_t i = 0; i < 1024; i++) {
        assert_ok(haft_object_free(table, handles[i]));
        handles[i] = new_object(table);
    }
    free_objects(table, handles, 1024);
}

Test(table, holds_exactly_its_limit_whatever_that_is)
{
    mute_findings();
    static const size_t limits[] = {1, 2, 3, 7, 63, 64, 65, 175, 176, 1000, 1025, 4097};
    for (size_t i = 0; i < HAFT_COUNT_OF(limits); i++) {
        haft_table *const table = new_table(.max_objects = limits[i]);
        for (int round = 0; round < 3; round++) {
            haft_handle *const handles = new_objects(table, limits[i]), extra;
            assert_refused(haft_object_alloc(table, &extra), ENOSPC);
            assert_number(table_stats(table).live, limits[i]);
            free_objects(table, handles, limits[i]);
        }
    }
}

Test(table, takes_its_limit_from_the_setting_that_the_finding_names)
{
    set_option("HAFT_MAX_OBJECTS", "comm=5, Request=2K");
    haft_table *const table = new_table(.max_objects = 10);
    assert_number(table_stats(table).max_objects, 2048);
    free_objects(table, new_objects(table, 2048), 2048);
    assert_number(table_stats(new_table(.name = "group", .max_objects = 10)).max_objects, 10);
}

Test(table, counts_live_total_and_an_exact_peak)
{
    haft_table *const table = new_table(.kind = 1);
    assert_number(table_stats(table).pages, 0);
    uint64_t total = 0, peak = 0;
    static const size_t heights[] = {1, 3, 2, 87, 88, 89, 50, 1000, 999, 1001, 5000, 10};
    for (size_t i = 0; i < HAFT_COUNT_OF(heights); i++) {
        /* Asked only once they are gone, since asking would itself note the peak. */
        free_objects(table, new_objects(table, heights[i]), heights[i]);
        total += heights[i];
        peak = haft_max(peak, heights[i]);
        const haft_table_stats stats = table_stats(table);
        assert_number(stats.live, 0);
        assert_number(stats.total, total);
        assert_number(stats.peak, peak);
        cr_assert(stats.pages > 0 && stats.bytes >= peak * 56);
    }
}

typedef struct visit {
    haft_table *table;
    size_t seen, limit;
} visit;

static bool count_and_mark(void *object, haft_handle handle, void *argument)
{
    visit *const state = argument;
    cr_assert(haft_object_get(state->table, handle) == object);
    ++*(int *)object;
    return ++state->seen < state->limit;
}

Test(table, visits_each_live_object_once_until_told_to_stop)
{
    enum {
        COUNT = 3000
    };
    static int builtin[2], direct[4];
    haft_table *const table =
        new_table(.object_size = sizeof(int), .builtin_objects = builtin, .builtin_count = 2,
                  .direct_objects = direct, .direct_count = 4);
    haft_handle *const handles = new_objects(table, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        *(int *)haft_object_get(table, handles[i]) = 0;
        if (i % 3 == 0)
            assert_ok(haft_object_free(table, handles[i]));
    }
    visit all = {table, 0, SIZE_MAX}, few = {table, 0, 5};
    assert_ok(haft_table_each(table, count_and_mark, &all));
    assert_number(all.seen, COUNT / 3 * 2);
    for (size_t i = 0; i < COUNT; i++)
        cr_assert(i % 3 == 0 || *(int *)haft_object_get(table, handles[i]) == 1);
    assert_ok(haft_table_each(table, count_and_mark, &few));
    assert_number(few.seen, 5);
    for (size_t i = 0; i < COUNT; i++)
        if (i % 3)
            assert_ok(haft_object_free(table, handles[i]));
    free(handles);
}

static bool add_another(void *object, haft_handle handle, void *table)
{
    (void)object, (void)handle;
    return new_object(table) != HAFT_HANDLE_NULL;
}

static bool free_visited(void *object, haft_handle handle, void *table)
{
    (void)object;
    return haft_object_free(table, handle) == HAFT_OK;
}

Test(table, lets_a_visitor_allocate_and_free)
{
    haft_table *const table = new_table(.kind = 1);
    free(new_objects(table, 100));
    assert_ok(haft_table_each(table, add_another, table));
    cr_assert(table_stats(table).live >= 200);
    assert_ok(haft_table_each(table, free_visited, table));
    assert_number(table_stats(table).live, 0);
}

Test(table, lists_the_tables_that_exist)
{
    haft_table *const first = new_table(.name = "a"), *const second = new_table(.name = "b");
    haft_table *const third = new_table(.name = "c");
    assert_ok(haft_table_destroy(second));
    cr_assert(haft_table_next(NULL) == first && haft_table_next(first) == third);
    cr_assert_null(haft_table_next(third));
}

Test(table, refuses_every_call_once_destroyed)
{
    haft_table *const table = new_table(.counted = true);
    haft_handle handle = new_object(table), other;
    assert_ok(haft_object_free(table, handle));
    assert_ok(haft_table_destroy(table));

    cr_assert_null(haft_object_get(table, handle));
    assert_refused(haft_object_alloc(table, &other), EINVAL);
    assert_status(haft_handle_check(table, handle), HAFT_ERR_NO_TABLE);
    assert_status(haft_table_each(table, free_visited, table), HAFT_ERR_NO_TABLE);
    assert_status(haft_table_get_stats(table, &(haft_table_stats){0}), HAFT_ERR_NO_TABLE);
    assert_status(haft_reference_take(table, handle, &(haft_reference){0}), HAFT_ERR_NO_TABLE);
    assert_status(haft_table_destroy(table), HAFT_ERR_NO_TABLE);
    assert_number(haft_table_trim(table), 0);
    assert_status(AT("free", haft_object_free(table, handle)), HAFT_ERR_NO_TABLE);
    assert_status(AT("retain", haft_object_retain(table, handle)), HAFT_ERR_NO_TABLE);
    expect_printed("haft: stale-use of request 0x%08x: the table was destroyed\n"
                   "  freed at <free>\n"
                   "haft: stale-use of request 0x%08x: the table was destroyed\n"
                   "  retained at <retain>\n",
                   handle, handle);
    assert_still_usable();
}

typedef struct batch {
    haft_table *table;
    haft_handle *handles;
    size_t count;
} batch;

static void *allocate_batch(void *argument)
{
    batch *const work = argument;
    work->handles = new_objects(work->table, work->count);
    return NULL;
}

static void *free_batch(void *argument)
{
    const batch *const work = argument;
    free_objects(work->table, work->handles, work->count);
    return NULL;
}

Test(table, lets_any_thread_free_any_object_and_strands_none)
{
    batch work = {new_table(.max_objects = 6000), NULL, 6000};
    for (int round = 0; round < 8; round++) {
        round & 1 ? in_thread(allocate_batch, &work) : (void)allocate_batch(&work);
        assert_number(table_stats(work.table).live, work.count);
        const haft_handle stale = work.handles[round];
        round & 2 ? (void)free_batch(&work) : in_thread(free_batch, &work);
        assert_number(table_stats(work.table).live, 0);
        assert_status(haft_handle_check(work.table, stale), HAFT_ERR_FREED);
    }
    assert_number(table_stats(work.table).total, 8 * work.count);
}

Test(table, peak_does_not_count_a_direct_object_that_was_freed)
{
    static char direct[56];
    haft_table *const table = new_table(.direct_objects = direct, .direct_count = 1);
    const haft_handle first = new_object(table), second = new_object(table);
    assert_ok(haft_object_free(table, first));
    free_objects(table, new_objects(table, 2), 2);
    assert_ok(haft_object_free(table, second));
    assert_number(table_stats(table).peak, 3);
}
