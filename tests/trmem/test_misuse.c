/* Each misuse of the traced heap: the exact finding, and a heap that goes on working. Small blocks
 * and large ones live in different places, so both are tried. */
#include "tests/support/support.h"

#include <stdlib.h>
#include <sys/mman.h>

TRACED_SUITE(heap_misuse);

static const size_t sizes[] = {0, 24, 4096, 4097, 100000, 16 << 20};

/* A new site each time, since repeats are not printed. */
static int line;
#define NEXT_LINE "user.c", ++line, "work"
#define THAT_LINE "user.c:%d in work"

Test(heap_misuse, double_free_names_three_sites)
{
    for (size_t i = 0; i < HAFT_COUNT_OF(sizes); i++) {
        void *const block = AT("created", haft_malloc(sizes[i], HAFT_MEM_OTHER));
        AT("first", haft_free(block));
        errno = EAGAIN;
        haft_free_at(block, NEXT_LINE);
        assert_number(errno, EAGAIN);
        assert_refused(haft_realloc_at(block, 8, HAFT_MEM_OTHER, NEXT_LINE), EINVAL);
#define DOUBLE_FREE                                          \
    "haft: double-free of memory %p, a block of %zu bytes\n" \
    "  freed again at " THAT_LINE "\n"                       \
    "  first freed at <first>\n"                             \
    "  created at <created>\n"
        expect_printed(DOUBLE_FREE DOUBLE_FREE, block, sizes[i], line - 1, block, sizes[i], line);
    }
    assert_number(heap_stats(HAFT_MEM_ALL).live_blocks, 0);
    assert_still_usable();
}

static void *free_it(void *block)
{
    AT("other thread", haft_free(block));
    return NULL;
}

Test(heap_misuse, double_free_is_seen_after_realloc_other_threads_and_much_other_work)
{
    void *const block = AT("created", haft_malloc(24, HAFT_MEM_OTHER));
    void *const moved = AT("realloc", haft_realloc(block, 25, HAFT_MEM_OTHER));
    in_thread(free_it, moved);
    for (int i = 0; i < 400; i++)
        haft_free(haft_malloc(24, HAFT_MEM_OTHER));
    AT("old", haft_free(block));
    AT("new", haft_free(moved));
    expect_printed("haft: double-free of memory %p, a block of 24 bytes\n"
                   "  freed again at <old>\n  first freed at <realloc>\n  created at <created>\n"
                   "haft: double-free of memory %p, a block of 25 bytes\n"
                   "  freed again at <new>\n  first freed at <other thread>\n"
                   "  created at <realloc>\n",
                   block, moved);
    assert_still_usable();
}

Test(heap_misuse, foreign_pointer_is_reported_and_never_touched)
{
    static char in_data[64];
    char on_stack[64];
    char *const plain = memset(malloc(64), 3, 64);
    char *const unreadable = mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    haft_table *const table = new_table(.kind = 1);
    const haft_handle handle = new_object(table);
    char *const ours = haft_malloc(24, HAFT_MEM_OTHER);
    void *const foreign[] = {plain,
                             in_data,
                             on_stack,
                             (void *)1,
                             (void *)SIZE_MAX,
                             unreadable + 4096,
                             haft_object_get(table, handle)};
    for (size_t i = 0; i < HAFT_COUNT_OF(foreign); i++) {
        haft_free_at(foreign[i], NEXT_LINE);
        expect_printed("haft: foreign-free of memory %p: not from haft's heap, or freed long ago\n"
                       "  freed at " THAT_LINE "\n",
                       foreign[i], line);
    }
    assert_refused(AT("realloc", haft_realloc(plain, 8, HAFT_MEM_OTHER)), EINVAL);
    expect_printed("haft: foreign-free of memory %p: *\n  freed at <realloc>\n", (void *)plain);
    cr_assert(is_filled(plain, 64, 3));
    free(plain);
    haft_free(ours);
    assert_ok(haft_object_free(table, handle));
    assert_still_usable();
}

