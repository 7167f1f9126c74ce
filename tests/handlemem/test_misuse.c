/* Each misuse of a handle or an object: the exact finding, and a table that goes on working. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(misuse);

/* The sites that only tracing knows. */
static const char *traced(const char *lines)
{
    return tracing() ? lines : "";
}

/* A slot that a misuse had put on a free list twice would now be handed out twice. */
static void assert_table_works(haft_table *table)
{
    const uint64_t live = table_stats(table).live;
    const size_t count = haft_min(table_stats(table).max_objects - live, 3000);
    haft_handle *const handles = new_objects(table, count);
    for (size_t i = 0; i < count; i++)
        *(size_t *)haft_object_get(table, handles[i]) = i;
    for (size_t i = 0; i < count; i++)
        assert_number(*(size_t *)haft_object_get(table, handles[i]), i);
    free_objects(table, handles, count);
    assert_number(table_stats(table).live, live);
    assert_still_usable();
}

Test(misuse, double_free_names_its_sites)
{
    haft_table *const table = new_table(.name = "datatype", .kind = 3);
    const haft_handle handle = AT("created", new_object(table));
    assert_ok(AT("first", haft_object_free(table, handle)));
    assert_status(AT("again", haft_object_free(table, handle)), HAFT_ERR_FREED);
    expect_printed("haft: double-free of datatype 0x%08x\n  freed again at <again>\n%s", handle,
                   traced("  first freed at <first>\n  created at <created>\n"));
    assert_table_works(table);
}

static haft_table *shared_table;

static void *free_it(void *handle)
{
    AT("other thread", haft_object_free(shared_table, *(haft_handle *)handle));
    return NULL;
}

Test(misuse, double_free_is_seen_across_threads)
{
    shared_table = new_table(.kind = 1);
    haft_handle handle = AT("created", new_object(shared_table));
    in_thread(free_it, &handle);
    assert_status(AT("again", haft_object_free(shared_table, handle)), HAFT_ERR_FREED);
    in_thread(free_it, &handle);
    const char *const history = traced("  first freed at <other thread>\n  created at <created>\n");
    expect_printed("haft: double-free of request 0x%08x\n  freed again at <again>\n%s"
                   "haft: double-free of request 0x%08x\n  freed again at <other thread>\n%s",
                   handle, history, handle, history);
    assert_table_works(shared_table);
}

Test(misuse, stale_handle_cannot_touch_the_new_object_of_its_slot)
{
    haft_table *const table = new_table(.max_objects = 1, .counted = true);
    haft_handle stale, fresh;
    void *const slot = AT("created", haft_object_alloc(table, &stale));
    assert_ok(AT("freed", haft_object_free(table, stale)));
    cr_assert(haft_object_alloc(table, &fresh) == slot);
    memset(slot, 7, 56);
    assert_ok(haft_object_retain(table, fresh));

    const char *const history = traced("  freed at <freed>\n  created at <created>\n");
    cr_assert_null(haft_object_get(table, stale));
    cr_assert_null(AT("use", haft_object_use(table, stale)));
    expect_printed("haft: stale-use of request 0x%08x\n  used at <use>\n%s", stale, history);
    assert_status(AT("retain", haft_object_retain(table, stale)), HAFT_ERR_FREED);
    expect_printed("haft: stale-use of request 0x%08x\n  retained at <retain>\n%s", stale, history);
    assert_status(AT("release", haft_object_release(table, stale)), HAFT_ERR_FREED);
    expect_printed("haft: over-release of request 0x%08x\n  released at <release>\n%s", stale,
                   history);
    assert_status(AT("again", haft_object_free(table, stale)), HAFT_ERR_FREED);
    expect_printed("haft: double-free of request 0x%08x\n  freed again at <again>\n%s", stale,
                   traced("  first freed at <freed>\n  created at <created>\n"));

    cr_assert(haft_object_get(table, fresh) == slot && is_filled(slot, 56, 7));
    assert_number(haft_object_retains(table, fresh), 1);
    assert_number(haft_object_retains(table, stale), 0);
    assert_ok(haft_object_release(table, fresh));
    assert_ok(haft_object_free(table, fresh));
    assert_table_works(table);
}

Test(misuse, stale_handle_never_gets_the_sites_of_a_later_object)
{
    haft_table *const table = new_table(.max_objects = 1);
    const haft_handle stale = new_object(table);
    assert_ok(haft_object_free(table, stale));
    assert_ok(haft_object_free(table, new_object(table)));
    cr_assert_null(AT("use", haft_object_use(table, stale)));
    expect_printed("haft: stale-use of request 0x%08x\n  used at <use>\n", stale);
}

Test(misuse, wrong_kind_says_what_the_handle_is)
{
    static char direct[2][56];
    haft_table *const comms =
        new_table(.name = "comm", .kind = 1, .direct_objects = direct[0], .direct_count = 1);
    haft_table *const groups =
        new_table(.name = "group", .kind = 2, .direct_objects = direct[1], .direct_count = 1);
    for (int storage = HAFT_STORAGE_DIRECT; storage <= HAFT_STORAGE_INDIRECT; storage++) {
        const haft_handle comm = new_object(comms);
        const haft_handle group = AT("created", new_object(groups));
        cr_assert_null(haft_object_get(comms, group));
        const haft_status status =
            haft_object_free_at(comms, group, "solver.c", storage, "tear_down");
        assert_status(status, HAFT_ERR_WRONG_KIND);
        expect_printed("haft: wrong-kind of comm 0x%08x: it is a live group\n"
                       "  freed at solver.c:%d in tear_down\n%s",
                       group, storage, traced("  created at <created>\n"));
        assert_ok(haft_object_free(comms, comm));
        assert_ok(haft_object_free(groups, group));
    }
    cr_assert_null(AT("use", haft_object_use(comms, 0xfc000000)));
    expect_printed("haft: wrong-kind of comm 0xfc000000: handle of another kind\n"
                   "  used at <use>\n");
    assert_table_works(comms);
}

Test(misuse, null_made_up_and_builtin_handles_cannot_be_freed)
{
    static char builtin[56];
    haft_table *const table = new_table(.kind = 1, .builtin_objects = builtin, .builtin_count = 1);
    assert_table_works(table);
    assert_status(AT("null", haft_object_free(table, 0)), HAFT_ERR_NULL_HANDLE);
    assert_status(AT("wild", haft_object_free(table, 0xc40fffff)), HAFT_ERR_NEVER_ISSUED);
    assert_status(AT("builtin", haft_object_free(table, 0x44000000)), HAFT_ERR_BUILTIN);
    expect_printed("haft: invalid-handle of request 0x00000000: null handle\n"
                   "  freed at <null>\n"
                   "haft: invalid-handle of request 0xc40fffff: handle was never issued\n"
                   "  freed at <wild>\n"
                   "haft: invalid-handle of request 0x44000000: a builtin object cannot be freed\n"
                   "  freed at <builtin>\n");
    cr_assert(haft_object_get(table, 0x44000000) == builtin);
    assert_table_works(table);
}

Test(misuse, retain_needs_a_counted_table)
{
    haft_table *const table = new_table(.kind = 1);
    const haft_handle handle = AT("created", new_object(table));
    assert_status(AT("retain", haft_object_retain(table, handle)), HAFT_ERR_ARGUMENT);
    expect_printed("haft: invalid-handle of request 0x%08x: its table was not created as counted\n"
                   "  retained at <retain>\n%s",
                   handle, traced("  created at <created>\n"));
    assert_number(haft_object_retains(table, handle), 0);
    assert_ok(haft_object_free(table, handle));
    assert_table_works(table);
}
