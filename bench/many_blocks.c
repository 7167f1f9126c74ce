/* Keeps COUNT blocks of SIZE bytes, all reachable, and prints its peak resident KiB and the time at
 * which it leaves main. usage: many_blocks COUNT SIZE */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static void *volatile newest;

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    const size_t size = strtoul(argv[2], NULL, 10);
    for (size_t left = strtoul(argv[1], NULL, 10); left > 0; left--) {
        void **const block = malloc(size);
        if (!block)
            return 1;
        *block = newest;
        newest = block;
    }
    struct rusage usage;
    struct timespec now;
    getrusage(RUSAGE_SELF, &usage);
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("held %ld %ld.%09ld\n", usage.ru_maxrss, (long)now.tv_sec, now.tv_nsec);
    return 0;
}
