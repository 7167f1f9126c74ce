/* Programs that once took far more memory or time under haft. Each prints one figure. */
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void *volatile blocks[20000];

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static long aligned(void)
{
    for (int i = 0; i < 200; i++)
        blocks[i] = memset(aligned_alloc(2 << 20, 65536), 1, 65536);
    for (int i = 200; i < 20000; i++)
        blocks[i] = memset(aligned_alloc(4096, 100), 1, 100);
    return peak_kib();
}

enum { THREADS = 300 };
static pthread_barrier_t all;

static void *work(void *number)
{
    unsigned seed = (unsigned)(size_t)number;
    for (int i = 0; i < 1500; i++) {
        const size_t size = 1 + rand_r(&seed) % (i % 4 ? 4000 : 40000);
        void *volatile block = memset(malloc(size), 1, size);
        free(block);
    }
    pthread_barrier_wait(&all);
    return NULL;
}

static long threads(void)
{
    pthread_t each[THREADS];
    pthread_barrier_init(&all, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&each[i], NULL, work, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(each[i], NULL);
    return peak_kib();
}

/* Counts the bytes of haft's patterns in new blocks, and in a block after its free. */
static long patterns(void)
{
    long count = 0;
    for (int i = 0; i < 20000; i++) {
        const size_t size = i % 100 ? 64 + i % 500 : 60000;
        const volatile unsigned long *const block = blocks[i] = malloc(size);
        for (size_t at = 0; at < size / sizeof *block; at++)
            count += block[at] == 0xfcfcfcfcfcfcfcfc;
        if (i % 3 == 0) {
            free(blocks[i]);
            count += block[6] == 0xfcfcfcfcfcfcfcfc;
        }
    }
    return count;
}

int main(int argc, char **argv)
{
#define RUN(name) (strcmp(argv[1], #name) == 0 && printf("%ld\n", name()))
    return !(RUN(aligned) || RUN(threads) || RUN(patterns));
}
