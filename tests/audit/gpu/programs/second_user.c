/* A second process takes a little of a card, after the first has taken all that it will. */
#include "runtime.h"

#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
    int turn[2];
    void *block;
    if (pipe(turn))
        return 1;
    const pid_t child = fork();
    if (!child && read(turn[0], &(char){0}, 1) != 1)
        return 1;
    cudaMalloc(&block, child ? 200 * MIB : 100 * MIB);
    if (child && write(turn[1], "", 1) == 1)
        wait(NULL);
    return cudaFree(block);
}
