/* The load of bench/log: each thread keeps 64 blocks, and replaces the oldest again and again.
 * Usage: log_load THREADS PAIRS. Prints the nanoseconds of a thread's processor time, the kernel's
 * included, for one free and one allocation. */
#include <haft/haft.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    WINDOW = 64,
    MOST_THREADS = 64,
};

static long pairs;

static void *churn(void *unused)
{
    void *blocks[WINDOW] = {0};
    for (long pair = 0; pair < pairs; pair++) {
        haft_free(blocks[pair % WINDOW]);
        blocks[pair % WINDOW] = haft_malloc(56, HAFT_MEM_OTHER);
    }
    for (size_t index = 0; index < WINDOW; index++)
        haft_free(blocks[index]);
    return unused;
}

static double processor_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    const long threads = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS)
        return 2;
    pairs = strtol(argv[2], NULL, 10) / threads;
    haft_init();
    const double start = processor_ns();
    pthread_t others[MOST_THREADS];
    for (long index = 1; index < threads; index++)
        pthread_create(&others[index], NULL, churn, NULL);
    churn(NULL);
    for (long index = 1; index < threads; index++)
        pthread_join(others[index], NULL);
    printf("%f\n", (processor_ns() - start) / (double)(pairs * threads));
    return haft_finalize();
}
