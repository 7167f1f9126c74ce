/* Regions, their index and their checksum, held against plain maps of bytes. */
#include "audit/heap/heap.h"
#include "audit/mpi/buffers/region.h"
#include "audit/mpi/buffers/index.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SPACE = 4096, /* a sample's offsets are less than half of this from 0 */
    MANY = 100000,
};

/* A region, and a map of its bytes that was made without it. */
typedef struct sample {
    region bytes;
    bool map[SPACE];
} sample;

static uint64_t seed;

static int64_t between(int64_t least, int64_t most)
{
    return least + (int64_t)(haft_mix(++seed) % (uint64_t)(most - least + 1));
}

static void paint(sample *whole, const sample *part, int64_t offset)
{
    for (int64_t i = part->bytes.start; i < region_end(part->bytes); i++)
        whole->map[SPACE / 2 + i + offset] |= part->map[SPACE / 2 + i];
}

static void make_sample(sample *made, int depth)
{
    *made = (sample){0};
    sample part;
    if (depth == 0) {
        made->bytes = (region){between(-40, 40), between(1, 3), NULL};
        memset(made->map + SPACE / 2 + made->bytes.start, true, (size_t)made->bytes.length);
    } else if (between(0, 2)) {
        const int64_t count = between(1, 6), stride = between(-6, 6) * (between(0, 1) ? 12 : 2);
        make_sample(&part, depth - 1);
        for (int64_t i = 0; i < count; i++)
            paint(made, &part, i * stride);
        made->bytes = region_repeat(part.bytes, count, stride);
    } else {
        region_builder builder = {0};
        for (int64_t left = between(1, 4); left > 0; left--) {
            make_sample(&part, (int)between(0, depth - 1));
            paint(made, &part, 0);
            region_add(&builder, part.bytes);
        }
        made->bytes = region_finish(&builder);
    }
}

static bool maps_overlap(const sample *one, const sample *other)
{
    for (int64_t i = one->bytes.start; i < region_end(one->bytes); i++)
        if (one->map[SPACE / 2 + i] && other->map[SPACE / 2 + i])
            return true;
    return false;
}

Test(region, has_exactly_the_bytes_that_it_was_built_from)
{
    for (int round = 0; round < 500; round++) {
        sample made;
        make_sample(&made, round % 5);
        int64_t wrong = 0;
        for (int64_t i = -SPACE / 2; i < SPACE / 2; i++)
            wrong += region_overlaps(made.bytes, (region){i, 1, NULL}) != made.map[SPACE / 2 + i];
        cr_assert_eq(wrong, 0, "round %d", round);
        cr_assert(made.map[SPACE / 2 + made.bytes.start]);
        cr_assert(made.map[SPACE / 2 + region_end(made.bytes) - 1]);
        region_release(made.bytes);
    }
}

Test(region, is_empty_where_an_address_would_overflow)
{
    const region byte = {0, 1, NULL};
    cr_assert_eq(region_repeat(byte, INT64_MAX, 8).length, 0);
    cr_assert_eq(region_repeat(byte, 3, INT64_MIN).length, 0);
    cr_assert_eq(region_move(byte, INT64_MAX, 1).length, 0);
    cr_assert_eq(region_repeat(byte, INT64_C(1) << 40, 1).length, INT64_C(1) << 40);
}

Test(region, compares_columns_of_any_length_at_once, .timeout = 60)
{
    const int64_t rows = INT64_C(1) << 40;
    const region column = region_repeat((region){0, 8, NULL}, rows, 800);
    region other = column;
    other.start = 8;
    cr_assert(!region_overlaps(column, other));
    other.start = (rows - 1) * 800 + 7;
    cr_assert(region_overlaps(column, other));
    /* All 100 columns leave no hole. */
    const region grid = region_repeat(column, 100, 8);
    cr_assert(!grid.shape && grid.length == rows * 800);
}

typedef struct tally {
    const index_entry *first;
    uint64_t found; /* a bit for each entry */
} tally;

static bool count_found(index_entry *entry, void *argument)
{
    tally *seen = argument;
    seen->found |= UINT64_C(1) << (entry - seen->first);
    return false;
}

