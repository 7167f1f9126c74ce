/* The limits that haft sets itself, as docs/promises.md states them. */
#include "handlemem/table.h"
#include "tests/host/harness.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

/* The fewest further allocations after which a freed handle resolves again, at most @p enough. */
static uint64_t shortest_window(size_t max_objects, uint32_t caller_bits, uint64_t enough)
{
    haft_table *table;
    const haft_table_params params = {
        .name = "op", .object_size = 8, .max_objects = max_objects, .caller_bits = caller_bits};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    const uint32_t payloads = 1U << (HAFT_PAYLOAD_BITS - caller_bits);
    uint32_t *const last_seen = calloc(payloads, sizeof *last_seen);
    CHECK(last_seen);
    uint64_t shortest = enough;
    for (uint32_t now = 1; now < 600000; now++) {
        const haft_handle handle = new_object(table);
        const uint32_t before = last_seen[handle % payloads];
        if (before && now - before < shortest)
            shortest = now - before;
        last_seen[handle % payloads] = now;
        free_object(table, handle);
    }
    free(last_seen);
    CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
    return shortest;
}

CASE(a_stale_handle_is_refused_for_as_long_as_the_formula_says)
{
    /* 64 generations need 2,048 spare slots and a cache; with fewer there are the generations. */
    CHECK_EQUAL(shortest_window(1 << 13, 7, 65000), 65000);
    CHECK_EQUAL(shortest_window(1 << 18, 8, 65000), 65000);
    CHECK_EQUAL(shortest_window(1 << 6, 14, 64), 64);
}

static void wear_out(haft_table *table, haft_handle handle, uint32_t epoch)
{
    haft_reference reference;
    CHECK_EQUAL(haft_reference_take(table, handle, &reference), HAFT_OK);
    const haft_slot_place place = haft_place_of_issued(table, handle);
    place.page->epochs[place.index] |= epoch;
    free_object(table, handle);
    haft_table_trim(table);
}

CASE(a_slot_or_a_place_that_has_used_up_its_references_is_retired)
{
    haft_table *table;
    const haft_table_params params = {.name = "op", .object_size = 8, .caller_bits = 20};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    wear_out(table, new_object(table), 0);
    check_room(table, 64);
    wear_out(table, new_object(table), (1U << HAFT_EPOCH_BITS) - 1);
    check_room(table, 63);
    CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
    CHECK(new_table(1) != table);
}

CASE(a_page_whose_slots_are_all_retired_is_given_back)
{
    haft_table *table;
    const haft_table_params params = {.name = "op", .object_size = MIB, .caller_bits = 20};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    CHECK_EQUAL(table->layout.page_shift, 0);
    const haft_handle handle = new_object(table);
    const haft_page *const page = haft_place_of_issued(table, handle).page;
    wear_out(table, handle, (1U << HAFT_EPOCH_BITS) - 1);
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++)
        CHECK_EQUAL(page->counts[set], 0);
    CHECK(page->trimmed);
}

static haft_table *watched;
static haft_handle steady;
static volatile sig_atomic_t lookups;

static void look_up(int signal_number)
{
    (void)signal_number;
    CHECK(haft_object_get(watched, steady) && !haft_object_get(watched, steady + 500000));
    lookups++;
}

CASE(haft_starts_no_thread_takes_no_signal_and_answers_a_lookup_in_a_handler)
{
    haft_init();
    steady = new_object(watched = new_table(0));
    haft_free(haft_strdup("used"));
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        CHECK(sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
              action.sa_handler == SIG_IGN);
    struct dirent **entries;
    CHECK_EQUAL(scandir("/proc/self/task", &entries, NULL, NULL), 3); /* with . and .. */

    sigaction(SIGPROF, &(struct sigaction){.sa_handler = look_up, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (lookups < 20) {
        free_object(watched, new_object(watched));
        haft_table_trim(watched);
    }
}

static uint64_t findings_for_a_pointer_at(size_t offset)
{
    const uint64_t before = haft_finding_count();
    haft_init();
    char *const holder = haft_calloc(1, (size_t)2 * MIB, HAFT_MEM_OTHER);
    *(void **)(holder + offset) = haft_malloc(8, HAFT_MEM_OTHER);
    haft_finalize();
    take_findings("leak");
    return haft_finding_count() - before;
}

CASE(the_first_mebibyte_of_a_leak_is_searched_for_the_leaks_it_holds)
{
    skip_unless(traced());
    CHECK_EQUAL(findings_for_a_pointer_at(MIB - 8), 1);
    CHECK_EQUAL(findings_for_a_pointer_at(MIB), 2);
}

CASE(sites_past_the_limit_are_unknown_places)
{
    skip_unless(traced());
    int32_t line = 1;
    while (haft_site_of(&(haft_call){.file = "generated.c", .line = line}) != HAFT_SITE_UNKNOWN)
        line++;
    CHECK_EQUAL(line, HAFT_SITE_LIMIT);
    haft_table *const table = new_table(0);
    for (int i = 0; i < 5000; i++)
        free_object(table, new_object(table));
}
