/* The limits that a batch system or a kernel sets on address space, memory and mappings. */
#include "tests/host/harness.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    MAPPING_LIMIT = 65530, /* Linux's default */
    WIDEST_WINDOW = 64
};

static haft_table *table_of(size_t object_size, size_t max_objects)
{
    haft_table *table;
    const haft_table_params params = {
        .name = "buffer", .object_size = object_size, .max_objects = max_objects};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    return table;
}

CASE(sixteen_large_tables_work_in_a_gigabyte_until_it_is_used_up)
{
    enum {
        TABLES = 16,
        OBJECT_SIZE = 2040
    };
    set_limit(RLIMIT_AS, (rlim_t)1024 * MIB);
    haft_table *tables[TABLES];
    haft_handle first[TABLES], handle;
    for (size_t i = 0; i < TABLES; i++)
        first[i] = new_object(tables[i] = table_of(OBJECT_SIZE, 1 << 24));

    uint64_t count = TABLES;
    for (bool any = true; any;) {
        any = false;
        for (size_t i = 0; i < TABLES; i++) {
            const bool allocated = haft_object_alloc(tables[i], &handle);
            CHECK(allocated || errno == ENOMEM);
            count += allocated;
            any = any || allocated;
        }
    }
    CHECK(count * OBJECT_SIZE / MIB > 850);
    CHECK(mmap(NULL, (size_t)20 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
          MAP_FAILED);
    for (size_t i = 0; i < TABLES; i++) {
        free_object(tables[i], first[i]);
        new_object(tables[i]);
    }
}

CASE(one_table_reaches_its_sixteen_million_objects_in_a_gigabyte)
{
    skip_unless(!traced()); /* whose red zones and histories take more than that */
    set_limit(RLIMIT_AS, (rlim_t)1024 * MIB);
    haft_table *tables[16];
    for (size_t i = 0; i < 16; i++)
        new_object(tables[i] = table_of(8, 1 << 24));
    for (size_t i = 1; i < 1 << 24; i++)
        new_object(tables[0]);
    check_room(tables[0], 0);
}

CASE(the_most_tables_fit_in_half_a_gigabyte_and_leave_half_of_that)
{
    new_object(table_of(8, 64)); /* the limit may come later than the first table */
    set_limit(RLIMIT_AS, (rlim_t)512 * MIB);
    for (size_t i = 1; i < HAFT_TABLE_LIMIT; i++)
        new_object(table_of(8, 64));
    CHECK(mmap(NULL, (size_t)256 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
}

static struct rusage usage_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage;
}

/* One object is live at a time; each row would keep 50 MiB or more if resting slots stayed. */
static void churn_in_little_memory(void)
{
    static const struct {
        size_t size, alignment, max_objects, rounds;
    } rows[] = {
        {64 << 10, 0, 0, 60000},   {3000, 0, 1 << 24, 100000}, {500, 0, 1 << 26, 140000},
        {9000, 0, 1 << 26, 20000}, {1 << 20, 0, 1 << 24, 300}, {8, 64 << 10, 1 << 26, 15000},
    };
    const long before_kib = usage_so_far().ru_maxrss;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        haft_table *table;
        const haft_table_params params = {.name = "buffer",
                                          .kind = (uint32_t)i,
                                          .object_size = rows[i].size,
                                          .alignment = rows[i].alignment,
                                          .max_objects = rows[i].max_objects};
        CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
        haft_handle first = HAFT_HANDLE_NULL, handle;
        for (size_t round = 0; round < rows[i].rounds; round++) {
            char *const object = haft_object_alloc(table, &handle);
            CHECK(object);
            for (size_t at = 0; at < rows[i].size; at += 2048)
                object[at] = 1;
            CHECK(round > 65000 || !haft_object_get(table, first));
            first = round ? first : handle;
            CHECK_EQUAL(haft_object_free(table, handle), HAFT_OK);
        }
        CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
        CHECK((usage_so_far().ru_maxrss - before_kib) / 1024 < (traced() ? 28 : 16));
    }
}

CASE(resting_slots_do_not_stay_resident)
{
    churn_in_little_memory();
}

CASE(resting_slots_do_not_stay_resident_under_an_address_space_limit)
{
    set_limit(RLIMIT_AS, (rlim_t)8192 * MIB);
    churn_in_little_memory();
}

static void cycle_windows(haft_table *table, size_t window, size_t allocations)
{
    haft_handle handles[WIDEST_WINDOW];
    for (size_t done = 0; done < allocations; done += window) {
        for (size_t i = 0; i < window; i++)
            handles[i] = new_object(table);
        for (size_t i = 0; i < window; i++)
            free_object(table, handles[i]);
    }
}

/* A page that is given back while its slots rest has to be faulted in again, every period. When
 * traced, the quarantine's slots come to rest too, and so the objects must be smaller. */
CASE(small_objects_churn_without_page_faults)
{
    for (size_t window = 1; window <= WIDEST_WINDOW; window *= 8) {
        haft_table *const table = table_of(traced() ? 1024 : 4096, 0);
        cycle_windows(table, window, 1 << 20);
        const long before = usage_so_far().ru_minflt;
        cycle_windows(table, window, 1 << 20);
        CHECK(usage_so_far().ru_minflt - before < 200);
        CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
    }
}

/* In the first table free slots share pages with resting ones, and in the second rested ones do. */
CASE(a_page_that_was_given_back_is_faulted_in_once_for_each_rest)
{
    /* Poison touches every system page of an object. */
    const struct {
        size_t size, max_objects, allocations_a_fault;
    } rows[] = {{64 << 10, 0, traced() ? 3 : 24}, {1024, 1 << 24, 12}};
    const size_t allocations = 1 << 19;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        haft_table *const table = table_of(rows[i].size, rows[i].max_objects);
        const long before = usage_so_far().ru_minflt;
        cycle_windows(table, WIDEST_WINDOW, allocations);
        CHECK((size_t)(usage_so_far().ru_minflt - before) <
              allocations / rows[i].allocations_a_fault);
        CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
    }
}

