/* Keeps a snapshot on the device at each step, and frees them all at the end; or with an argument,
 * is killed first. */
#include "runtime.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STEPS = 100
};

int main(int argc, char **argv)
{
    (void)argv;
    void *grid, *scratch, *snapshots[STEPS];
    cudaMalloc(&grid, 200 * MIB); /* LINE: grid */
    /* A child has none of its parent's blocks. */
    if (fork() == 0)
        return 0;
    wait(NULL);
    for (int step = 0; step < STEPS; step++) {
        cudaMallocAsync(&snapshots[step], 4 * MIB, NULL); /* LINE: snapshot */
        cudaMalloc(&scratch, 10 * MIB);                   /* LINE: scratch */
        cudaFree(scratch);
        usleep(8000);
    }
    if (argc > 1)
        raise(SIGKILL);
    for (int step = 0; step < STEPS; step++)
        cudaFreeAsync(snapshots[step], NULL);
    return cudaFree(grid);
}
