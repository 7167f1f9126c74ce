/* What tracing tells of the heap, and the options that change how blocks are made. */
#include "tests/support/support.h"

#include "valgrind/annotate.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

TRACED_SUITE(traced);

Test(traced, statistics_give_the_bytes_asked_for_and_the_overhead_apart)
{
    const size_t count = scaled(100000);
    void **const blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = haft_malloc(8, HAFT_MEM_OTHER);
    new_table(.kind = 1); /* its bookkeeping is overhead */
    haft_heap_stats all = heap_stats(HAFT_MEM_ALL);
    assert_number(all.live_blocks, count);
    assert_number(all.live_bytes, 8 * count);
    cr_assert(all.overhead_bytes >= 16 * count &&
              all.overhead_bytes < (under_a_tool() ? 256 : 48) * count);

    for (size_t i = 0; i < count; i++)
        haft_free(blocks[i]);
    free(blocks);
    all = heap_stats(HAFT_MEM_ALL);
    assert_number(all.live_blocks + all.live_bytes, 0);
    assert_number(all.total_blocks, count);
    assert_number(all.total_bytes, 8 * count);
}

Test(traced, quarantine_is_bounded_and_freed_memory_goes_back)
{
    set_option("HAFT_QUARANTINE", "1M");
    const size_t count = scaled(50000);
    void **const blocks = calloc(count, sizeof *blocks);
    for (size_t size = 900; size <= 5000; size += 2050) {
        for (size_t i = 0; i < count; i++)
            blocks[i] = haft_malloc(size, HAFT_MEM_OTHER);
        for (size_t i = 0; i < count; i++)
            haft_free(blocks[i]);
        cr_assert(heap_stats(HAFT_MEM_ALL).overhead_bytes < 3 << 20);
    }
    free(blocks);
}

Test(traced, realloc_in_small_steps_seldom_moves_the_block)
{
    SKIP_IF(under_a_tool(), "the tool must see every block move");
    const size_t final_size = 2 << 20;
    char *block = NULL;
    size_t moves = 0;
    for (size_t size = 64; size <= final_size; size += 64) {
        const uintptr_t before = (uintptr_t)block;
        block = haft_realloc(block, size, HAFT_MEM_OTHER);
        moves += (uintptr_t)block != before;
        memset(block + size - 64, 9, 64);
    }
    /* The C library may remap it for each new page, which copies nothing. */
    cr_assert_lt(moves, 2 * final_size / 4096);
    cr_assert(is_filled(block, final_size, 9));
    assert_number(heap_stats(HAFT_MEM_ALL).live_bytes, final_size);
    scribble(block, (ptrdiff_t)final_size);
    block = haft_realloc(block, final_size + 64, HAFT_MEM_OTHER);
    expect_printed("haft: overrun of memory *\n  created at *\n  found at *\n");
    haft_free(block);
}

Test(traced, dumps_list_blocks_since_a_mark_and_bytes_by_class)
{
    haft_mem_class buffer;
    assert_ok(haft_mem_class_register("buffer", 0, &buffer));
    void *const old = haft_malloc(1, HAFT_MEM_OTHER);
    const haft_mark mark = haft_mark_take(NULL);
    void *const large = AT("large", haft_malloc(5000, buffer));
    haft_free(haft_malloc(7, buffer));
    new_table(.kind = 1);
    char *const text = AT("text", haft_strdup("abc"));

    assert_ok(haft_heap_dump(stderr, mark));
    expect_printed("allocation %" PRIu64 ": 5000 bytes of buffer at %p, from <large>\n"
                   "allocation %" PRIu64 ": 4 bytes of strings at %p, from <text>\n",
                   mark + 1, large, mark + 3, (void *)text);
    assert_ok(haft_heap_dump_classes(stderr));
    expect_printed("class live blocks live bytes total blocks total bytes mapped bytes\n"
                   "other 1 1 1 1 0\n"
                   "strings 1 4 1 4 0\n"
                   "buffer 1 5000 2 5007 0\n"
                   "all 3 5005 4 5012 0\n"
                   "haft's overhead: * bytes\n");
    assert_status(haft_heap_dump(NULL, mark), HAFT_ERR_ARGUMENT);
    assert_status(haft_heap_dump_classes(NULL), HAFT_ERR_ARGUMENT);
    haft_free(old), haft_free(large), haft_free(text);
}

static bool free_two(const haft_block_info *block, void *visited)
{
    assert_number(block->size, ++*(size_t *)visited * 600);
    cr_assert_str_eq(block->site->file, __FILE__);
    haft_free((void *)block->address);
    return *(size_t *)visited != 2;
}

Test(traced, visitor_gets_blocks_oldest_first_and_may_free_or_stop)
{
    for (size_t i = 1; i <= 3; i++)
        cr_assert(haft_malloc(i * 600, HAFT_MEM_OTHER));
    size_t visited = 0;
    assert_ok(haft_heap_each(HAFT_MARK_START, free_two, &visited));
    assert_number(visited, 2);
    assert_ok(haft_heap_each(HAFT_MARK_START, free_two, &visited));
    assert_number(visited, 3);
    assert_status(haft_heap_each(HAFT_MARK_START, NULL, NULL), HAFT_ERR_ARGUMENT);
}