Test(heap_misuse, no_address_near_the_heap_crashes_the_check_or_frees_a_block)
{
    mute_findings();
    char *const block = haft_malloc(24, HAFT_MEM_OTHER);
    const uint64_t own = heap_stats(HAFT_MEM_TABLES).live_blocks;
    uint64_t tried = 0;
    const intptr_t step = under_a_tool() ? 160016 : 1008;
    for (intptr_t offset = -(9 << 20); offset < 9 << 20;
         offset += abs((int)offset) < 2000 ? 1 : step)
        if (offset != 0) {
            haft_free((void *)((uintptr_t)block + (uintptr_t)offset));
            tried++;
        }
    assert_number(haft_finding_count(), tried);
    assert_number(heap_stats(HAFT_MEM_ALL).live_blocks, 1);
    assert_number(heap_stats(HAFT_MEM_TABLES).live_blocks, own);
    haft_free(block);
    assert_still_usable();
}

Test(heap_misuse, interior_pointer_names_its_block_which_stays_live)
{
    for (size_t i = 1; i < HAFT_COUNT_OF(sizes) - 1; i++) {
        char *const block = AT("created", haft_calloc(1, sizes[i], HAFT_MEM_OTHER));
        const ptrdiff_t offsets[] = {1, 16, (ptrdiff_t)sizes[i] - 1, (ptrdiff_t)sizes[i], -8};
        for (size_t k = 0; k < HAFT_COUNT_OF(offsets); k++) {
            haft_free_at(block + offsets[k], NEXT_LINE);
            expect_printed(
                "haft: interior-free of memory %p: at offset %td of a block of %zu bytes\n"
                "  freed at " THAT_LINE "\n  created at <created>\n",
                (void *)(block + offsets[k]), offsets[k], sizes[i], line);
        }
        cr_assert(is_filled(block, sizes[i], 0));
        haft_free(block);
    }
    assert_still_usable();
}

static void check_write_at(size_t size, size_t alignment, ptrdiff_t offset)
{
    void *const block = haft_aligned_alloc_at(alignment, size, HAFT_MEM_OTHER, NEXT_LINE);
    memset(block, 1, size);
    scribble(block, offset);
    AT("free", haft_free(block));
    expect_printed("haft: %s of memory %p: written at offset %td of %zu bytes\n"
                   "  created at " THAT_LINE "\n  found at <free>\n",
                   offset < 0 ? "underrun" : "overrun", block, offset, size, line);
}

static void check_size(size_t size, size_t alignment)
{
    check_write_at(size, alignment, (ptrdiff_t)size);
    check_write_at(size, alignment, -1);
}

Test(heap_misuse, one_byte_past_either_end_is_found_at_every_size_and_page_edge)
{
    for (size_t size = 0; size <= 72; size++) {
        check_size(size, 0);
        check_size(size, 64);
    }
    static const size_t edges[] = {1024, 4096, 8192, 65536};
    for (size_t i = 0; i < HAFT_COUNT_OF(edges); i++)
        for (size_t size = edges[i] - 33; size <= edges[i] + 1; size++)
            check_size(size, 0);
    check_size(4096, 4096);
    check_size(16 << 20, 0);
    assert_still_usable();
}

Test(heap_misuse, every_byte_of_the_guards_is_checked)
{
    for (size_t size = 0; size <= 33; size++) {
        const size_t end = haft_min(haft_round_up(size, 16) + 8, under_a_tool() ? size + 16 : 99);
        for (size_t offset = size; offset < end; offset++)
            check_write_at(size, 0, (ptrdiff_t)offset);
        for (ptrdiff_t offset = -8; offset < 0; offset++)
            check_write_at(size, 0, offset);
    }
}

