/* Leak reports: groups, their order and cap, root causes, retains and marks. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/mman.h>

static void begin(void)
{
    begin_traced_test();
    assert_ok(haft_init());
}

static bool free_block(const haft_block_info *block, void *argument)
{
    (void)argument;
    haft_free((void *)block->address);
    return true;
}

/* Finalize frees no block, and the tools would find these leaks too. */
static void end(void)
{
    haft_heap_each(HAFT_MARK_START, free_block, NULL);
    end_test();
}

TestSuite(leaks, .init = begin, .fini = end);

#define BLOCK(size) haft_calloc(1, size, HAFT_MEM_OTHER)

Test(leaks, are_grouped_by_site_and_kind_largest_first)
{
    LEAKS_OBJECTS();
    haft_set_rank(2);
    haft_table *const table = new_table(.name = "datatype");
    AT("one", BLOCK(1));
    for (int i = 0; i < 200; i++) {
        const haft_handle first = new_object(table), second = new_object(table);
        AT("helper", new_object(table));
        assert_ok(haft_object_free(table, first));
        assert_ok(haft_object_free(table, second));
    }
    for (size_t size = 10; size <= 100000; size *= 100)
        AT("blocks", BLOCK(size));
    AT("map", haft_mmap(NULL, 5000, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0));
    AT("empty", BLOCK(0));
    assert_ok(haft_finalize());
    expect_printed("haft[rank 2]: leak of memory: 3 not freed, 101010 bytes (the first is "
                   "allocation 602)\n  created at <blocks>\n"
                   "haft[rank 2]: leak of datatype: 200 not freed, 11200 bytes (the first is "
                   "allocation 4)\n  created at <helper>\n"
                   "haft[rank 2]: leak of mapping: 1 not freed, 5000 bytes (allocation 605)\n"
                   "  created at <map>\n"
                   "haft[rank 2]: leak of memory: 1 not freed, 1 byte (allocation 1)\n"
                   "  created at <one>\n"
                   "haft[rank 2]: leak of memory: 1 not freed (allocation 606)\n"
                   "  created at <empty>\n"
                   "haft[rank 2]: in all, 206 not freed, 117211 bytes, in 5 groups\n");
}

static uint64_t hooked_count, hooked_bytes;

/* Adds up a finding and all that it holds. */
static bool add_up(const haft_finding *finding, void *print)
{
    hooked_count += finding->count;
    hooked_bytes += finding->bytes;
    for (uint32_t i = 1; i < finding->clue_count; i++) {
        hooked_count += finding->clues[i].kind ? finding->clues[i].count : 0;
        hooked_bytes += finding->clues[i].bytes;
    }
    return print != NULL;
}

Test(leaks, are_capped_on_the_terminal_with_exact_totals)
{
    set_option("HAFT_LEAK_GROUPS", "2");
    haft_set_finding_hook(add_up, &hooked_count);
    for (int line = 1; line <= 1000; line++)
        haft_calloc_at(1, (size_t)line, HAFT_MEM_OTHER, "a.c", line, NULL);
    assert_ok(haft_finalize());
    expect_printed("haft: leak of memory: 1 not freed, 1000 bytes *\n  created at a.c:1000\n"
                   "haft: leak of memory: 1 not freed, 999 bytes *\n  created at a.c:999\n"
                   "haft: in all, 1000 not freed, 500500 bytes, in 1000 groups; 998 not shown "
                   "(HAFT_LEAK_GROUPS=2)\n");
    assert_number(hooked_count, 1000);
    assert_number(hooked_bytes, 500500);
    assert_number(haft_finding_count(), 1000);
}

typedef struct comm {
    char *name;
    haft_handle group;
} comm;

Test(leaks, that_only_a_leak_refers_to_are_listed_under_it)
{
    LEAKS_OBJECTS();
    /* The held come first in every order, so that they start out as roots. */
    haft_table *const groups = new_table(.name = "group", .kind = 2, .object_size = 8);
    haft_table *const comms = new_table(.name = "comm", .kind = 1, .object_size = sizeof(comm));
    for (int i = 0; i < 2; i++) {
        char *const ranks = AT("ranks", BLOCK(2000));
        const haft_handle group = AT("group", new_object(groups));
        *(char **)haft_object_get(groups, group) = ranks + 1999;
        char *const name = AT("name", haft_strdup("world"));
        const haft_handle handle = AT("comm", new_object(comms));
        *(comm *)haft_object_get(comms, handle) = (comm){name, group};
    }
    AT("alone", BLOCK(1000));
    assert_ok(haft_finalize());
    expect_printed("haft: leak of comm: 2 not freed, %zu bytes (the first is allocation 4)\n"
                   "  created at <comm>\n"
                   "  holds what was created at <ranks> (2 of memory, 4000 bytes)\n"
                   "  holds what was created at <group> (2 of group, 16 bytes)\n"
                   "  holds what was created at <name> (2 of memory, 12 bytes)\n"
                   "haft: leak of memory: 1 not freed, 1000 bytes (allocation 9)\n"
                   "  created at <alone>\n"
                   "haft: in all, 9 not freed, * bytes, in 2 groups\n",
                   2 * sizeof(comm));
}

