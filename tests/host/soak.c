/* SOAK_OPERATIONS mixed operations, ten million by default, on threads that come and go. After the
 * first quarter, memory must not grow. */
#include "tests/host/harness.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    SHIFTS = 40,
    KEPT = 2048,
    SHELF = 512,
    GENERATIONS = 16,
    SLACK_KIB = 3072 /* how far the threads' interleaving moves the resident size */
};

static haft_table *plain, *counted;
static uint64_t operations_each;
static _Atomic haft_handle shelf[SHELF];
static _Atomic(void *) blocks[SHELF];
static _Atomic uint64_t seeds, operations_done;

/* Each of these returns how many calls of haft it made. */

static int replace(haft_handle *kept)
{
    free_object(plain, *kept);
    *kept = new_object(plain);
    return 3;
}

static int hand_over(haft_handle *kept, uint64_t draw)
{
    *kept = atomic_exchange(&shelf[draw % SHELF], *kept);
    return replace(kept);
}

static int outlive_a_free(void)
{
    const haft_handle handle = new_object(counted);
    CHECK_EQUAL(haft_object_retain(counted, handle), HAFT_OK);
    free_object(counted, handle);
    CHECK_EQUAL(haft_object_release(counted, handle), HAFT_OK);
    return 5;
}

static int replace_block(uint64_t draw)
{
    char *const block = haft_malloc(1 + draw / SHELF % 1200, HAFT_MEM_OTHER);
    CHECK(block);
    *block = 1;
    haft_free(atomic_exchange(&blocks[draw % SHELF], block));
    return 2;
}

static int take_reference(haft_handle handle)
{
    haft_reference reference;
    CHECK_EQUAL(haft_reference_take(plain, handle, &reference), HAFT_OK);
    CHECK(haft_reference_get(reference, NULL, NULL) == haft_object_get(plain, handle));
    return 3;
}

static void work_a_shift(size_t number)
{
    (void)number;
    uint64_t seed = atomic_fetch_add(&seeds, 1) << 40, done = 0;
    haft_handle kept[KEPT];
    for (size_t i = 0; i < KEPT; i++)
        kept[i] = new_object(plain);
    while (done < operations_each) {
        const uint64_t draw = next_random(&seed), kind = draw % 100, rest = draw >> 32;
        haft_handle *const one = &kept[draw / 100 % KEPT];
        done += kind < 60   ? replace(one)
                : kind < 75 ? hand_over(one, rest)
                : kind < 87 ? outlive_a_free()
                : kind < 99 ? replace_block(rest)
                            : take_reference(*one);
        if (rest % 200000 == 0)
            haft_table_trim(plain);
    }
    for (size_t i = 0; i < KEPT; i++)
        free_object(plain, kept[i]);
    operations_done += done;
}

static long resident_kib(void)
{
    char text[128], *resident;
    FILE *const file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file));
    fclose(file);
    strtol(text, &resident, 10);
    return strtol(resident, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

CASE(memory_stays_flat_while_generations_wrap)
{
    const char *const wanted = getenv("SOAK_OPERATIONS");
    operations_each = (wanted ? strtoull(wanted, NULL, 10) : 10000000) / SHIFTS / WORKERS;
    /* A short run would not fill a full-sized quarantine in its first quarter. */
    CHECK_EQUAL(haft_option_set("HAFT_QUARANTINE", "256K"), HAFT_OK);
    haft_init();
    plain = new_table((1 << HAFT_PAYLOAD_BITS) / GENERATIONS);
    const haft_table_params params = {.name = "comm", .object_size = 200, .counted = true};
    CHECK_EQUAL(haft_table_create(&params, &counted), HAFT_OK);
    for (size_t i = 0; i < SHELF; i++)
        shelf[i] = new_object(plain);

    long early = 0, late = 0;
    uint64_t most_bytes = 0;
    for (int shift = 0; shift < SHIFTS; shift++) {
        run_threads(WORKERS, work_a_shift);
        const long now = resident_kib();
        long *const most = shift < SHIFTS / 4 ? &early : &late;
        *most = now > *most ? now : *most;
        most_bytes = stats_of(plain).bytes > most_bytes ? stats_of(plain).bytes : most_bytes;
    }
    const uint64_t wraps = stats_of(plain).total / (most_bytes / 64) / GENERATIONS;
    printf("%" PRIu64 " operations, at least %" PRIu64 " wraps a slot; most resident: %ld KiB in "
           "the first quarter, %ld KiB after it\n",
           (uint64_t)operations_done, wraps, early, late);
    CHECK(wraps > 0);
    CHECK(late <= early + SLACK_KIB);

    for (size_t i = 0; i < SHELF; i++) {
        free_object(plain, shelf[i]);
        haft_free(blocks[i]);
    }
    CHECK_EQUAL(stats_of(plain).live + stats_of(counted).live, 0);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}
