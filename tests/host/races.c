/* Threads that run against each other freely. steps/ forces the orders that chance rarely finds;
 * these give ThreadSanitizer everything else to look at. */
#include "tests/host/harness.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    WORKERS = 4,
    ROUNDS = 20000,
    SHELF = 256,
    BATCH = 20,
    BURST = 3000
};

static haft_table *table;
static pthread_barrier_t together;
static _Atomic haft_handle shelf[SHELF];
static _Atomic uint64_t finished, successes, destructions;

static void count(_Atomic uint64_t *counter)
{
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static bool others_work(uint64_t workers)
{
    sched_yield();
    return atomic_load_explicit(&finished, memory_order_relaxed) < workers;
}

/* Most objects are freed by another thread than the one that allocated them. */
static void trade(size_t number)
{
    uint64_t seed = number;
    for (int i = 0; i < ROUNDS; i++) {
        const haft_handle old =
            atomic_exchange(&shelf[next_random(&seed) % SHELF], new_object(table));
        if (old)
            free_object(table, old);
        if (i % 100 == 0)
            sched_yield();
    }
    count(&finished);
}

static void clear_shelf(void)
{
    for (size_t i = 0; i < SHELF; i++)
        if (shelf[i])
            free_object(table, shelf[i]);
    CHECK_EQUAL(stats_of(table).live, 0);
}

CASE(a_table_with_just_enough_room_never_refuses_or_gives_a_slot_twice)
{
    table = new_table(SHELF + WORKERS);
    run_threads(WORKERS, trade);
    clear_shelf();
    CHECK_EQUAL(stats_of(table).total, WORKERS * ROUNDS);
    check_room(table, SHELF + WORKERS);
}

static void trade_batches(size_t number)
{
    uint64_t seed = number;
    for (int round = 0; round < ROUNDS / BATCH; round++) {
        haft_handle handles[BATCH];
        void *objects[BATCH];
        CHECK_EQUAL(haft_object_alloc_many(table, BATCH, handles, objects), HAFT_OK);
        size_t old = 0;
        for (size_t i = 0; i < BATCH; i++) {
            CHECK_EQUAL(haft_object_handle(table, objects[i]), handles[i]);
            *(haft_handle *)objects[i] = handles[i];
            handles[old] = atomic_exchange(&shelf[next_random(&seed) % SHELF], handles[i]);
            if (!handles[old])
                continue;
            CHECK_EQUAL(*(haft_handle *)haft_object_get(table, handles[old]), handles[old]);
            old++;
        }
        CHECK_EQUAL(haft_object_free_many(table, old, handles), HAFT_OK);
        if (round % 10 == 0)
            sched_yield();
    }
}

CASE(batches_fit_a_table_with_just_enough_room)
{
    table = new_table(SHELF + WORKERS * BATCH);
    run_threads(WORKERS, trade_batches);
    clear_shelf();
    CHECK_EQUAL(stats_of(table).total, WORKERS * ROUNDS);
    check_room(table, SHELF + WORKERS * BATCH);
}

static void trade_or_trim(size_t number)
{
    if (number < WORKERS)
        trade(number);
    while (number == WORKERS && others_work(WORKERS))
        haft_table_trim(table);
}

CASE(trimming_takes_no_slot_that_a_thread_is_using)
{
    table = new_table(4096);
    run_threads(WORKERS + 1, trade_or_trim);
    clear_shelf();
    check_room(table, 4096);
}

enum {
    HANDED = 150000,
    STALE_FOR = 65000
};

static haft_handle issued[HANDED];
static _Atomic size_t produced, consumed;

/* Every other stretch is in batches. Once in a long while it frees an object itself. */
static void produce(void)
{
    for (size_t at = 0; at < HANDED; produced = at += BATCH) {
        while (at - consumed > BURST)
            sched_yield();
        void *objects[BATCH];
        if (at / BURST % 2) {
            CHECK_EQUAL(haft_object_alloc_many(table, BATCH, &issued[at], objects), HAFT_OK);
            for (size_t i = 0; i < BATCH; i++)
                *(haft_handle *)objects[i] = issued[at + i];
        } else {
            for (size_t i = 0; i < BATCH; i++)
                issued[at + i] = new_object(table);
        }
        if (at == HANDED / 3)
            free_object(table, new_object(table));
    }
}

static void consume(void)
{
    for (size_t at = 0; at < HANDED; consumed = at += BATCH) {
        while (at == produced)
            sched_yield();
        for (size_t i = 0; i < BATCH; i++)
            CHECK_EQUAL(*(haft_handle *)haft_object_get(table, issued[at + i]), issued[at + i]);
        const size_t singly = at / BURST % 3 ? BATCH : 0;
        for (size_t i = 0; i < singly; i++)
            free_object(table, issued[at + i]);
        CHECK_EQUAL(haft_object_free_many(table, BATCH - singly, &issued[at + singly]), HAFT_OK);
    }
    count(&finished);
}

static void hand_over_or_trim(size_t number)
{
    if (number < 2)
        (number ? consume : produce)();
    for (size_t next = 0; number == 2 && others_work(1);)
        if (consumed >= next) {
            haft_table_trim(table);
            next += HANDED / 7;
        }
}

static int by_handle_and_place(const void *one, const void *other)
{
    return *(const uint64_t *)one < *(const uint64_t *)other ? -1 : 1;
}

CASE(a_long_hand_over_counts_right_and_repeats_no_handle_early)
{
    table = new_table(1 << 24);
    run_threads(3, hand_over_or_trim);
    const haft_table_stats stats = stats_of(table);
    CHECK_EQUAL(stats.live, 0);
    CHECK_EQUAL(stats.total, HANDED + 1);
    CHECK(traced() || stats.peak <= BURST + 700); /* a quarantine adds to the error */

    static uint64_t sorted[HANDED];
    for (size_t i = 0; i < HANDED; i++)
        sorted[i] = (uint64_t)issued[i] << 32 | i;
    qsort(sorted, HANDED, sizeof *sorted, by_handle_and_place);
    for (size_t i = 1; i < HANDED; i++)
        CHECK(sorted[i] - sorted[i - 1] >= STALE_FOR);
}

static _Atomic int64_t pages_out, slots_made;

static void *acquire(size_t bytes, size_t alignment, void *unused)
{
    (void)unused;
    sched_yield();
    atomic_fetch_add_explicit(&pages_out, 1, memory_order_relaxed);
    return aligned_alloc(alignment, bytes);
}

static void release(void *page, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    atomic_fetch_sub_explicit(&pages_out, 1, memory_order_relaxed);
    free(page);
    sched_yield();
}

static int make(void *slot, void *unused)
{
    (void)unused;
    ((void **)slot)[1] = slot;
    atomic_fetch_add_explicit(&slots_made, 1, memory_order_relaxed);
    return 0;
}

static void unmake(void *slot, void *unused)
{
    (void)unused;
    CHECK(((void **)slot)[1] == slot);
    ((void **)slot)[1] = NULL;
    atomic_fetch_sub_explicit(&slots_made, 1, memory_order_relaxed);
}

static void trade_costly_slots(bool lent)
{
    const haft_table_params params = {"buffer",
                                      11,
                                      16368,
                                      SHELF + WORKERS,
                                      .page_acquire = lent ? acquire : NULL,
                                      .page_release = lent ? release : NULL,
                                      .slot_init = make,
                                      .slot_fini = unmake};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    run_threads(WORKERS + 1, trade_or_trim);
    for (size_t i = 0; i < SHELF; i++) {
        void *const *const object = haft_object_get(table, shelf[i]);
        CHECK(object[1] == object);
        CHECK_EQUAL(haft_object_handle(table, object), shelf[i]);
    }
    clear_shelf();
    check_room(table, SHELF + WORKERS);
    CHECK_EQUAL(haft_table_destroy(table), HAFT_OK);
    CHECK(pages_out == 0 && slots_made == 0);
}

CASE(a_trim_that_unmakes_slots_never_makes_a_table_look_full)
{
    trade_costly_slots(false);
}

CASE(lent_pages_come_and_go_while_threads_trade)
{
    trade_costly_slots(true);
}

/* Nothing but the table orders the first thread's writes before those of the second. */
static void use_then_idle_or_take_over(size_t number)
{
    if (number == 0) {
        free_object(table, new_object(table));
        free_object(table, new_object(table));
        count(&finished);
    } else {
        while (others_work(1))
            continue;
        check_room(table, 64);
    }
    pthread_barrier_wait(&together);
}

CASE(a_slot_taken_from_another_cache_comes_with_the_writes_made_to_it)
{
    table = new_table(64);
    pthread_barrier_init(&together, NULL, 2);
    run_threads(2, use_then_idle_or_take_over);
}

static void free_all_at_once(size_t number)
{
    for (int round = 0; round < ROUNDS / SHELF; round++) {
        for (size_t i = 0; number == 0 && i < SHELF; i++)
            shelf[i] = new_object(table);
        pthread_barrier_wait(&together);
        /* From both ends, so that the threads meet somewhere. */
        for (size_t i = 0; i < SHELF; i++)
            if (haft_object_free(table, shelf[number ? SHELF - 1 - i : i]) == HAFT_OK)
                count(&successes);
        pthread_barrier_wait(&together);
    }
}

CASE(of_racing_frees_one_releases_the_slot_and_the_others_are_reported)
{
    const uint64_t objects = (uint64_t)(ROUNDS / SHELF) * SHELF;
    table = new_table(SHELF);
    pthread_barrier_init(&together, NULL, 3);
    run_threads(3, free_all_at_once);
    CHECK(frees_plainly() ? successes >= objects : successes == objects);
    CHECK_EQUAL(take_findings("double-free"), 2 * objects);
    CHECK_EQUAL(stats_of(table).live, 0);
    check_room(table, SHELF);
}

static haft_handle steady;

static void swell_and_shrink(void)
{
    static haft_handle handles[8 * BURST];
    for (size_t size = BURST; size <= COUNT_OF(handles); size += BURST) {
        for (size_t i = 0; i < size; i++)
            atomic_store_explicit(&shelf[i % SHELF], handles[i] = new_object(table),
                                  memory_order_relaxed);
        for (size_t i = 0; i < size; i++)
            free_object(table, handles[i]);
        CHECK(haft_table_trim(table) > 0);
    }
    count(&finished);
}

static void look_up_anything(size_t number)
{
    if (number == 0)
        swell_and_shrink();
    for (uint64_t seed = number; others_work(1);)
        for (size_t i = 0; i < SHELF; i++) {
            const haft_handle recent = atomic_load_explicit(&shelf[i], memory_order_relaxed);
            const haft_handle nearby = recent + (haft_handle)(next_random(&seed) % BURST);
            const void *const object = haft_object_get(table, nearby);
            const void *const again = haft_object_lookup(table, nearby);
            CHECK(!object || !again || object == again);
            haft_handle_check(table, recent);
            haft_object_get(table, (haft_handle)next_random(&seed));
            CHECK(!haft_object_get(table, HAFT_HANDLE_NULL));
            CHECK(haft_object_get(table, steady));
        }
}

CASE(lookups_survive_frees_trims_and_growth)
{
    table = new_table(0);
    steady = new_object(table);
    run_threads(3, look_up_anything);
    free_object(table, steady);
}

static bool find_steady(void *object, haft_handle handle, void *seen)
{
    (void)object;
    *(int *)seen += handle == steady;
    return true;
}

static void audit_everything(void)
{
    int seen = 0;
    CHECK_EQUAL(haft_table_each(table, find_steady, &seen), HAFT_OK);
    CHECK_EQUAL(seen, 1);
    CHECK(stats_of(table).total >= 1);
    haft_heap_stats heap;
    CHECK_EQUAL(haft_heap_get_stats(HAFT_MEM_ALL, &heap), HAFT_OK);
    CHECK(heap.live_blocks <= SHELF + WORKERS);
    CHECK_EQUAL(haft_heap_validate(), 0);
    CHECK_EQUAL(haft_report_live(HAFT_MARK_START) > 0, traced());
    haft_mark_take("audit");
}

static _Atomic(char *) blocks[SHELF];

/* Each line number is a new site, which an audit may meet the moment that it is stored. */
static void use_everything(size_t number)
{
    uint64_t seed = number;
    for (int line = 1; line <= ROUNDS / 8; line++) {
        const size_t size = 1 + next_random(&seed) % 2000;
        char *const block = haft_malloc_at(size, HAFT_MEM_OTHER, "host.c", line, "use");
        CHECK(block);
        memset(block, 1, size);
        haft_free(atomic_exchange(&blocks[next_random(&seed) % SHELF], block));
        haft_handle handle;
        CHECK(haft_object_alloc_at(table, &handle, "host.c", -line, "use"));
        void *const mapping =
            line % 16 ? NULL
                      : haft_mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0);
        if (mapping) {
            sched_yield();
            CHECK_EQUAL(haft_munmap(mapping, size), 0);
        }
        CHECK_EQUAL(haft_object_free_at(table, handle, "free.c", line, "use"), HAFT_OK);
    }
    count(&finished);
}

