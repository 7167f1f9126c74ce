/* A child can use haft whatever the other threads were doing, and what its parent allocated or
 * found stays the parent's. */
#include "tests/host/harness.h"

#include "base/io.h"
#include "base/lock.h"

#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORKERS = 3,
    CAPACITY = 500,
    FORKS = 20
};

static haft_table *table;
static atomic_bool done;
static _Atomic haft_handle traded;

static void use_everything(uint64_t *seed)
{
    const haft_handle old = atomic_exchange(&traded, new_object(table));
    if (old)
        free_object(table, old);
    const uint64_t draw = next_random(seed);
    haft_free(haft_malloc_at(draw % 3000, HAFT_MEM_OTHER, "host.c", (int)(draw % 5000), "use"));
    if (draw % 64 == 0) {
        haft_table_trim(table);
        CHECK_EQUAL(haft_table_destroy(new_table(10)), HAFT_OK);
        sched_yield();
    }
}

/* A thread that did not come along may have had one object in each hand. */
static void be_the_child(void)
{
    uint64_t seed = 0;
    for (int i = 0; i < 200; i++)
        use_everything(&seed);
    const uint64_t live = stats_of(table).live;
    CHECK(live <= 1 + WORKERS);
    check_room(table, CAPACITY - live);
    free_object(table, traded);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
    CHECK_EQUAL(take_findings("leak"), 0);
    _exit(0);
}

/* Older sanitizers do not take their malloc's locks around fork, so the child can wait for ever for
 * one that a worker held. ThreadSanitizer checks nothing in such a child anyway. So under a
 * sanitizer only the parent's side is tested. */
static void fork_a_child(void)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        if (SANITIZED)
            pause();
        be_the_child();
    }
    CHECK(child > 0);
    if (SANITIZED)
        kill(child, SIGKILL);
    CHECK_EQUAL(wait_for(child), SANITIZED ? 128 + SIGKILL : 0);
}

static void work_or_fork(size_t number)
{
    for (uint64_t seed = number; number > 0 && !done;)
        use_everything(&seed);
    for (int i = 0; number == 0 && i < FORKS; i++)
        fork_a_child();
    done = true;
}

CASE(a_child_allocates_whatever_other_threads_were_doing)
{
    haft_init();
    table = new_table(CAPACITY);
    traded = new_object(table);
    run_threads(1 + WORKERS, work_or_fork);
    free_object(table, traded);
    check_room(table, CAPACITY);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}

static void use_a_little(void)
{
    free_object(table, new_object(table));
}

CASE(a_child_uses_the_slots_of_threads_that_did_not_come_along)
{
    skip_unless(!traced()); /* where a freed slot waits in a quarantine */
    table = new_table(0);
    actor *const idle = actor_new();
    actor_run(idle, use_a_little);
    const pid_t child = fork();
    if (child == 0) {
        const haft_handle slot_bits = (1 << 20) - 1;
        CHECK_EQUAL(new_object(table) & slot_bits, 0);
        _exit(0);
    }
    CHECK_EQUAL(wait_for(child), 0);
    actor_end(idle);
}

static void leak(int count)
{
    for (int i = 0; i < count; i++)
        new_object(table);
}

CASE(a_child_reports_its_own_leaks_and_not_its_parents)
{
    CHECK_EQUAL(haft_option_set("HAFT_FAIL_ON_LEAK", "1"), HAFT_OK);
    haft_init();
    table = new_table(CAPACITY);
    leak(5);
    for (int own = 0; own <= 2; own += 2) {
        const pid_t child = fork();
        if (child == 0) {
            leak(own);
            CHECK_EQUAL(haft_finalize(), own ? HAFT_ERR_LEAK : HAFT_OK);
            CHECK_EQUAL(take_findings("leak"), own);
            exit(0);
        }
        CHECK_EQUAL(wait_for(child), 0);
    }
    CHECK_EQUAL(haft_finalize(), HAFT_ERR_LEAK);
    CHECK_EQUAL(take_findings("leak"), 5);
}

static void free_twice(haft_table *in, int line)
{
    const haft_handle handle = new_object(in);
    free_object(in, handle);
    CHECK_EQUAL(haft_object_free_at(in, handle, line == 1 ? "parent.c" : "child.c", line, ""),
                HAFT_ERR_FREED);
}

/* Returns the number of bytes. */
static size_t read_all(FILE *file, char *text, size_t size)
{
    CHECK(file);
    rewind(file);
    const size_t length = fread(text, 1, size - 1, file);
    text[length] = '\0';
    fclose(file);
    return length;
}

