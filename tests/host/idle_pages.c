/* The bound on resident memory holds only if every empty page is counted. One that was missed costs
 * too little to measure, so this looks at the pages themselves. */
#include "base/pages.h"
#include "handlemem/cache.h"
#include "handlemem/pool.h"
#include "tests/host/harness.h"

#include <sys/resource.h>

enum {
    MOST_OUT = 64
};

static uint32_t slots_in_pool(const haft_page *page)
{
    uint32_t count = 0;
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++)
        count += page->counts[set];
    return count;
}

/* No slot may have been retired. */
static void check_pages(const haft_table *table)
{
    const struct haft_central *const central = &table->central;
    size_t idle_bytes = 0;
    for (uint32_t number = 0; number < table->page_count; number++) {
        const haft_page *const page = table->directory[number];
        const uint64_t issued =
            haft_min(central->fresh - page->first_slot, 1U << table->layout.page_shift);
        CHECK_EQUAL(page->out, issued - slots_in_pool(page));
        const bool next_in_line =
            page->counts[HAFT_SET_FREE] > 0 || page == central->sets[HAFT_SET_RESTED];
        CHECK(page->out > 0 || next_in_line || page->idle || page->trimmed);
        CHECK(page->out == 0 || !(page->idle || page->trimmed));
        idle_bytes += page->idle ? table->layout.page_size : 0;
    }
    CHECK_EQUAL(central->idle_bytes, idle_bytes);
}

/* Takes, gives back and wakes in any order, as the caches of many threads could. */
static void use_pool_at_random(haft_table *table, uint64_t seed)
{
    uint64_t out[MOST_OUT];
    size_t count = 0;
    for (uint32_t step = 0; step < 5000; step++) {
        const uint64_t draw = next_random(&seed) % 16;
        if (draw == 0) {
            haft_pool_wake(table);
        } else if (draw < 8 && count < MOST_OUT) {
            haft_cache_entry entry;
            CHECK_EQUAL(haft_pool_take(table, HAFT_USER, &entry, 1), 1);
            out[count++] = entry.word;
        } else if (count > 0) {
            uint64_t *const chosen = &out[next_random(&seed) % count];
            /* Most have used their last generation; the others were never allocated. */
            const uint64_t generations = table->layout.payload_mask & ~table->layout.slot_mask;
            const uint64_t word =
                draw == 8 ? *chosen : (*chosen + table->view.generation_step) | generations;
            haft_pool_give(table, &word, 1);
            *chosen = out[--count];
        }
        check_pages(table);
    }
}

CASE(every_empty_page_is_counted_given_back_or_next_in_line)
{
    for (uint32_t seed = 0; seed < 8; seed++) {
        haft_table *table;
        const haft_table_params params = {.name = "op", .kind = seed, .object_size = 4000 << seed};
        CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
        haft_lock_take(&table->lock);
        use_pool_at_random(table, seed);
        haft_lock_drop(&table->lock);
    }
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

/* Replaces objects at random, and checks that none has moved or been written by another's owner. */
static void churn_large(haft_table *table, size_t size, uint64_t seed, uint32_t steps)
{
    haft_handle handles[MOST_OUT] = {0};
    for (uint32_t step = 0; step < steps + MOST_OUT; step++) {
        haft_handle *const handle =
            &handles[step < steps ? next_random(&seed) % MOST_OUT : step - steps];
        const size_t last = size / sizeof *handle - 1;
        if (*handle) {
            const haft_handle *const object = haft_object_get(table, *handle);
            CHECK(object && object[0] == *handle && object[last] == *handle);
            CHECK_EQUAL(haft_object_handle(table, object), *handle);
            CHECK_EQUAL(haft_object_free(table, *handle), HAFT_OK);
            CHECK(!haft_object_get(table, *handle));
        }
        if (step >= steps)
            continue;
        haft_handle *const object = haft_object_alloc(table, handle);
        object[0] = object[last] = *handle;
        if (step % 50000 == 49999 && seed % 2)
            haft_table_trim(table);
    }
}

CASE(large_objects_pass_their_memory_on_while_their_handles_rest)
{
    static const size_t sizes[] = {1000, 4096, 9000, 65536, 300000};
    for (uint32_t row = 0; row < HAFT_COUNT_OF(sizes); row++) {
        haft_table *table;
        const haft_table_params params = {
            .name = "op", .kind = row, .object_size = sizes[row], .max_objects = 1 << 24};
        CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
        churn_large(table, sizes[row], row, 150000);
        const long before = page_faults();
        churn_large(table, sizes[row], row, 40000);
        /* 10,000 slots have come and gone. Tracing, or a limit on addresses, rules cells out. */
        CHECK(page_faults() - before < 1000 || table->layout.checked ||
              haft_address_space_limit() != UINT64_MAX);
    }
}

enum {
    LARGE = 64 << 10,
    TAKERS = 6
};

static haft_table *shared_table;
static size_t kept_by_last;

static void use_a_window(void)
{
    haft_handle handles[MOST_OUT];
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < MOST_OUT; i++)
            handles[i] = new_object(shared_table);
        for (size_t i = 0; i < MOST_OUT; i++)
            free_object(shared_table, handles[i]);
    }
    kept_by_last = (size_t)haft_cache_held(haft_cache_at_hand(shared_table));
}

CASE(caches_of_large_objects_grow_to_their_use_within_one_bound_for_all)
{
    skip_unless(frees_plainly());
    const haft_table_params params = {.name = "op", .object_size = LARGE};
    CHECK_EQUAL(haft_table_create(&params, &shared_table), HAFT_OK);
    for (int again = 0; again < 2; again++) { /* threads that end give their growth back */
        actor *takers[TAKERS];
        size_t kept = 0;
        for (size_t i = 0; i < TAKERS; i++) {
            actor_run(takers[i] = actor_new(), use_a_window);
            CHECK(i > 0 || kept_by_last >= MOST_OUT);
            kept += kept_by_last;
        }
        CHECK(kept * LARGE + shared_table->central.idle_bytes <=
              (size_t)TAKERS * MIB + HAFT_IDLE_BYTES_LIMIT);
        for (size_t i = 0; i < TAKERS; i++)
            actor_end(takers[i]);
    }
}