static size_t count_mappings(void)
{
    FILE *const maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    size_t count = 0;
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

CASE(the_most_tables_leave_most_mappings_to_the_host)
{
    for (size_t i = 0; i < HAFT_TABLE_LIMIT; i++)
        new_object(table_of(56, 0));
    CHECK(count_mappings() < MAPPING_LIMIT / 4);
}

/* Each object is a page of its table, and the host maps something else between any two. */
static void trim_every_other_page(void)
{
    static haft_handle handles[1000];
    haft_table *const table = table_of(260 << 10, 1 << 16);
    const size_t before = count_mappings();
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        handles[i] = new_object(table);
        CHECK(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
    for (size_t i = 0; i < COUNT_OF(handles); i += 2)
        free_object(table, handles[i]);
    CHECK(haft_table_trim(table) > COUNT_OF(handles) / 2 * (120 << 10));
    CHECK(count_mappings() - before < 200);
}

CASE(growth_and_trims_take_few_mappings)
{
    trim_every_other_page();
}

CASE(growth_and_trims_take_few_mappings_under_an_address_space_limit)
{
    set_limit(RLIMIT_AS, (rlim_t)4096 * MIB);
    trim_every_other_page();
}

static void free_every_other_block(size_t most_mappings)
{
    static void *blocks[80000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK((blocks[i] = haft_malloc(i % 1500, HAFT_MEM_OTHER)));
    for (size_t i = 0; i < COUNT_OF(blocks); i += 2)
        haft_free(blocks[i]);
    CHECK(count_mappings() < most_mappings);
}

CASE(blocks_take_few_mappings)
{
    free_every_other_block(200);
}

CASE(guard_pages_leave_half_of_the_mappings_to_the_host)
{
    skip_unless(traced());
    CHECK_EQUAL(haft_option_set("HAFT_GUARD_PAGES", "1"), HAFT_OK);
    free_every_other_block(MAPPING_LIMIT / 2 + 200);
}

CASE(a_table_too_large_to_reserve_works_without)
{
    haft_table *const table = table_of((size_t)1 << 30, 1 << 26);
    free_object(table, new_object(table));
}