static void use_or_audit(size_t number)
{
    if (number < WORKERS)
        use_everything(number);
    while (number == WORKERS && others_work(WORKERS))
        audit_everything();
}

CASE(statistics_and_audits_run_while_others_allocate)
{
    haft_init();
    table = new_table(0);
    steady = new_object(table);
    run_threads(WORKERS + 1, use_or_audit);
    take_findings("live");
    for (size_t i = 0; i < SHELF; i++)
        haft_free(blocks[i]);
    free_object(table, steady);
    CHECK_EQUAL(haft_finalize(), HAFT_OK);
}

static void destruct(void *object, void *argument)
{
    (void)argument;
    for (size_t i = 0; i < WORKERS; i++)
        CHECK_EQUAL(((char *)object)[sizeof(haft_handle) + i], 1);
    count(&destructions);
}

static void hold_and_let_go(size_t number)
{
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; number == 0 && i < SHELF; i++)
            shelf[i] = new_object(table);
        pthread_barrier_wait(&together);
        for (size_t i = 0; number > 0 && i < SHELF; i++)
            CHECK_EQUAL(haft_object_retain(table, shelf[i]), HAFT_OK);
        pthread_barrier_wait(&together);
        for (size_t i = 0; i < SHELF; i++) {
            ((char *)haft_object_use(table, shelf[i]))[sizeof(haft_handle) + number] = 1;
            CHECK_EQUAL(number ? haft_object_release(table, shelf[i])
                               : haft_object_free(table, shelf[i]),
                        HAFT_OK);
        }
        pthread_barrier_wait(&together);
    }
}

