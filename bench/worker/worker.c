/* The part of a worker that is the same for every peer: arguments, threads and the clock. */
#include "worker.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

enum {
    THREAD_LIMIT = 64,
    TRIES_FOR_AN_UNDISTURBED_SLICE = 6,
    /* Enough operations to refill a last-level cache after another worker's turn. */
    WARM_UP_LIMIT = 500000,
    /* Above each loop, so that a tracer finds as many frames as haft run asks for. */
    FRAMES = 16,
};

settings given;

static const workload *chosen;
static uint64_t slice_count;
static cpu_set_t allowed_cores;
static unsigned cores_used;
static pthread_barrier_t slice_edge;
static atomic_uint warm_threads;
static atomic_bool preempted;
static struct {
    uint64_t start, end;
} spans[THREAD_LIMIT];

void fail(const char *what)
{
    fprintf(stderr, "benchmark worker: %s\n", what);
    _Exit(1);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double resident_bytes(void)
{
    /* Unlike statm, this file is exact. */
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    while (file != NULL && fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, "Rss:", 4) == 0) {
            fclose(file);
            return 1024 * strtod(line + 4, NULL);
        }
    }
    fail("cannot read /proc/self/smaps_rollup");
}

void *scratch(size_t bytes, bool shared)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        (shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        fail("out of memory");
    return memory;
}

void relax(void)
{
    if (given.threads > cores_used)
        sched_yield();
}

static long preemptions(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* Thread n of every worker runs on the same core, so that no peer gets a better one. */
static void pin(unsigned thread)
{
    unsigned to_skip = thread % cores_used;
    int core = CPU_SETSIZE - 1;
    while (!CPU_ISSET(core, &allowed_cores) || to_skip-- > 0)
        core--;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0)
        fail("cannot pin a thread");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void run_loop(unsigned thread, uint64_t count, unsigned frames)
{
    if (frames > 0)
        run_loop(thread, count, frames - 1);
    else
        chosen->loop(thread, count);
    __asm__ volatile(""); /* keeps the calls from being jumps */
}

static void run_slice(unsigned thread)
{
    pthread_barrier_wait(&slice_edge);
    const uint64_t refill = 3 * given.live < WARM_UP_LIMIT ? 3 * given.live : WARM_UP_LIMIT;
    run_loop(thread, slice_count / 4 + refill, FRAMES);

    /* Threads wake from a barrier too unevenly to start a clock by it. */
    const long preemptions_before = preemptions();
    atomic_fetch_add(&warm_threads, 1);
    while (atomic_load(&warm_threads) < given.threads)
        relax();
    /* A lone thread waits for nothing, so its own time leaves out only other programs. */
    const clockid_t clock = given.threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    spans[thread].start = read_clock(clock);
    run_loop(thread, slice_count, FRAMES);
    spans[thread].end = read_clock(clock);
    if (preemptions() != preemptions_before)
        preempted = true;
    pthread_barrier_wait(&slice_edge);
}

static void *serve(void *argument)
{
    const unsigned thread = (unsigned)(uintptr_t)argument;
    pin(thread);
    for (;;)
        run_slice(thread);
    return NULL;
}

/* Prints the time of one operation on one core. */
static void time_slice(void)
{
    /* Where each of several threads has a core, only another program can preempt one. */
    int tries =
        given.threads > 1 && given.threads == cores_used ? TRIES_FOR_AN_UNDISTURBED_SLICE : 1;
    do {
        warm_threads = 0;
        preempted = false;
        run_slice(0);
    } while (preempted && --tries > 0);

    uint64_t start = UINT64_MAX, end = 0;
    for (unsigned i = 0; i < given.threads; i++) {
        start = spans[i].start < start ? spans[i].start : start;
        end = spans[i].end > end ? spans[i].end : end;
    }
    printf("%.4f\n", (double)(end - start) * cores_used / given.threads / (double)slice_count);
}

static void read_arguments(int argc, char **argv)
{
    if (argc != 5)
        fail("usage: WORKER workload live size threads");
    for (chosen = workloads; chosen->name != NULL && strcmp(chosen->name, argv[1]) != 0;)
        chosen++;
    given = (settings){.live = strtoull(argv[2], NULL, 10),
                       .size = strtoull(argv[3], NULL, 10),
                       .threads = (unsigned)strtoul(argv[4], NULL, 10)};
    if (chosen->name == NULL || given.live == 0 || given.size < sizeof(uint64_t) ||
        given.threads == 0 || given.threads > THREAD_LIMIT)
        fail("no such workload, or a number is out of range");
}

int main(int argc, char **argv)
{
    read_arguments(argc, argv);
    if (sched_getaffinity(0, sizeof allowed_cores, &allowed_cores) != 0)
        fail("cannot list the cores");
    const unsigned cores = (unsigned)CPU_COUNT(&allowed_cores);
    cores_used = given.threads < cores ? given.threads : cores;
    if (chosen->prepare != NULL)
        chosen->prepare();
    pin(0);
    pthread_barrier_init(&slice_edge, NULL, given.threads);
    for (uintptr_t i = 1; i < given.threads; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, (void *)i) != 0)
            fail("cannot start a thread");
    }
    puts("ready");
    fflush(stdout);

    char line[32];
    while (fgets(line, sizeof line, stdin) != NULL) {
        slice_count = strtoull(line, NULL, 10);
        if (chosen->loop != NULL)
            time_slice();
        else
            chosen->measure();
        fflush(stdout);
    }
    /* The live set is left to the system: no peer's teardown is worth the wait. */
    _Exit(0);
}
