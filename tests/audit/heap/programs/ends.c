/* Builds its data and then only holds it; or, with an argument, overruns a large block so far that
 * the C library's heap is destroyed; or, with two, ends with no file descriptor to be had;
 * with three, by the system call; with four, by exec. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static char *volatile blocks[500];

int main(int argc, char **argv)
{
    if (argc > 4)
        execlp("true", "true", NULL);
    if (argc > 3)
        syscall(SYS_exit_group, 0);
    if (argc > 2) {
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
        return 0;
    }
    if (argc > 1) {
        blocks[0] = malloc(8000); /* EXPECT: overrun memory x 1 */
        memset(blocks[0], 1, 8800);
        free(blocks[0]);
        _exit(0);
    }
    struct timespec start, built;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < 500; i++)
        blocks[i] = memset(malloc(20000), 1, 20000);
    clock_gettime(CLOCK_MONOTONIC, &built);
    /* In proportion, so that a slow machine gives the same shape. */
    sleep(2 + 20 * (built.tv_sec - start.tv_sec + 1e-9 * (built.tv_nsec - start.tv_nsec)));
}
