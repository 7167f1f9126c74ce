/* Thread caches strand nothing, and a thread may outlive what it has used. */
#include "handlemem/cache.h"
#include "tests/host/confine.h"
#include "tests/host/harness.h"

#include <unistd.h>

enum {
    CAPACITY = 1500,
    IDLE = 20,
    THREADS = 1100 /* more threads than a table has caches */
};

static haft_table *table;
static haft_handle handles[CAPACITY];
static pthread_barrier_t together;

static void allocate_all(void)
{
    for (size_t i = 0; i < CAPACITY; i++)
        handles[i] = new_object(table);
}

static void free_all(void)
{
    for (size_t i = 0; i < CAPACITY; i++)
        free_object(table, handles[i]);
}

static void touch(void)
{
    free_object(table, new_object(table));
}

static void take_from_idle_threads(void)
{
    table = new_table(CAPACITY);
    actor *idle[IDLE];
    for (size_t i = 0; i < IDLE; i++)
        idle[i] = actor_new();
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < IDLE; i++)
            actor_run(idle[i], touch);
        check_room(table, CAPACITY);
    }
    for (size_t i = 0; i < IDLE; i++)
        actor_end(idle[i]);
    check_room(table, CAPACITY);
}

CASE(idle_threads_strand_nothing)
{
    take_from_idle_threads();
}

CASE(a_host_may_forbid_membarrier_after_haft_has_come_to_rely_on_it)
{
    need(refuse_membarrier());
    take_from_idle_threads();
}

CASE(slots_on_their_way_between_idle_threads_are_not_stranded)
{
    table = new_table(CAPACITY);
    actor *const producer = actor_new(), *const consumer = actor_new();
    actor_run(producer, allocate_all);
    actor_run(consumer, free_all);
    CHECK_EQUAL(stats_of(table).live, 0);
    check_room(table, CAPACITY);
    actor_end(producer);
    actor_end(consumer);
}

CASE(an_idle_producer_does_not_make_the_table_grow)
{
    static haft_handle many[40000];
    table = new_table(0);
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = new_object(table);
    const uint64_t bytes = stats_of(table).bytes;
    actor *const other = actor_new();
    for (size_t done = 0; done + CAPACITY <= COUNT_OF(many); done += CAPACITY) {
        for (size_t i = 0; i < CAPACITY; i++)
            handles[i] = many[done + i];
        actor_run(other, free_all);
        actor_run(other, allocate_all);
    }
    CHECK(stats_of(table).bytes <= bytes + bytes / 4);
    actor_end(other);
}

CASE(the_objects_of_an_exited_thread_can_be_freed_by_any_other)
{
    table = new_table(CAPACITY);
    for (int round = 0; round < 6; round++) {
        actor *const producer = actor_new();
        actor_run(producer, allocate_all);
        actor_end(producer);
        actor *const heir = actor_new(); /* which takes over the producer's number */
        if (round % 2)
            actor_run(heir, free_all);
        else
            free_all();
        actor_end(heir);
    }
    check_room(table, CAPACITY);
}

static void touch_once(size_t number)
{
    (void)number;
    touch();
}

CASE(an_exited_thread_leaves_its_slots_to_the_next)
{
    table = new_table(0);
    actor *const stays = actor_new();
    run_threads(1, touch_once);
    const uint64_t pages = stats_of(table).pages;
    for (int i = 0; i < 100; i++)
        run_threads(1, touch_once);
    CHECK_EQUAL(stats_of(table).pages, pages);
    CHECK_EQUAL(stats_of(table).total, 101);
    CHECK_EQUAL(stats_of(table).live, 0);
    actor_end(stays);
}

static void be_one_of_many(size_t number)
{
    touch();
    handles[number] = new_object(table);
    CHECK(haft_cache_offset < HAFT_CACHES_START + table->cache_count * sizeof(haft_cache));
    pthread_barrier_wait(&together);
    if (number == 0)
        check_room(table, CAPACITY - THREADS);
    pthread_barrier_wait(&together);
    free_object(table, handles[(number + THREADS / 2) % THREADS]);
    pthread_barrier_wait(&together);
    if (number == THREADS - 1)
        check_room(table, CAPACITY);
    pthread_barrier_wait(&together);
}

CASE(more_threads_than_caches_strand_nothing)
{
    table = new_table(CAPACITY);
    pthread_barrier_init(&together, NULL, THREADS);
    run_threads(THREADS, be_one_of_many);
    CHECK_EQUAL(stats_of(table).live, 0);
}

static void keep_one(void)
{
    touch();
    handles[0] = new_object(table);
}

static void be_refused(void)
{
    haft_handle handle;
    CHECK(!haft_object_alloc(table, &handle));
    CHECK_EQUAL(errno, EINVAL);
    CHECK(!haft_object_get(table, handles[0]));
    CHECK_EQUAL(haft_object_free(table, handles[0]), HAFT_ERR_NO_TABLE);
    CHECK_EQUAL(take_findings("stale-use"), 1);
}

static void fill(void)
{
    CHECK(!haft_object_get(table, handles[0]));
    check_room(table, 100);
}

CASE(a_thread_outlives_its_tables_and_a_finalize)
{
    actor *const survivor = actor_new();
    for (int round = 0; round < 4; round++) {
        haft_init();
        table = new_table(100);
        actor_run(survivor, fill);
        actor_run(survivor, keep_one);
        if (round % 2)
            CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
        CHECK_EQUAL(haft_finalize(), HAFT_OK);
        CHECK_EQUAL(take_findings("leak"), traced());
        actor_run(survivor, be_refused);
    }
    actor_end(survivor);
}

static pthread_key_t late_key;

static void use_late(void *rounds_left)
{
    touch();
    haft_free(haft_strdup("late"));
    pthread_setspecific(late_key, (void *)((uintptr_t)rounds_left - 1));
}

static void leave_work_for_later(size_t number)
{
    touch_once(number);
    pthread_setspecific(late_key, (void *)2);
}

CASE(thread_destructors_that_run_after_hafts_own_may_use_it)
{
    table = new_table(CAPACITY);
    touch();
    CHECK_EQUAL(pthread_key_create(&late_key, use_late), 0);
    run_threads(8, leave_work_for_later);
    CHECK_EQUAL(stats_of(table).total, 1 + 8 * 3);
    check_room(table, CAPACITY);
}

static actor *bystander;

static void read_object(void)
{
    const haft_handle *const object = haft_object_get(table, handles[0]);
    CHECK(object && *object == handles[0]);
}

/* Runs after haft's own audit at exit. */
__attribute__((destructor(101))) static void use_during_exit(void)
{
    if (!bystander)
        return;
    actor_run(bystander, read_object);
    actor_run(bystander, touch);
    actor_end(bystander);
}

CASE(exit_leaves_a_persistent_table_to_a_thread_that_only_looks_up)
{
    const haft_table_params params = {.name = "info", .object_size = 8, .persistent = true};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    handles[0] = new_object(table);
    bystander = actor_new();
    actor_run(bystander, read_object);
}