Test(traced, cap_refuses_its_class_only_and_lifts_with_a_free)
{
    set_option("HAFT_CLASS_LIMITS", "Buffer=2K");
    haft_mem_class buffer;
    assert_ok(haft_mem_class_register("buffer", 0, &buffer));
    void *most = haft_malloc(2000, buffer), *const rest = haft_malloc(48, buffer);
    cr_assert(most && rest);
    assert_refused(AT("over", haft_malloc(1, buffer)), ENOMEM);
    expect_printed("haft: exhaustion of memory in class buffer: 2048 bytes are live, and 1 more "
                   "would pass its cap of 2048 in HAFT_CLASS_LIMITS\n  refused at <over>\n");
    haft_free(memset(haft_malloc(5000, HAFT_MEM_OTHER), 0, 5000));

    mute_findings();
    assert_refused(haft_realloc(most, 2001, buffer), ENOMEM);
    haft_free(rest);
    cr_assert(most = haft_realloc(most, 2048, buffer));
    haft_free(most);
    haft_free(memset(haft_malloc(2048, buffer), 0, 2048));
}

static void check_fill(const char *value, int byte)
{
    set_option("HAFT_FILL", value);
    haft_table *const table = new_table(.kind = 1);
    const haft_handle handle = new_object(table);
    char *const fresh[] = {haft_malloc(56, HAFT_MEM_OTHER), haft_malloc(5600, HAFT_MEM_OTHER),
                           haft_object_get(table, handle)};
    for (size_t i = 0; i < 3; i++) {
        haft_tool_allow(fresh[i], 56); /* to Memcheck the pattern is still uninitialised */
        cr_assert(is_filled(fresh[i], 56, byte));
    }
    void *const cleared = haft_calloc(1, 56, HAFT_MEM_OTHER);
    cr_assert(is_filled(cleared, 56, 0));
    haft_free(cleared), haft_free(fresh[0]), haft_free(fresh[1]);
    assert_ok(haft_object_free(table, handle));
}

Test(traced, fill_puts_a_pattern_in_new_memory)
{
    check_fill("pattern", 0xda);
}

Test(traced, fill_puts_zeros_in_new_memory)
{
    check_fill("zero", 0);
}

Test(traced, validate_option_finds_damage_at_the_next_heap_call)
{
    set_option("HAFT_VALIDATE", "1");
    void *const block = AT("created", haft_malloc(10, HAFT_MEM_OTHER));
    scribble(block, 10);
    void *const next = AT("next", haft_malloc(500, HAFT_MEM_OTHER));
    expect_printed("haft: overrun of memory %p: *\n  created at <created>\n  found at <next>\n",
                   block);
    haft_free(block), haft_free(next);
}

static char *volatile target;

__attribute__((no_sanitize("address"))) static void write_to_target(void)
{
    *target = 1;
}

Test(traced, guard_pages_fault_at_an_overrun_and_at_a_use_after_free)
{
    FORKS();
    set_option("HAFT_GUARD_PAGES", "1");
    static const size_t sizes[] = {0, 16, 48, 4080, 4096, 8192 + 16};
    for (size_t i = 0; i < HAFT_COUNT_OF(sizes); i++) {
        char *const block = haft_calloc(1, sizes[i], HAFT_MEM_OTHER);
        cr_assert(is_filled(block, sizes[i], 0));
        memset(block, 1, sizes[i]);
        target = block + sizes[i];
        assert_number(signal_that_ends(write_to_target), SIGSEGV);
        haft_free(block);
        target = block;
        assert_number(signal_that_ends(write_to_target), SIGSEGV);
    }
}

Test(traced, guard_pages_leave_the_padding_and_further_blocks_to_the_guards)
{
    set_option("HAFT_GUARD_PAGES", "1");
    mute_findings();
    const size_t count = under_a_tool() ? 100 : 40000; /* more than Linux has mappings for */
    char **const blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        scribble(blocks[i] = haft_malloc(13, HAFT_MEM_OTHER), i % 2 ? 13 : -1);
    for (size_t i = 0; i < count; i++)
        haft_free(blocks[i]);
    free(blocks);
    assert_number(haft_finding_count(), count);
    assert_still_usable();
}

static volatile sig_atomic_t traps;

static void count_trap(int number)
{
    traps += number == SIGTRAP;
}

Test(traced, break_at_stops_at_the_numbered_allocation_of_any_sort)
{
    signal(SIGTRAP, count_trap);
    haft_table *const table = new_table(.kind = 1);
    set_option("HAFT_BREAK_AT", "2");
    haft_free(haft_malloc(8, HAFT_MEM_OTHER));
    assert_number(traps, 0);
    haft_free(haft_malloc(8, HAFT_MEM_OTHER));
    assert_number(traps, 1);
    set_option("HAFT_BREAK_AT", "4");
    assert_ok(haft_object_free(table, new_object(table)));
    assert_number(traps, 1);
    assert_ok(haft_object_free(table, new_object(table)));
    assert_number(traps, 2);
    set_option("HAFT_BREAK_AT", "5");
    haft_munmap(haft_mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0), 1);
    assert_still_usable();
    assert_number(traps, 3);
}
