/* The workloads, written once and compiled into each peer's file, so that whatever a peer offers
 * inline is inlined. Before it includes this, that file defines:
 *
 *     ref                        what a user keeps of an object: a pointer or a handle
 *     void peer_open(void)
 *     void *peer_alloc(ref *)    NULL on failure
 *     void *peer_get(ref)        NULL on failure, if LOOKUP_CAN_FAIL is true
 *     bool peer_free(ref)        false on failure
 *     void peer_trim(void)       gives free memory back to the system
 *
 * and, if it has them:
 *
 *     PEER_BATCHES               with peer_alloc_many and peer_free_many
 *     PEER_BUILTIN(index)        the ref of a builtin object whose first word is 1
 *     PEER_REF_OF(object)        the ref of an object
 *     PEER_AUDIT                 the measurement of its leak audit
 */
#ifndef HAFT_BENCH_WORKLOADS_H
#define HAFT_BENCH_WORKLOADS_H

#include "worker.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WINDOW = 64,
    WINDOWS_IN_FLIGHT = 16,
    GROWTH_RUNS = 5,
    CACHE_LINE_PAIR = 128,
};

static ref *live_set;
static uint64_t random_state = 1;

/* Stands for the rest of a program: the compiler may neither drop the object nor keep an
 * allocator's state in registers from one call to the next. */
EACH_CALL void escape(const void *object)
{
    __asm__ volatile("" : : "r"(object) : "memory");
}

EACH_CALL uint64_t *create(ref *name)
{
    uint64_t *object = peer_alloc(name);
    if (__builtin_expect(object == NULL, 0))
        fail("an allocation failed");
    *object = 1;
    escape(object);
    return object;
}

EACH_CALL void destroy(ref name)
{
    if (__builtin_expect(!peer_free(name), 0))
        fail("a free failed");
    __asm__ volatile("" : : : "memory");
}

/* A peer without batches keeps to its single calls, which need no array of objects. */
EACH_CALL void create_window(ref *names, bool at_once)
{
#ifdef PEER_BATCHES
    if (at_once) {
        void *objects[WINDOW];
        if (__builtin_expect(!peer_alloc_many(WINDOW, names, objects), 0))
            fail("an allocation failed");
        for (size_t i = 0; i < WINDOW; i++)
            *(uint64_t *)objects[i] = 1;
        escape(objects);
        return;
    }
#endif
    (void)at_once;
    for (size_t i = 0; i < WINDOW; i++)
        create(&names[i]);
}

EACH_CALL void destroy_window(const ref *names, bool at_once)
{
#ifdef PEER_BATCHES
    if (at_once) {
        if (__builtin_expect(!peer_free_many(WINDOW, names), 0))
            fail("a free failed");
        return;
    }
#endif
    (void)at_once;
    for (size_t i = 0; i < WINDOW; i++)
        destroy(names[i]);
}

EACH_CALL uint64_t read_object(ref name)
{
    const uint64_t *object = peer_get(name);
    if (LOOKUP_CAN_FAIL && __builtin_expect(object == NULL, 0))
        fail("a lookup failed");
    return *object;
}

/* Knuth's MMIX generator; its high half is scaled to the bound, with no division. */
EACH_CALL size_t random_below(uint64_t *state, size_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)((*state >> 32) * bound >> 32);
}

static void prepare_live_set(void)
{
    peer_open();
    live_set = scratch(given.live * sizeof(ref), false);
    for (size_t i = 0; i < given.live; i++)
        create(&live_set[i]);
}

static void prepare_builtin_set(void)
{
    prepare_live_set();
#ifdef PEER_BUILTIN
    for (size_t i = 0; i < given.live; i++)
        live_set[i] = PEER_BUILTIN(i);
#endif
}

static void prepare_shuffled_set(void)
{
    prepare_live_set();
    for (size_t i = given.live - 1; i > 0; i--) {
        const size_t other = random_below(&random_state, i + 1);
        ref kept = live_set[i];
        live_set[i] = live_set[other];
        live_set[other] = kept;
    }
}