Test(heap_misuse, long_overrun_across_neighbours_does_not_corrupt_the_heap)
{
    SKIP_IF(under_a_tool(), "there the neighbours are malloc's");
    mute_findings();
    char *blocks[50];
    for (int i = 0; i < 50; i++)
        blocks[i] = haft_malloc(40, HAFT_MEM_OTHER);
    for (int i = 25; i < 50; i++)
        haft_free(blocks[i]);
    memset(blocks[0], 0, 20000);
    for (int i = 0; i < 25; i++)
        haft_free(blocks[i]);
    assert_number(haft_heap_validate(), 25);
    assert_number(heap_stats(HAFT_MEM_ALL).live_blocks, 0);
    const uint64_t findings = haft_finding_count();
    for (int i = 0; i < 5000; i++)
        haft_free(haft_malloc(40, HAFT_MEM_OTHER));
    assert_number(haft_finding_count(), findings);
    assert_still_usable();
}

Test(heap_misuse, overrun_is_found_once_by_validation_realloc_or_finalize)
{
#define OVERRUN \
    "haft: overrun of memory %p: written at offset %zu of %zu bytes\n  created at " THAT_LINE "\n"
    for (size_t size = 10; size <= 10000; size *= 1000) {
        char *block = haft_malloc_at(size, HAFT_MEM_OTHER, NEXT_LINE);
        scribble(block, (ptrdiff_t)size);
        assert_number(AT("validate", haft_heap_validate()), 1);
        assert_number(haft_heap_validate(), 0);
        haft_free(block);
        expect_printed(OVERRUN "  found at <validate>\n", (void *)block, size, size, line);

        block = haft_malloc_at(size, HAFT_MEM_OTHER, NEXT_LINE);
        scribble(block, (ptrdiff_t)size);
        haft_free(AT("realloc", haft_realloc(block, 2 * size, HAFT_MEM_OTHER)));
        expect_printed(OVERRUN "  found at <realloc>\n", (void *)block, size, size, line);

        assert_ok(haft_init());
        block = haft_malloc_at(size, HAFT_MEM_OTHER, NEXT_LINE);
        scribble(block, (ptrdiff_t)size);
        assert_ok(haft_finalize());
        haft_free(block);
        expect_printed(OVERRUN "haft: leak of memory*\n*\n*\n", (void *)block, size, size, line);
    }
}

static void *write_after_free(size_t size, size_t offset)
{
    void *const block = haft_malloc_at(size, HAFT_MEM_OTHER, NEXT_LINE);
    AT("freed", haft_free(block));
    scribble(block, (ptrdiff_t)offset);
    return block;
}

#define WRITE_AFTER_FREE                                                        \
    "haft: write-after-free of memory %p: written at offset %zu of %zu bytes\n" \
    "  created at " THAT_LINE "\n  freed at <freed>\n"

Test(heap_misuse, write_after_free_is_found_before_the_memory_is_reused)
{
    set_option("HAFT_QUARANTINE", "8K");
    static const size_t tried[] = {1, 17, 40, 1008, 5000};
    for (size_t i = 0; i < HAFT_COUNT_OF(tried); i++)
        for (size_t offset = 0; offset < tried[i]; offset += 1 + tried[i] / 50) {
            const uint64_t findings = haft_finding_count();
            void *const block = write_after_free(tried[i], offset);
            for (int round = 0; round < 300 && haft_finding_count() == findings; round++)
                AT("reuse", haft_free(haft_malloc(tried[i], HAFT_MEM_OTHER)));
            expect_printed(WRITE_AFTER_FREE "  found at <reuse>\n", block, offset, tried[i], line);
        }
    assert_still_usable();
}

Test(heap_misuse, write_after_free_is_found_by_validation_and_by_finalize)
{
    for (size_t size = 10; size <= 10000; size *= 1000) {
        void *block = write_after_free(size, size - 1);
        assert_number(AT("validate", haft_heap_validate()), 1);
        expect_printed(WRITE_AFTER_FREE "  found at <validate>\n", block, size - 1, size, line);
        assert_ok(haft_init());
        block = write_after_free(size, size / 2);
        assert_ok(haft_finalize());
        expect_printed(WRITE_AFTER_FREE, block, size / 2, size, line);
    }
    assert_still_usable();
}
