/* The memory of small traced blocks follows what is live. */
#include "tests/support/support.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

TRACED_SUITE(memory);

#define MIB (UINT64_C(1) << 20)
#define MEASURES_MEMORY() SKIP_IF(under_a_tool(), "no block is in a slab there")

static uint64_t address_space(void)
{
    char text[32] = "";
    FILE *const statm = fopen("/proc/self/statm", "r");
    cr_assert(statm && fgets(text, sizeof text, statm));
    fclose(statm);
    return strtoull(text, NULL, 10) * (uint64_t)getpagesize();
}

static void *blocks[100000];

static void allocate_blocks(size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(haft_malloc(size, HAFT_MEM_OTHER), 1, size);
}

Test(memory, holes_between_survivors_do_not_pile_up_as_sizes_drift)
{
    MEASURES_MEMORY();
    enum {
        STEPS = 30,
        COUNT = 10000,
        STRIDE = 40
    };
    static void *survivors[STEPS * COUNT / STRIDE];
    const uint64_t before = resident_bytes();
    for (size_t step = 0; step < STEPS; step++) {
        allocate_blocks(COUNT, 200 + 16 * step);
        for (size_t i = 0; i < COUNT; i++)
            if (i % STRIDE)
                haft_free(blocks[i]);
            else
                survivors[(step * COUNT + i) / STRIDE] = blocks[i];
    }
    cr_assert_lt(resident_bytes() - before, 45 * MIB); /* all the steps together are 130 */

    /* Wherever the last blocks came from, they are guarded. */
    scribble(survivors[HAFT_COUNT_OF(survivors) - 1], 664);
    for (size_t i = 0; i < HAFT_COUNT_OF(survivors); i++)
        haft_free(survivors[i]);
    cr_assert(strstr(take_printed(), "overrun of memory"));
}

Test(memory, freed_blocks_give_their_address_space_back)
{
    MEASURES_MEMORY();
    const uint64_t before = address_space();
    allocate_blocks(HAFT_COUNT_OF(blocks), 1000);
    cr_assert_lt(address_space() - before, 130 * MIB);
    for (size_t i = 0; i < HAFT_COUNT_OF(blocks); i++)
        haft_free(blocks[i]);
    cr_assert_lt(address_space() - before, 30 * MIB);
}

Test(memory, under_a_limit_the_quarantine_makes_way_for_a_large_block)
{
    MEASURES_MEMORY();
    const struct rlimit limit = {address_space() + 160 * MIB, RLIM_INFINITY};
    cr_assert_eq(setrlimit(RLIMIT_AS, &limit), 0);
    allocate_blocks(HAFT_COUNT_OF(blocks), 1000);
    /* In this order the last ones, which stay in quarantine, lie all over the slabs. */
    for (size_t i = 0; i < HAFT_COUNT_OF(blocks); i++)
        haft_free(blocks[i * 7919 % HAFT_COUNT_OF(blocks)]);
    void *const large = haft_malloc(130 * MIB, HAFT_MEM_OTHER);
    cr_assert(large);
    haft_free(large);
}

static pthread_barrier_t all_done;

static void *use_every_size(void *unused)
{
    for (size_t i = 0; i < 4000; i++)
        haft_free(haft_malloc(1 + i * 97 % 4096, HAFT_MEM_OTHER));
    pthread_barrier_wait(&all_done);
    return unused;
}

Test(memory, many_threads_hold_little_more_than_a_few)
{
    MEASURES_MEMORY();
    set_option("HAFT_STACK_DEPTH", "8");
    pthread_t threads[100];
    pthread_barrier_init(&all_done, NULL, HAFT_COUNT_OF(threads) + 1);
    const uint64_t before = resident_bytes();
    for (size_t i = 0; i < HAFT_COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, use_every_size, NULL), 0);
    pthread_barrier_wait(&all_done);
    for (size_t i = 0; i < HAFT_COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    cr_assert_lt(resident_bytes() - before, 32 * MIB);
}
