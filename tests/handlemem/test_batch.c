/* Many objects in one call. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(batch);

enum {
    MOST = 700 /* several caches */
};

static haft_handle handles[MOST];
static void *objects[MOST];

static void allocate(haft_table *table, size_t count)
{
    assert_ok(haft_object_alloc_many(table, count, handles, objects));
    for (size_t i = 0; i < count; i++)
        *(size_t *)objects[i] = i;
    for (size_t i = 0; i < count; i++)
        cr_assert(haft_object_get(table, handles[i]) == objects[i] && *(size_t *)objects[i] == i);
}

Test(batch, of_any_size_is_allocated_freed_and_counted)
{
    static size_t direct[5];
    const haft_table_params shapes[] = {
        {.kind = 1},
        {.max_objects = 1 << 26},
        {.max_objects = MOST, .counted = true},
        {.object_size = sizeof *direct, .direct_objects = direct, .direct_count = 5},
    };
    uint64_t seed = 1;
    for (size_t shape = 0; shape < HAFT_COUNT_OF(shapes); shape++) {
        haft_table *const table = create_table(shapes[shape]);
        uint64_t total = 0, peak = 0;
        for (size_t round = 0; round < scaled(200); round++) {
            const size_t count = round ? draw(&seed, MOST + 1) : 0;
            if (round % 3)
                allocate(table, count);
            else
                assert_ok(haft_object_alloc_many(table, count, handles, NULL));
            assert_ok(haft_object_free_many(table, count, handles));
            for (size_t i = 0; i < count; i++)
                assert_status(haft_handle_check(table, handles[i]), HAFT_ERR_FREED);
            assert_number(table_stats(table).live, 0);
            assert_number(table_stats(table).total, total += count);
            assert_number(table_stats(table).peak, peak = haft_max(peak, count));
        }
    }
}

static void count_call(void *object, void *calls)
{
    (void)object;
    ++*(int *)calls;
}

Test(batch, that_does_not_fit_allocates_nothing_and_runs_no_destructor)
{
    mute_findings();
    for (int counted = 0; counted < 2; counted++) {
        int destroyed = 0;
        haft_table *const table =
            new_table(.max_objects = 300, .destructor = counted ? count_call : NULL,
                      .destructor_argument = &destroyed);
        const haft_handle first = new_object(table);
        assert_status(haft_object_alloc_many(table, 300, handles, objects), HAFT_ERR_LIMIT);
        cr_assert(is_filled(handles, 300 * sizeof *handles, 0));
        cr_assert(is_filled(objects, 300 * sizeof *objects, 0));
        assert_number(haft_finding_count(), counted + 1);
        assert_number(table_stats(table).live, 1);
        assert_number(table_stats(table).total, 1);
        assert_number(destroyed, 0);

        allocate(table, 299);
        handles[299] = first;
        assert_ok(haft_object_free_many(table, 300, handles));
        assert_number(destroyed, counted * 300);
    }
}

Test(batch, allocates_nothing_when_memory_runs_out)
{
    set_option("HAFT_FAIL_AT", "100000");
    haft_table *const table = new_table(.kind = 1);
    set_option("HAFT_FAIL_AT", "50");
    assert_status(haft_object_alloc_many(table, 100, handles, NULL), HAFT_ERR_NO_MEMORY);
    assert_number(table_stats(table).live, 0);
}

static haft_table *shared_table;

static void *allocate_six(void *unused)
{
    assert_ok(AT("created", haft_object_alloc_many(shared_table, 6, handles, NULL)));
    return unused;
}

static void check_bad_handles_among_good_ones(void)
{
    handles[6] = handles[1];
    handles[7] = handles[2];
    handles[2] = handles[1];
    assert_status(AT("free", haft_object_free_many(shared_table, 8, handles)), HAFT_ERR_FREED);
    assert_number(haft_finding_count(), 2);
    assert_number(table_stats(shared_table).live, 0);
    expect_printed("haft: double-free of request 0x%08x\n  freed again at <free>\n%s", handles[1],
                   tracing() ? "  first freed at <free>\n  created at <created>\n" : "");
    mute_findings();
    const haft_handle mixed[] = {HAFT_HANDLE_NULL, handles[0], new_object(shared_table)};
    assert_status(haft_object_free_many(shared_table, 3, mixed), HAFT_ERR_NULL_HANDLE);
    assert_number(haft_finding_count(), 4);
    assert_number(table_stats(shared_table).live, 0);
}

Test(batch, frees_the_good_handles_and_reports_each_bad_one)
{
    shared_table = new_table(.kind = 1);
    allocate_six(NULL);
    check_bad_handles_among_good_ones();
}

Test(batch, does_the_same_for_the_objects_of_another_thread)
{
    shared_table = new_table(.kind = 1);
    assert_ok(haft_object_free(shared_table, new_object(shared_table)));
    in_thread(allocate_six, NULL);
    check_bad_handles_among_good_ones();
}

Test(batch, refuses_missing_arguments_and_a_destroyed_table)
{
    mute_findings();
    haft_table *const table = new_table(.kind = 1);
    assert_status(haft_object_alloc_many(NULL, 1, handles, NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_object_alloc_many(table, 1, NULL, objects), HAFT_ERR_ARGUMENT);
    assert_status(haft_object_free_many(NULL, 1, handles), HAFT_ERR_ARGUMENT);
    assert_status(haft_object_free_many(table, 1, NULL), HAFT_ERR_ARGUMENT);
    assert_ok(haft_object_alloc_many(table, 0, NULL, NULL));
    assert_ok(haft_object_free_many(table, 0, NULL));
    assert_ok(haft_table_destroy(table));
    assert_status(haft_object_alloc_many(table, 2, handles, objects), HAFT_ERR_NO_TABLE);
    assert_status(haft_object_free_many(table, 2, handles), HAFT_ERR_NO_TABLE);
}