CASE(a_child_that_exits_prints_nothing_of_its_parents)
{
    haft_set_finding_hook(NULL, NULL);
    CHECK_EQUAL(haft_option_set("HAFT_FAIL_ON_LEAK", "1"), HAFT_OK);
    const haft_table_params params = {.name = "info", .object_size = 8, .persistent = true};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    leak(1);
    for (int i = 0; i < 3; i++)
        free_twice(table, 1);

    FILE *const errors = tmpfile();
    const pid_t child = fork();
    if (child == 0) {
        dup2(fileno(errors), STDERR_FILENO);
        CHECK_EQUAL(haft_finding_count(), 0);
        exit(0);
    }
    CHECK_EQUAL(wait_for(child), 0);
    char text[4096];
    CHECK_EQUAL(read_all(errors, text, sizeof text), 0);
    CHECK_EQUAL(haft_finding_count(), 3);
}

CASE(a_child_saves_its_findings_in_a_file_of_its_own)
{
    char folder[] = "/tmp/haft-fork-XXXXXX", pattern[64];
    CHECK(mkdtemp(folder));
    CHECK_EQUAL(haft_option_set("HAFT_OUT", folder), HAFT_OK);
    table = new_table(CAPACITY);
    free_twice(table, 1);
    const pid_t child = fork();
    if (child == 0) {
        free_twice(table, 2);
        exit(0);
    }
    CHECK_EQUAL(wait_for(child), 0);
    CHECK_EQUAL(take_findings("double-free"), 1);

    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    CHECK_EQUAL(glob(pattern, 0, NULL, &files), 0);
    int parents = 0, childs = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        static char bytes[1 << 16];
        const size_t size = read_all(fopen(files.gl_pathv[i], "r"), bytes, sizeof bytes);
        const bool of_parent = memmem(bytes, size, "parent.c", strlen("parent.c"));
        const bool of_child = memmem(bytes, size, "child.c", strlen("child.c"));
        parents += of_parent && !of_child;
        childs += of_child && !of_parent;
        unlink(files.gl_pathv[i]);
    }
    globfree(&files);
    rmdir(folder);
    CHECK(parents >= 1 && childs >= 1);
}

static void touch(void)
{
    free_object(table, new_object(table));
    haft_free(haft_strdup("handler"));
}

CASE(the_hosts_fork_handlers_may_call_haft)
{
    table = new_table(CAPACITY);
    CHECK_EQUAL(pthread_atfork(touch, touch, touch), 0);
    const pid_t child = fork();
    CHECK_EQUAL(stats_of(table).total, 2);
    if (child == 0)
        _exit(0);
    CHECK_EQUAL(wait_for(child), 0);
}

CASE(a_child_reports_damage_that_its_parent_had_not_noticed)
{
    skip_unless(traced());
    table = new_table(CAPACITY);
    const haft_handle handle = new_object(table);
    ((char *)haft_object_get(table, handle))[56] = 1;
    const pid_t child = fork();
    free_object(table, handle);
    CHECK_EQUAL(take_findings("overrun"), 1);
    if (child == 0)
        _exit(0);
    CHECK_EQUAL(wait_for(child), 0);
}

enum {
    HOLD_NANOSECONDS = 200000000
};

static sem_t locks_are_held;
static uint64_t held_from_ns, held_until_ns;

static void hold_the_locks_for_long(void)
{
    held_from_ns = haft_nanoseconds(CLOCK_MONOTONIC);
    sem_post(&locks_are_held);
    haft_sleep(HOLD_NANOSECONDS);
    held_until_ns = haft_nanoseconds(CLOCK_MONOTONIC);
}

static void fork_and_reap(void)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK_EQUAL(wait_for(child), 0);
}

static void fork_twice_or_wait_for_a_lock(size_t number)
{
    if (number == 0) {
        sem_wait(&locks_are_held);
        haft_set_finding_hook(NULL, NULL);
        return;
    }
    fork_and_reap();
    const uint64_t first_ended_ns = held_until_ns;
    fork_and_reap();
    CHECK(held_from_ns - first_ended_ns >= HOLD_NANOSECONDS);
}

CASE(a_fork_that_kept_a_thread_waiting_leaves_the_locks_free_for_as_long)
{
    static haft_fork_hooks slow = {.rank = HAFT_RANK_MESSAGE, .before = hold_the_locks_for_long};
    skip_unless(!SANITIZED && !traced());
    sem_init(&locks_are_held, 0, 0);
    haft_fork_watch(&slow);
    run_threads(2, fork_twice_or_wait_for_a_lock);
}