static void pair(unsigned thread, uint64_t count)
{
    (void)thread;
    for (; count > 0; count--) {
        ref name;
        create(&name);
        destroy(name);
    }
}

EACH_CALL void windows(uint64_t count, bool at_once)
{
    ref names[WINDOW];
    for (count /= WINDOW; count > 0; count--) {
        create_window(names, at_once);
        destroy_window(names, at_once);
    }
}

static void window(unsigned thread, uint64_t count)
{
    (void)thread;
    windows(count, false);
}

static void batch(unsigned thread, uint64_t count)
{
    (void)thread;
    windows(count, true);
}

/* Thread 0 allocates and thread 1 frees. The queue moves whole windows, to cost next to nothing. */
EACH_CALL void hand_windows_over(unsigned thread, uint64_t count, bool at_once)
{
    static struct {
        _Alignas(CACHE_LINE_PAIR) atomic_bool full;
        ref names[WINDOW];
    } queue[WINDOWS_IN_FLIGHT];

    const bool frees = thread == 1;
    for (uint64_t turn = 0; turn < count / WINDOW; turn++) {
        atomic_bool *full = &queue[turn % WINDOWS_IN_FLIGHT].full;
        ref *names = queue[turn % WINDOWS_IN_FLIGHT].names;
        /* Pairs with the other thread's release below. */
        while (atomic_load_explicit(full, memory_order_acquire) != frees)
            relax();
        if (frees)
            destroy_window(names, at_once);
        else
            create_window(names, at_once);
        /* Pairs with the other thread's acquire above. */
        atomic_store_explicit(full, !frees, memory_order_release);
    }
}

static void hand_over(unsigned thread, uint64_t count)
{
    hand_windows_over(thread, count, false);
}

static void batch_hand_over(unsigned thread, uint64_t count)
{
    hand_windows_over(thread, count, true);
}

/* The hand-over in strict turns, where nobody spins, so that its instructions can be counted. */
static struct {
    pthread_barrier_t change;
    bool at_once;
    ref names[WINDOWS_IN_FLIGHT][WINDOW];
} turns;

static void *free_in_turn(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&turns.change);
        for (size_t i = 0; i < WINDOWS_IN_FLIGHT; i++)
            destroy_window(turns.names[i], turns.at_once);
        pthread_barrier_wait(&turns.change);
    }
    return unused;
}

static void prepare_turns(void)
{
    peer_open();
    pthread_t thread;
    pthread_barrier_init(&turns.change, NULL, 2);
    if (pthread_create(&thread, NULL, free_in_turn, NULL) != 0)
        fail("cannot start a thread");
}

static void prepare_batch_turns(void)
{
    turns.at_once = true;
    prepare_turns();
}

static void allocate_in_turn(unsigned thread, uint64_t count)
{
    (void)thread;
    for (count /= (uint64_t)WINDOWS_IN_FLIGHT * WINDOW; count > 0; count--) {
        for (size_t i = 0; i < WINDOWS_IN_FLIGHT; i++)
            create_window(turns.names[i], turns.at_once);
        pthread_barrier_wait(&turns.change);
        pthread_barrier_wait(&turns.change);
    }
}

static void churn(unsigned thread, uint64_t count)
{
    (void)thread;
    ref *const names = live_set;
    const size_t live = given.live;
    uint64_t state = random_state;
    for (; count > 0; count--) {
        ref *name = &names[random_below(&state, live)];
        destroy(*name);
        create(name);
    }
    random_state = state;
}

static void lookup(unsigned thread, uint64_t count)
{
    (void)thread;
    const size_t live = given.live;
    uint64_t state = random_state, sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += read_object(live_set[random_below(&state, live)]);
    random_state = state;
    if (sum != count)
        fail("a lookup gave a wrong object");
}