Test(index, finds_exactly_the_entries_that_overlap)
{
    static sample samples[64];
    static index_entry entries[64];
    region_index index = {0};
    for (int round = 0; round < 3000; round++) {
        const size_t which = (size_t)between(0, 63);
        if (entries[which].bytes.length)
            index_remove(&index, &entries[which]);
        region_release(entries[which].bytes);
        entries[which].bytes = (region){0};
        make_sample(&samples[which], (int)between(0, 3));

        uint64_t wanted = 0;
        for (size_t i = 0; i < 64; i++)
            if (entries[i].bytes.length && maps_overlap(&samples[i], &samples[which]))
                wanted |= UINT64_C(1) << i;
        tally seen = {entries, 0};
        index_find(&index, samples[which].bytes, count_found, &seen, &(int64_t){INT64_MAX});
        cr_assert_eq(seen.found, wanted, "round %d", round);

        entries[which].bytes = samples[which].bytes;
        index_add(&index, &entries[which]);
    }
    for (size_t i = 0; i < 64; i++)
        region_release(entries[i].bytes);
}

/* Looks each up before it is added, and returns the most entries that one search looked at. */
static int64_t longest_search(region first, int64_t across, int64_t step, int64_t row_step)
{
    index_entry *entries = calloc(MANY, sizeof *entries);
    region_index index = {0};
    int64_t most = 0, wrong = 0;
    for (int64_t i = 0; i < MANY; i++) {
        const int64_t place = i * 7919 % MANY;
        int64_t budget = MANY;
        entries[i].bytes = first;
        entries[i].bytes.start += place % across * step + place / across * row_step;
        const bool found = index_find(&index, entries[i].bytes, NULL, NULL, &budget);
        wrong += found != (i > 0 && step == 0);
        most = MANY - budget > most ? MANY - budget : most;
        index_add(&index, &entries[i]);
    }
    for (int64_t i = 0; i < MANY; i++)
        index_remove(&index, &entries[i]);
    cr_assert(wrong == 0 && !index.root);
    region_release(first);
    free(entries);
    return most;
}

Test(index, looks_at_few_of_100000_entries)
{
    const region word = {123456, 8, NULL};
    const int64_t row = 8 * (int64_t)MANY;
    cr_expect_lt(longest_search(word, MANY, 8, 0), 100, "side by side");
    cr_expect_lt(longest_search(word, MANY, 0, 0), 100, "one buffer");
    cr_expect_lt(longest_search(region_repeat(word, 50, row), MANY, 8, 0), 200, "columns");
    cr_expect_lt(longest_search(region_repeat(word, 50, 4000), 500, 8, 200008), 200,
                 "the columns of 200 grids");
}

Test(checksum, changes_with_each_byte_of_the_region_and_no_other)
{
    static unsigned char memory[SPACE];
    for (int round = 0; round < 60; round++) {
        sample made;
        make_sample(&made, round % 5);
        region placed = region_move(made.bytes, 1, (int64_t)(memory + SPACE / 2));
        const uint64_t before = region_checksum(&placed);
        for (int64_t i = made.bytes.start - 1; i <= region_end(made.bytes); i++) {
            memory[SPACE / 2 + i]++;
            cr_assert_eq(region_checksum(&placed) != before, made.map[SPACE / 2 + i]);
            memory[SPACE / 2 + i]--;
        }
        region_release(placed);
    }
}

Test(checksum, covers_long_runs_and_many_short_ones)
{
    static unsigned char memory[40000];
    const region start = {(int64_t)memory, 8, NULL};
    const region cases[] = {region_repeat(start, 5000, 8), region_repeat(start, 2500, 16),
                            region_repeat(region_repeat(start, 100, 8), 25, 1600)};
    for (size_t i = 0; i < HAFT_COUNT_OF(cases); i++) {
        const uint64_t before = region_checksum(&cases[i]);
        memory[0]++;
        const uint64_t between_changes = region_checksum(&cases[i]);
        memory[cases[i].length - 1]++;
        cr_assert(before != between_changes && between_changes != region_checksum(&cases[i]));
        region_release(cases[i]);
    }
}

Test(checksum, reads_nothing_that_has_become_unreadable)
{
    const int64_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const region all = {(int64_t)pages, 3 * page, NULL};
    const region ends = region_repeat((region){all.start, page, NULL}, 2, 2 * page);
    cr_assert_neq(region_checksum(&all), 0);
    mprotect(pages + page, page, PROT_NONE);
    audit_heap_note_mapping(pages + page, page, PROT_NONE, MAP_ANONYMOUS); /* as its stand-in does */
    cr_assert_eq(region_checksum(&all), 0);
    cr_assert_neq(region_checksum(&ends), 0);
    cr_assert_eq(region_checksum(&(region){0, 8, NULL}), 0);
    region_release(ends);
    munmap(pages, 3 * page);
}
