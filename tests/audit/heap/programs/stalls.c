/* Grows steadily, by small blocks and by touching a large one. It loses the processor inside
 * each of haft's two measurements, through the functions that they call. */
#define _GNU_SOURCE 1
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    STEPS = 150,
    SMALL = 50000,
    LARGE_STEP = 200000,
    STALL_US = 300000,
    READINGS = 40 /* of the clock, from a look at the large block to the end of its step */
};

static int stalls_in_step, stalls_in_look;
static char *volatile blocks[STEPS], *volatile large;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (stalls_in_look > 1 && stalls_in_step++ < READINGS)
        usleep(STALL_US / 10);
    return result;
}

int mincore(void *start, size_t length, unsigned char *pages)
{
    if (!stalls_in_look++)
        usleep(STALL_US);
    return (int)syscall(SYS_mincore, start, length, pages);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int main(void)
{
    large = malloc((size_t)STEPS * LARGE_STEP); /* large */
    for (size_t i = 0; i < STEPS; i++) {
        blocks[i] = malloc(SMALL); /* small */
        memset(large + i * LARGE_STEP, 1, LARGE_STEP);
        usleep(10000);
    }
    return stalls_in_step && stalls_in_look ? 0 : 1;
}