CASE(the_destructor_runs_once_and_sees_what_every_holder_wrote)
{
    const haft_table_params params = {.name = "comm", .object_size = 16, .destructor = destruct};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    pthread_barrier_init(&together, NULL, WORKERS);
    run_threads(WORKERS, hold_and_let_go);
    CHECK_EQUAL(destructions, 20 * SHELF);
}

static haft_reference dead;

static void reuse_or_follow(size_t number)
{
    for (int i = 0; number == 0 && i < ROUNDS; i++) {
        const haft_handle handle = new_object(table);
        haft_reference reference;
        CHECK_EQUAL(haft_reference_take(table, handle, &reference), HAFT_OK);
        CHECK(haft_reference_get(reference, NULL, NULL));
        CHECK(!haft_reference_get(dead, NULL, NULL));
        if (handle == steady)
            count(&successes);
        free_object(table, handle);
    }
    if (number == 0)
        count(&finished);
    while (others_work(1))
        for (int i = 0; i < 1000; i++)
            CHECK(!haft_reference_get(dead, NULL, NULL));
}

CASE(a_reference_stays_dead_while_its_handle_comes_round_again)
{
    const haft_table_params params = {
        .name = "window", .object_size = 8, .max_objects = 64, .caller_bits = 19};
    CHECK_EQUAL(haft_table_create(&params, &table), HAFT_OK);
    steady = new_object(table);
    CHECK_EQUAL(haft_reference_take(table, steady, &dead), HAFT_OK);
    free_object(table, steady);
    haft_table_trim(table); /* which takes the slot out of this thread's cache */
    run_threads(2, reuse_or_follow);
    CHECK(successes > 0);
}