Test(leaks, of_a_destroyed_table_come_with_what_they_hold_and_only_once)
{
    LEAKS_OBJECTS();
    set_option("HAFT_FAIL_ON_LEAK", "1");
    haft_table *const groups = new_table(.name = "group", .kind = 2, .object_size = 8);
    haft_table *const comms = new_table(.name = "comm", .kind = 1, .object_size = sizeof(comm));
    const haft_handle group = AT("group", new_object(groups));
    *(char **)haft_object_get(groups, group) = AT("ranks", BLOCK(2000));
    const haft_handle handle = AT("comm", new_object(comms));
    char *const name = AT("name", haft_strdup("world"));
    *(comm *)haft_object_get(comms, handle) = (comm){name, group};
    void *const unrelated = BLOCK(50);
    *(char **)AT("alone", BLOCK(8)) = name;

    assert_status(haft_table_destroy(comms), HAFT_ERR_LEAK);
    expect_printed("haft: leak of comm: 1 not freed*\n  created at <comm>\n"
                   "  holds what was created at <ranks> (1 of memory, 2000 bytes)\n"
                   "  holds what was created at <group> (1 of group, 8 bytes)\n"
                   "  holds what was created at <name> (1 of memory, 6 bytes)\n"
                   "haft: in all, 4 not freed, * bytes, in 1 group\n");
    assert_status(haft_table_destroy(groups), HAFT_ERR_LEAK);
    expect_printed("%s", "");
    haft_free(unrelated);
    assert_status(haft_finalize(), HAFT_ERR_LEAK);
    expect_printed("haft: leak of memory: 1 not freed, 8 bytes *\n  created at <alone>\n"
                   "haft: in all, 1 not freed, 8 bytes, in 1 group\n");
}

Test(leaks, in_a_cycle_or_a_long_list_make_one_finding)
{
    void **const first = AT("cycle", BLOCK(16)), **const second = AT("cycle", BLOCK(16));
    *first = second;
    *second = first;
    const size_t count = scaled(300000);
    void **head = NULL;
    for (size_t i = 0; i < count; i++) {
        void **const node = AT("node", BLOCK(8));
        *node = head;
        head = node;
    }
    *(void **)AT("list", BLOCK(8)) = head;
    assert_ok(haft_finalize());
    expect_printed("haft: leak of memory: 1 not freed, 8 bytes *\n  created at <list>\n"
                   "  holds what was created at <node> (%zu of memory, %zu bytes)\n"
                   "haft: leak of memory: 2 not freed, 32 bytes *\n  created at <cycle>\n"
                   "haft: in all, %zu not freed, * in 2 groups\n",
                   count, 8 * count, count + 3);
}

Test(leaks, keep_all_that_one_owner_holds_in_one_finding)
{
    void **const owner = AT("owner", BLOCK(40 * sizeof(void *)));
    for (int i = 0; i < 40; i++)
        owner[i] = haft_calloc_at(1, 8, HAFT_MEM_OTHER, "a.c", i + 1, NULL);
    assert_ok(haft_finalize());
    char parts[1024] = "";
    for (int line = 1; line <= 15; line++)
        sprintf(parts + strlen(parts), "  holds what was created at a.c:%d (1 of *\n", line);
    expect_printed("haft: leak of memory: 1 not freed, *\n  created at <owner>\n%s"
                   "  and holds 25 more, 200 bytes, from other places\n"
                   "haft: in all, 41 not freed, 640 bytes, in 1 group\n",
                   parts);
}

Test(leaks, are_each_counted_once_however_they_refer_to_each_other)
{
    haft_set_finding_hook(add_up, NULL);
    uint64_t seed = 3;
    for (int round = 0; round < 40; round++) {
        enum {
            COUNT = 200
        };
        void **blocks[COUNT];
        for (int i = 0; i < COUNT; i++) /* more sites than are printed under one root */
            blocks[i] = haft_calloc_at(3, 8, HAFT_MEM_OTHER, "a.c", (int)draw(&seed, 40), NULL);
        for (int link = 0; link < round * 10; link++) {
            void **const from = blocks[draw(&seed, COUNT)];
            from[link % 3] = blocks[draw(&seed, COUNT)];
        }
        hooked_count = hooked_bytes = 0;
        assert_ok(haft_finalize());
        assert_number(hooked_count, COUNT);
        assert_number(hooked_bytes, COUNT * 24);
        assert_ok(haft_init());
    }
}

