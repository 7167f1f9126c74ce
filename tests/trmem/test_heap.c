/* What the heap promises with tracing and without. */
#include "tests/support/support.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(heap);

static const size_t sizes[] = {0, 1, 8, 15, 16, 17, 100, 1008, 4095, 4096, 4097, 100000, 5 << 20};

Test(heap, gives_distinct_aligned_blocks_of_any_size)
{
    void *blocks[HAFT_COUNT_OF(sizes)][8];
    for (size_t i = 0; i < HAFT_COUNT_OF(sizes); i++)
        for (size_t copy = 0; copy < 8; copy++) {
            void *const block = copy % 2 ? haft_malloc(sizes[i], HAFT_MEM_OTHER)
                                         : haft_malloc_at(sizes[i], HAFT_MEM_OTHER, NULL, 0, NULL);
            cr_assert(block && (uintptr_t)block % 16 == 0);
            cr_assert(copy == 0 || block != blocks[i][copy - 1]);
            blocks[i][copy] = memset(block, (int)(i * 8 + copy), sizes[i]);
        }
    for (size_t i = 0; i < HAFT_COUNT_OF(sizes); i++)
        for (size_t copy = 0; copy < 8; copy++) {
            cr_assert(is_filled(blocks[i][copy], sizes[i], (int)(i * 8 + copy)));
            haft_free_at(blocks[i][copy], NULL, 0, NULL);
        }
    haft_free(NULL);
    haft_free_at(NULL, NULL, 0, NULL);
    const bool jemalloc = dlsym(RTLD_DEFAULT, "mallocx") && !under_a_tool();
    cr_assert_str_eq(haft_heap_backend(), jemalloc ? "jemalloc" : "libc");
}

Test(heap, calloc_clears_memory_that_was_used_before)
{
    set_option("HAFT_QUARANTINE", "0");
    for (size_t i = 0; i < HAFT_COUNT_OF(sizes); i++)
        for (int round = 0; round < 4; round++) {
            void *const block = haft_calloc(sizes[i], 1, HAFT_MEM_OTHER);
            cr_assert(block && (uintptr_t)block % 16 == 0 && is_filled(block, sizes[i], 0));
            haft_free(memset(block, 1, sizes[i]));
        }
}

Test(heap, realloc_keeps_the_contents_between_any_two_sizes)
{
    for (size_t from = 0; from < HAFT_COUNT_OF(sizes) - 1; from++)
        for (size_t to = 1; to < HAFT_COUNT_OF(sizes) - 1; to++) {
            void *const old = memset(haft_malloc(sizes[from], HAFT_MEM_OTHER), 5, sizes[from]);
            void *const block = haft_realloc(old, sizes[to], HAFT_MEM_OTHER);
            cr_assert(block && (uintptr_t)block % 16 == 0);
            cr_assert(is_filled(block, haft_min(sizes[from], sizes[to]), 5));
            cr_assert(!tracing() || block != old || haft_min(sizes[from], sizes[to]) > 4096);
            cr_assert_null(haft_realloc(memset(block, 6, sizes[to]), 0, HAFT_MEM_OTHER));
        }
    cr_assert_null(haft_realloc(NULL, 0, HAFT_MEM_OTHER));
    haft_free(memset(haft_realloc(NULL, 10, HAFT_MEM_OTHER), 1, 10));
    assert_number(heap_stats(HAFT_MEM_ALL).live_blocks, 0);
}

Test(heap, aligns_to_any_power_of_two)
{
    for (size_t alignment = 1; alignment <= 4 << 20; alignment *= 2)
        for (size_t size = 0; size < 5000; size = size * 7 + 1) {
            void *const block = haft_aligned_alloc(alignment, size, HAFT_MEM_OTHER);
            cr_assert(block && (uintptr_t)block % haft_max(alignment, 16) == 0);
            haft_free(haft_realloc(memset(block, 1, size), size + 1, HAFT_MEM_OTHER));
        }
    haft_free(memset(haft_aligned_alloc(0, 8, HAFT_MEM_OTHER), 1, 8));
    assert_refused(haft_aligned_alloc(3, 8, HAFT_MEM_OTHER), EINVAL);
    assert_refused(haft_aligned_alloc(48, 8, HAFT_MEM_OTHER), EINVAL);
}

Test(heap, sizes_that_overflow_fail_cleanly)
{
    char *const kept = haft_strdup("kept");
    const size_t half = SIZE_MAX / 2;
    const volatile size_t huge[] = {SIZE_MAX, SIZE_MAX - 7, SIZE_MAX - 31, SIZE_MAX - 4096,
                                    half + 1};
    for (size_t i = 0; i < HAFT_COUNT_OF(huge); i++) {
        assert_refused(haft_malloc(huge[i], HAFT_MEM_OTHER), ENOMEM);
        assert_refused(haft_calloc(1, huge[i], HAFT_MEM_OTHER), ENOMEM);
        assert_refused(haft_calloc(huge[i], 2, HAFT_MEM_OTHER), ENOMEM);
        assert_refused(haft_realloc(kept, huge[i], HAFT_MEM_OTHER), ENOMEM);
        assert_refused(haft_aligned_alloc(4096, huge[i], HAFT_MEM_OTHER), ENOMEM);
    }
    assert_refused(haft_calloc(half / 8 + 2, 16, HAFT_MEM_OTHER), ENOMEM); /* wraps to 16 */
    assert_refused(haft_aligned_alloc(half + 1, 8, HAFT_MEM_OTHER), ENOMEM);
    if (!under_a_tool()) /* they warn of it */
        assert_refused(haft_malloc(half / 4, HAFT_MEM_OTHER), ENOMEM);
    assert_refused(haft_strdup(NULL), EINVAL);
    cr_assert_str_eq(kept, "kept");
    haft_free(kept);
    assert_number(heap_stats(HAFT_MEM_ALL).live_bytes, 0);
}

