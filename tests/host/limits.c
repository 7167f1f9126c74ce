/* The limits that a batch system, a kernel or a disk sets. */
#include "handlemem/reference.h"
#include "tests/host/harness.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    MAPPING_LIMIT = 65530, /* Linux's default */
    MIB = 1 << 20
};

static void set_limit(int resource, rlim_t limit)
{
    CHECK_EQUAL(setrlimit(resource, &(struct rlimit){limit, limit}), 0);
}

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

static long peak_resident_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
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
    const long before = peak_resident_kib();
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
        CHECK((peak_resident_kib() - before) / 1024 < (traced() ? 28 : 16));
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

static char folder[] = "/tmp/haft-limits-XXXXXX";

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* Has much to print, to save and to log. */
static void misbehave(void)
{
    enum {
        SITES = 2000
    };
    haft_set_finding_hook(NULL, NULL);
    haft_init();
    haft_table *const table = new_table(0);
    for (int line = 1; line <= SITES; line++) {
        for (int i = 0; i < 50; i++)
            free_object(table, new_object(table));
        errno = EDOM;
        CHECK_EQUAL(haft_object_free_at(table, 0, "host.c", line, "run"), HAFT_ERR_NULL_HANDLE);
        CHECK_EQUAL(errno, EDOM);
    }
    new_object(table);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
    CHECK_EQUAL(haft_finding_count(), SITES + traced());
}

static void misbehave_after(void (*prepare)(void))
{
    CHECK(mkdtemp(folder));
    const pid_t child = fork();
    if (child == 0) {
        CHECK_EQUAL(haft_option_set("HAFT_OUT", folder), HAFT_OK);
        CHECK_EQUAL(haft_option_set("HAFT_LOG", traced() ? "1" : "0"), HAFT_OK);
        prepare();
        misbehave();
        exit(0);
    }
    const int status = wait_for(child);
    nftw(folder, remove_one, 4, FTW_DEPTH);
    need(status != 77);
    CHECK_EQUAL(status, 0);
}

static void close_stderr(void)
{
    close(STDERR_FILENO);
}

static void fill_stderr(void)
{
    CHECK_EQUAL(dup2(open("/dev/full", O_WRONLY), STDERR_FILENO), STDERR_FILENO);
}

static void break_stderr(void)
{
    int ends[2];
    CHECK_EQUAL(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
}

static void lose_the_folder(void)
{
    break_stderr();
    CHECK_EQUAL(haft_option_set("HAFT_OUT", "/dev/null/out"), HAFT_OK);
}

static void limit_files(void)
{
    dup2(fileno(tmpfile()), STDERR_FILENO);
    set_limit(RLIMIT_FSIZE, 10000);
}

static void limit_descriptors(void)
{
    fill_stderr();
    set_limit(RLIMIT_NOFILE, 3);
}

/* The small disk is mounted for this process only. */
static void fill_the_disk(void)
{
    break_stderr();
    const uid_t user = geteuid();
    const gid_t group = getegid();
    need(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0);
    dprintf(open("/proc/self/setgroups", O_WRONLY), "deny");
    need(dprintf(open("/proc/self/uid_map", O_WRONLY), "0 %u 1", user) > 0 &&
         dprintf(open("/proc/self/gid_map", O_WRONLY), "0 %u 1", group) > 0 &&
         mount("small", folder, "tmpfs", 0, "size=64k") == 0);
}

CASE(the_host_survives_a_closed_standard_error)
{
    misbehave_after(close_stderr);
}

CASE(the_host_survives_a_full_standard_error)
{
    misbehave_after(fill_stderr);
}

CASE(the_host_survives_a_standard_error_that_nobody_reads)
{
    misbehave_after(break_stderr);
}

CASE(the_host_survives_having_nowhere_to_save_or_print)
{
    misbehave_after(lose_the_folder);
}

CASE(the_host_survives_a_limit_on_file_size)
{
    misbehave_after(limit_files);
}

CASE(the_host_survives_a_limit_on_open_files)
{
    misbehave_after(limit_descriptors);
}

CASE(the_host_survives_a_full_disk)
{
    misbehave_after(fill_the_disk);
}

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

CASE(a_table_too_large_to_reserve_works_without)
{
    haft_table *const table = table_of((size_t)1 << 30, 1 << 26);
    free_object(table, new_object(table));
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