static void be_a_library(size_t number)
{
    for (int round = 0; round < 40; round++) {
        CHECK_EQUAL(haft_init(), HAFT_OK);
        haft_table *const own = new_table(100);
        const haft_handle handle = new_object(own);
        sched_yield();
        free_object(own, handle);
        if (number % 2)
            CHECK_EQUAL(haft_table_destroy(own), HAFT_OK);
        CHECK_EQUAL(haft_finalize(), HAFT_OK);
        sched_yield();
    }
}

CASE(libraries_init_and_finalize_on_threads_of_their_own)
{
    run_threads(WORKERS, be_a_library);
    CHECK(!haft_table_next(NULL));
    CHECK_EQUAL(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
}

static bool count_own(const haft_finding *finding, void *own)
{
    *(uint64_t *)own += finding->count;
    return false;
}

static void be_a_library_with_a_scope(size_t number)
{
    for (uint64_t round = 0; round < 40; round++) {
        haft_scope *scope;
        haft_table *own;
        haft_mem_class buffers;
        uint64_t heard = 0;
        CHECK_EQUAL(haft_scope_open(number % 2 ? "odd" : "even", &scope), HAFT_OK);
        haft_scope_set_hook(scope, count_own, &heard);
        CHECK_EQUAL(haft_scope_class(scope, "buffer", 0, &buffers), HAFT_OK);
        const haft_table_params params = {"request", 11, 4, 100, .scope = scope};
        CHECK_EQUAL(haft_table_create(&params, &own), HAFT_OK);
        void *const block = haft_malloc(100, buffers);
        const haft_handle handle = new_object(own);
        sched_yield();
        haft_free(block);
        const bool leaks = (round + number) % 3 == 0;
        if (!leaks)
            free_object(own, handle);
        CHECK_EQUAL(haft_scope_close(scope), leaks ? HAFT_ERR_LEAK : HAFT_OK);
        CHECK_EQUAL(heard, leaks);
        sched_yield();
    }
}

CASE(scopes_open_leak_and_close_on_threads_of_their_own)
{
    CHECK_EQUAL(haft_option_set("HAFT_FAIL_ON_LEAK", "1"), HAFT_OK);
    run_threads(WORKERS, be_a_library_with_a_scope);
    CHECK(!haft_table_next(NULL));
    CHECK_EQUAL(haft_finalize(), HAFT_ERR_NOT_INITIALIZED);
}
