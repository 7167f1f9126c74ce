/* Counted init and finalize, and what each lifetime means for the audit. */
#include "tests/support/support.h"

#include <stdlib.h>

SUITE(runtime);

static int calls;

static int count_call(void *argument)
{
    (void)argument;
    calls++;
    return 0;
}

Test(runtime, only_the_last_finalize_tears_down_and_one_more_changes_nothing)
{
    haft_table *const table = new_table(.kind = 1);
    assert_ok(haft_at_finalize(count_call, NULL, 5));
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
    for (int i = 0; i < 3; i++)
        assert_ok(haft_init());
    for (int i = 0; i < 3; i++) {
        cr_assert(calls == 0 && haft_table_next(NULL) == table);
        assert_ok(haft_finalize());
    }
    cr_assert(calls == 1 && !haft_table_next(NULL));
    assert_status(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
    assert_ok(haft_init());
    assert_ok(haft_finalize());
}

Test(runtime, each_of_100_cycles_behaves_like_the_first)
{
    set_option("HAFT_FAIL_ON_LEAK", "1");
    haft_handle previous = HAFT_HANDLE_NULL;
    for (int cycle = 1; cycle <= 100; cycle++) {
        assert_ok(haft_init());
        assert_ok(haft_at_finalize(count_call, NULL, cycle % 11));
        haft_table *const table = new_table(.kind = 1, .max_objects = 1024);
        haft_handle *const handles = new_objects(table, 100);
        cr_assert_null(haft_object_get(table, previous));
        previous = handles[0];
        free_objects(table, handles, 100);
        haft_free(haft_malloc(5000, HAFT_MEM_OTHER));
        assert_number(table_stats(table).total, 100);
        assert_ok(haft_finalize());
        assert_number(calls, cycle);
        assert_number(heap_stats(HAFT_MEM_TABLES).live_blocks, 0);
    }
}

Test(runtime, leak_is_silent_without_tracing_and_its_block_stays_usable)
{
    assert_ok(haft_init());
    char *const block = AT("block", haft_strdup("still here"));
    assert_ok(haft_finalize());
    expect_printed("%s", tracing() ? "haft: leak of memory: 1 not freed, 11 bytes (allocation 1)\n"
                                     "  created at <block>\n"
                                     "haft: in all, 1 not freed, 11 bytes, in 1 group\n"
                                   : "");
    assert_ok(haft_init());
    assert_ok(haft_finalize()); /* which does not report it again */
    cr_assert_str_eq(block, "still here");
    haft_free(block);
    assert_number(haft_report_live(HAFT_MARK_START), 0);
}

Test(runtime, fail_on_leak_lists_every_table_and_runs_every_callback_first)
{
    LEAKS_OBJECTS();
    set_option("HAFT_FAIL_ON_LEAK", "yes");
    assert_ok(haft_init());
    assert_ok(haft_at_finalize(count_call, NULL, HAFT_PRIORITY_LOWEST));
    free(new_objects(new_table(.name = "comm", .kind = 1), 3));
    free(new_objects(new_table(.name = "group", .kind = 2), 2));
    free(new_objects(new_table(.name = "datatype", .kind = 3), 1));
    assert_status(haft_finalize(), HAFT_ERR_LEAK);
    const char *const rest = tracing() ? "*\n  created at *" : "(HAFT_TRACE=1 gives their sites)";
    expect_printed("haft: leak of comm: 3 not freed, 168 bytes %s\n"
                   "haft: leak of group: 2 not freed, 112 bytes %s\n"
                   "haft: leak of datatype: 1 not freed, 56 bytes %s\n%s",
                   rest, rest, rest, tracing() ? "haft: in all, 6 not freed*\n" : "");
    cr_assert(calls == 1 && !haft_table_next(NULL));
    assert_ok(haft_init());
    assert_ok(haft_finalize());
}

Test(runtime, destroy_audits_its_own_table_only)
{
    LEAKS_OBJECTS();
    haft_table *const other = new_table(.name = "other");
    const haft_handle kept = new_object(other);
    haft_table *table = new_table(.kind = 1);
    AT("leak", new_object(table));
    assert_ok(haft_table_destroy(table));
    expect_printed("%s", tracing() ? "haft: leak of request: 1 not freed*\n  created at <leak>\n"
                                     "haft: in all, 1 not freed*\n"
                                   : "");
    set_option("HAFT_FAIL_ON_LEAK", "1");
    mute_findings();
    new_object(table = new_table(.kind = 1));
    assert_status(haft_table_destroy(table), HAFT_ERR_LEAK);
    assert_status(haft_table_destroy(table), HAFT_ERR_NO_TABLE);
    assert_ok(haft_object_free(other, kept));
    assert_ok(haft_table_destroy(other));
}

Test(runtime, what_is_persistent_outlives_finalize_and_is_no_leak_there)
{
    static char direct[8][56];
    set_option("HAFT_FAIL_ON_LEAK", "1");
    haft_mem_class lasting;
    assert_ok(haft_mem_class_register("lasting", HAFT_MEM_PERSISTENT, &lasting));
    haft_table *const table =
        new_table(.name = "info", .persistent = true, .direct_objects = direct, .direct_count = 8);
    haft_handle *const before = new_objects(table, 700);
    assert_ok(haft_init());
    haft_handle *const between = new_objects(table, 700);
    void *const block = haft_malloc(10, lasting);
    assert_ok(haft_finalize());
    haft_handle *const after = new_objects(table, 600);
    assert_number(table_stats(table).live, 2000);
    free_objects(table, before, 700);
    free_objects(table, between, 700);
    free_objects(table, after, 600);
    haft_free(block);
}

static void leave_some_persistent_things(void)
{
    haft_mem_class lasting;
    haft_mem_class_register("lasting", HAFT_MEM_PERSISTENT, &lasting);
    haft_table *const table = new_table(.name = "info", .persistent = true);
    const haft_handle first = new_object(table);
    new_object_at(table, "main.c", 2, "main");
    haft_init();
    haft_malloc_at(10, lasting, "main.c", 3, "main");
    haft_finalize();
    haft_object_free(table, first);
    fputs("exit\n", stderr);
    exit(0);
}

Test(runtime, what_is_persistent_is_audited_at_exit)
{
    SKIP_IF(under_a_tool(), "the tools would report these leaks too");
    assert_number(signal_that_ends(leave_some_persistent_things), 0);
    expect_printed("exit\n%s", tracing() ? "haft: leak of info: 1 not freed, 56 bytes *\n"
                                           "  created at main.c:2 in main\n"
                                           "haft: leak of memory: 1 not freed, 10 bytes *\n"
                                           "  created at main.c:3 in main\n"
                                           "haft: in all, 2 not freed*\n"
                                         : "");
}