Test(heap, registers_classes_by_name_up_to_the_limit)
{
    haft_mem_class buffer, again;
    char name[80] = "Buffer";
    assert_ok(haft_mem_class_register(name, 0, &buffer));
    memset(name, 'x', 64);
    cr_assert_str_eq(haft_mem_class_name(buffer), "Buffer");
    cr_assert_null(haft_mem_class_name(buffer + 1));
    assert_ok(haft_mem_class_register("BUFFER", 0, &again));
    assert_number(again, buffer);
    assert_status(haft_mem_class_register("buffer", HAFT_MEM_PERSISTENT, &again), HAFT_ERR_EXISTS);
    assert_status(haft_mem_class_register("haft_tables", 0, &again), HAFT_ERR_EXISTS);
    assert_status(haft_mem_class_register(name, 0, &again), HAFT_ERR_ARGUMENT);
    assert_status(haft_mem_class_register("", 0, &again), HAFT_ERR_ARGUMENT);
    assert_status(haft_mem_class_register(NULL, 0, &again), HAFT_ERR_ARGUMENT);
    assert_status(haft_mem_class_register("new", 2, &again), HAFT_ERR_ARGUMENT);
    assert_status(haft_mem_class_register("new", 0, NULL), HAFT_ERR_ARGUMENT);
    assert_status(haft_heap_get_stats(buffer + 1, &(haft_heap_stats){0}), HAFT_ERR_ARGUMENT);

    for (haft_mem_class next = buffer + 1; next < HAFT_MEM_CLASS_LIMIT; next++) {
        snprintf(name, sizeof name, "%063u", next);
        assert_ok(haft_mem_class_register(name, 0, &again));
        assert_number(again, next);
    }
    assert_status(haft_mem_class_register("one more", 0, &again), HAFT_ERR_LIMIT);
    haft_free(haft_malloc(8, HAFT_MEM_CLASS_LIMIT - 1));
    haft_free(haft_malloc(8, HAFT_MEM_CLASS_LIMIT));
    haft_free(haft_malloc(8, HAFT_MEM_ALL));
    assert_number(heap_stats(HAFT_MEM_CLASS_LIMIT - 1).total_blocks, tracing());
    assert_number(heap_stats(HAFT_MEM_OTHER).total_blocks, 2 * tracing());
}

SUITE(mapping);

#define MAP(address, length, flags)                                                               \
    haft_mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, \
              0, 0)

Test(mapping, is_counted_through_partial_unmaps_and_replacement)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *const start = MAP(NULL, 10 * page, 0);
    assert_number(heap_stats(HAFT_MEM_OTHER).mapped_bytes, 10 * page);
    cr_assert(MAP(start + page, 2 * page, MAP_FIXED) == start + page);
    assert_number(heap_stats(HAFT_MEM_ALL).mapped_bytes, 10 * page);
    assert_number(haft_munmap(start + 5 * page, 1), 0);
    assert_number(heap_stats(HAFT_MEM_OTHER).mapped_bytes, 9 * page);
    assert_number(mincore(start + 5 * page, page, &(unsigned char){0}), -1);
    assert_number(haft_munmap(start, 5 * page), 0); /* three mappings by now */
    assert_number(haft_munmap(start + 6 * page, 4 * page), 0);

    char *const odd = MAP(NULL, 100, 0);
    assert_number(heap_stats(HAFT_MEM_OTHER).mapped_bytes, 100);
    assert_number(haft_munmap(odd, 100), 0);
    cr_assert(MAP(NULL, 0, 0) == MAP_FAILED && errno == EINVAL);
    cr_assert(haft_mmap(NULL, page, PROT_READ, MAP_PRIVATE, -1, 0, 0) == MAP_FAILED);
    assert_number(errno, EBADF);
    assert_number(heap_stats(HAFT_MEM_OTHER).mapped_bytes, 0);
}

Test(mapping, unmap_that_matches_no_map_is_refused)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *const foreign = mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *const ours = AT("mapped", MAP(NULL, page, 0));
    cr_assert(AT("foreign", haft_munmap(foreign, page)) == -1 && errno == EINVAL);
    expect_printed("haft: bad-unmap of mapping %p, %zu bytes: haft_mmap has nothing there\n"
                   "  unmapped at <foreign>\n",
                   (void *)foreign, page);

    const size_t ranges[][2] = {{0, 2 * page}, {1, 10}, {0, 0}, {0, SIZE_MAX}};
    for (int i = 0; i < 4; i++) {
        assert_number(haft_munmap_at(ours + ranges[i][0], ranges[i][1], "io.c", i, "close"), -1);
        expect_printed("haft: bad-unmap of mapping %p, %zu bytes: not whole pages of the mapping "
                       "there\n  unmapped at io.c:%d in close\n%s",
                       (void *)(ours + ranges[i][0]), ranges[i][1], i,
                       tracing() ? "  created at <mapped>\n" : "");
    }
    assert_number(ours[0] + foreign[0], 0); /* both are still there */
    assert_number(haft_munmap(ours, page), 0);
    assert_number(AT("again", haft_munmap(ours, page)), -1);
    expect_printed("haft: bad-unmap of mapping *: haft_mmap has nothing there\n"
                   "  unmapped at <again>\n");
    assert_still_usable();
}
