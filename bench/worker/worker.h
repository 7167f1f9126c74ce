/* One process of the benchmark: one allocator on one workload. Each malloc has a process of its
 * own, so that it is the program's malloc, as it is for its users. The driver keeps these processes
 * alive and gives each a slice of a few milliseconds in turn, since a machine's speed drifts.
 *
 *     WORKER workload live size threads
 *
 * For each count on standard input, it does that many operations and writes one line of figures. */
#ifndef HAFT_BENCH_WORKER_H
#define HAFT_BENCH_WORKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For what stands between a workload and a peer, which must cost nothing. */
#define EACH_CALL static inline __attribute__((always_inline))

typedef struct settings {
    size_t live; /* objects that exist at once, on each thread */
    size_t size;
    unsigned threads;
} settings;

typedef struct workload {
    const char *name;
    void (*prepare)(void); /* may be NULL */
    /* Either a loop that the worker times, on each thread... */
    void (*loop)(unsigned thread, uint64_t count);
    /* ...or a measurement that prints its own figures, once in a process. */
    void (*measure)(void);
} workload;

extern settings given;

/* From the peer's file; the last row has no name. */
extern const workload workloads[];

uint64_t now_ns(void);
double resident_bytes(void);
/* Zeroed and resident memory that comes from no peer. Shared memory stays so across a fork. */
void *scratch(size_t bytes, bool shared);
/* One turn of a wait for another thread. */
void relax(void);
_Noreturn void fail(const char *what);

#endif