static void use_briefly(haft_table *table, haft_handle handle)
{
    assert_ok(haft_object_retain(table, handle));
    assert_ok(haft_object_release(table, handle));
}

static void start_send(haft_table *table, haft_handle handle)
{
    assert_ok(AT("send", haft_object_retain(table, handle)));
}

static void complete(haft_table *table, haft_handle handle)
{
    assert_ok(AT("complete", haft_object_release(table, handle)));
}

Test(leaks, of_a_counted_object_name_the_retains_that_were_not_released)
{
    LEAKS_OBJECTS();
    haft_table *const table = new_table(.name = "comm", .counted = true);
    const haft_handle handle = AT("created", new_object(table));
    for (int i = 0; i < 3; i++) {
        start_send(table, handle);
        use_briefly(table, handle);
    }
    complete(table, handle);
    assert_ok(AT("freed", haft_object_free(table, handle)));

    const haft_handle balanced = AT("balanced", new_object(table));
    start_send(table, balanced);
    complete(table, balanced);
    assert_ok(haft_finalize());
    expect_printed("haft: leak of comm: 1 not freed, 56 bytes (allocation 1)\n"
                   "  created at <created>\n"
                   "  retained at <send> (3 times)\n"
                   "  released at <complete> (1 time)\n"
                   "  freed by its user at <freed> (1 time)\n"
                   "haft: leak of comm: 1 not freed, 56 bytes (allocation 2)\n"
                   "  created at <balanced>\n"
                   "haft: in all, 2 not freed, 112 bytes, in 2 groups\n");
}

__attribute__((noinline)) static void wrapper(void)
{
    void *volatile block = AT("wrapper", BLOCK(8));
    (void)block;
}

Test(leaks, through_one_wrapper_are_told_apart_by_their_stacks)
{
    set_option("HAFT_STACK_DEPTH", "2");
    for (volatile int i = 0; i < 200; i++)
        wrapper();
    wrapper();
    assert_ok(haft_finalize());
    expect_printed("haft: leak of memory: 200 not freed*\n  created at <wrapper>\n  #0 *\n  #1 *\n"
                   "haft: leak of memory: 1 not freed*\n  created at <wrapper>\n  #0 *\n  #1 *\n"
                   "haft: in all, 201 not freed*\n");
}

static void *allocate_elsewhere(void *argument)
{
    (void)argument;
    return AT("thread", BLOCK(7));
}

Test(leaks, mark_lists_what_came_since_and_still_lives_in_any_thread)
{
    set_option("HAFT_ON_ERROR", "abort"); /* a list is not an error */
    haft_table *const table = new_table(.persistent = true);
    const haft_handle old = new_object(table);
    in_thread(allocate_elsewhere, NULL);
    const haft_mark mark = haft_mark_take("step");
    assert_number(haft_report_live(mark), 0);

    haft_free(BLOCK(100));
    const haft_handle fresh = AT("object", new_object(table));
    in_thread(allocate_elsewhere, NULL);
    assert_number(haft_report_live(mark), 2);
    expect_printed("haft: live of request: 1 not freed, 56 bytes *\n  created at <object>\n"
                   "haft: live of memory: 1 not freed, 7 bytes *\n  created at <thread>\n"
                   "haft: in all, 2 not freed, 63 bytes, in 2 groups\n");
    mute_findings();
    assert_number(haft_report_live(HAFT_MARK_START), 4);
    assert_ok(haft_object_free(table, old));
    assert_ok(haft_object_free(table, fresh));
}

Test(leaks, are_still_counted_when_there_is_no_memory_to_list_them)
{
    BLOCK(10), BLOCK(20);
    set_option("HAFT_FAIL_ON_LEAK", "1");
    set_option("HAFT_FAIL_RATE", "1");
    assert_status(haft_heap_dump(stderr, HAFT_MARK_START), HAFT_ERR_NO_MEMORY);
    assert_status(haft_finalize(), HAFT_ERR_LEAK);
    set_option("HAFT_FAIL_RATE", "0");
    expect_printed("haft: leak of memory: 2 not freed, 30 bytes (there was no memory to find their "
                   "sites)\nhaft: in all, 2 not freed, 30 bytes*\n");
}
