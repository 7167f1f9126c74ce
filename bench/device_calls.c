/* Times cudaMalloc and cudaFree, 12 calls deep, on the stand-in for CUDA's driver. It prints the
 * processor's nanoseconds for one of each, in the best of many rounds. */
#include <stdio.h>
#include <time.h>

int cudaMalloc(void **start, size_t bytes);
int cudaFree(void *start);

enum {
    BLOCKS = 32,
    BATCHES = 100,
    ROUNDS = 50,
    DEPTH = 12,
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void measure(void)
{
    double least_taking = 1e18, least_giving = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double taking = 0, giving = 0;
        for (int batch = 0; batch < BATCHES; batch++) {
            void *blocks[BLOCKS];
            const double start = now();
            for (int i = 0; i < BLOCKS; i++)
                cudaMalloc(&blocks[i], 4096);
            const double middle = now();
            for (int i = 0; i < BLOCKS; i++)
                cudaFree(blocks[i]);
            taking += middle - start;
            giving += now() - middle;
        }
        least_taking = taking < least_taking ? taking : least_taking;
        least_giving = giving < least_giving ? giving : least_giving;
    }
    printf("cudaMalloc: %.0f\ncudaFree: %.0f\n", least_taking / BATCHES / BLOCKS,
           least_giving / BATCHES / BLOCKS);
}

__attribute__((noinline)) static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        measure();
    __asm__ volatile(""); /* no tail call */
}

int main(void)
{
    descend(DEPTH);
    return 0;
}
