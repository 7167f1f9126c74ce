/* Takes a work array, fills it and frees it, as Fortran and NumPy do with their temporaries, until
 * 8 GiB have been written. Prints ns for each.
 * usage: temporaries BYTES */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main(int argc, char **argv)
{
    const size_t bytes = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (bytes == 0)
        return 2;
    const size_t rounds = ((size_t)8 << 30) / bytes + 1;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (size_t round = 0; round < rounds; round++) {
        char *const work = memset(malloc(bytes), (int)round, bytes);
        __asm__ volatile("" : : "r"(work) : "memory");
        free(work);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.1f ns\n",
           ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
               (double)rounds);
    return 0;
}