/* As lookup, but the names are read in order, so that handles gain nothing by being small. */
static void lookup_listed(unsigned thread, uint64_t count)
{
    (void)thread;
    static size_t next;
    const size_t live = given.live;
    size_t at = next;
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++) {
        sum += read_object(live_set[at]);
        at = at + 1 == live ? 0 : at + 1;
    }
    next = at;
    if (sum != count)
        fail("a lookup gave a wrong object");
}

#ifdef PEER_REF_OF
static void there_and_back(unsigned thread, uint64_t count)
{
    (void)thread;
    for (; count > 0; count--) {
        ref name = live_set[random_below(&random_state, given.live)];
        if (PEER_REF_OF(peer_get(name)) != name)
            fail("an object gave a wrong handle");
    }
}
#endif

/* Prints the resident bytes for each object, and the percentage that a trim gives back. */
static void resident(void)
{
    ref *names = scratch(given.live * sizeof(ref), false);
    const double before = resident_bytes();
    peer_open();
    for (size_t i = 0; i < given.live; i++)
        memset(create(&names[i]), 1, given.size);
    const double peak = resident_bytes();
    for (size_t i = 0; i < given.live; i++)
        destroy(names[i]);
    peer_trim();
    printf("%.3f %.3f\n", (peak - before) / (double)given.live,
           100 * (peak - resident_bytes()) / (peak - before));
}

static void time_each_allocation(uint64_t *least, bool first_run)
{
    peer_open();
    /* An allocator's start-up is not growth. */
    pair(0, 1);
    for (size_t i = 0; i < given.live; i++) {
        ref name;
        const uint64_t start = now_ns();
        create(&name);
        const uint64_t taken = now_ns() - start;
        if (first_run || taken < least[i])
            least[i] = taken;
    }
}

/* Prints the microseconds of the slowest allocation. In one run that is an interrupt's time, so
 * each allocation counts with its best time over several fresh processes. */
static void slowest(void)
{
    uint64_t *least = scratch(given.live * sizeof *least, true);
    for (int run = 0; run < GROWTH_RUNS; run++) {
        const pid_t child = fork();
        if (child == 0) {
            time_each_allocation(least, run == 0);
            _exit(0);
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
            fail("a run of growth failed");
    }
    uint64_t worst = 0;
    for (size_t i = 0; i < given.live; i++)
        worst = least[i] > worst ? least[i] : worst;
    printf("%.3f\n", (double)worst / 1e3);
}

static void compare_and_swap(unsigned thread, uint64_t count)
{
    (void)thread;
    static _Atomic uint64_t word;
    for (uint64_t seen = word; count > 0; count--, seen++)
        atomic_compare_exchange_strong(&word, &(uint64_t){seen}, seen + 1);
}

const workload workloads[] = {
    {"pair", peer_open, pair, NULL},
    {"window", peer_open, window, NULL},
    {"hand-over", peer_open, hand_over, NULL},
    {"batch", peer_open, batch, NULL},
    {"batch-hand-over", peer_open, batch_hand_over, NULL},
    {"turns", prepare_turns, allocate_in_turn, NULL},
    {"batch-turns", prepare_batch_turns, allocate_in_turn, NULL},
    {"lookup-builtin", prepare_builtin_set, lookup, NULL},
    {"churn", prepare_live_set, churn, NULL},
    {"lookup", prepare_live_set, lookup, NULL},
    {"lookup-listed", prepare_shuffled_set, lookup_listed, NULL},
    {"compare-and-swap", NULL, compare_and_swap, NULL},
    {"resident", NULL, NULL, resident},
    {"slowest", NULL, NULL, slowest},
#ifdef PEER_AUDIT
    {"audit", prepare_live_set, NULL, PEER_AUDIT},
#endif
#ifdef PEER_REF_OF
    {"handle-of", prepare_live_set, there_and_back, NULL},
#endif
    {NULL, NULL, NULL, NULL},
};

#endif
