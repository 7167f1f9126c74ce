/* Misuse of blocks from a line that has long been taking and freeing them, where haft checks less
 * and uses them again. The argument is their size. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WARM = 40000,
    TURN = 2000
};

static void *free_elsewhere(void *block)
{
    free(block);
    return NULL;
}

/* Each use is a line of its own, and so a site of its own. */
#define WORK(allocation, round_count, last_step)          \
    for (int round = 0; round < (round_count); round++) { \
        char *volatile work = (allocation);               \
        work[0] = work[size - 10] = 1;                    \
        if (round < WARM)                                 \
            free(work);                                   \
        else {                                            \
            last_step;                                    \
        }                                                 \
    }
#define ONCE(step) WORK(malloc(size), WARM + 1, step)
#define SHORTER(step) WORK(malloc(size - 9 * (size_t)(round / WARM)), WARM + 1, step)
#define OFTEN(step) WORK(malloc(size), WARM + TURN, step)

int main(int argc, char **argv)
{
    const size_t size = strtoull(argv[argc - 1], NULL, 10);
    ONCE(work[size + (size > 4096 ? 20 : 5)] = 1; free(work))   /* EXPECT: overrun memory x 1 */
    ONCE(work[size > 4096 ? -20 : -5] = 1; free(work))         /* EXPECT: underrun memory x 1 */
    ONCE(free(work); work[100] = 1)         /* EXPECT: write-after-free memory x 1 */
    ONCE(free(work); free(work))            /* EXPECT: double-free memory x 1 */
    ONCE(work = NULL)                       /* EXPECT: leak memory x 1 */
    OFTEN(free(work); work[size / 2] = 1)   /* EXPECT: write-after-free memory */
    SHORTER(work[size - 9] = 1; free(work)) /* EXPECT: overrun memory x 1 */
    OFTEN(((void **)work)[100] = malloc(77); free(work)) /* EXPECT: leak memory x 2000 */
    static void *volatile kept[100];
    for (int i = 0; i < 100; i++)
        kept[i] = malloc(size);
    /* These differ too much to serve each other, and so go back to the C library. */
    for (int round = 0; round < WARM + TURN; round++) {
        void **volatile const table = malloc(5000 + size * (size_t)(round % 23));
        if (round >= WARM)
            table[100] = malloc(78); /* EXPECT: leak memory x 2000 */
        free(table);
    }
    static void *volatile later[300];
    for (int i = 0; i < 300; i++)
        later[i] = malloc(5001 + size * (size_t)(i % 23));
    pthread_t other;
    WORK(malloc(size), WARM + 50,
         pthread_create(&other, NULL, free_elsewhere, work) || pthread_join(other, NULL))
    WORK(malloc(size + round % 16), WARM + TURN, memset(work, 1, size + round % 16); free(work))
    int dirty = 0;
    WORK(calloc(1, size), WARM + TURN, dirty |= work[size / 2]++; free(work))
    return puts(dirty ? "calloc gave old bytes" : "survived") < 0;
}
