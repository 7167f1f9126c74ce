/* Grows steadily, by small blocks and by touching a large one. It loses the processor once inside
 * each of haft's two measurements, through the functions that they call. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STEPS = 150,
    SMALL = 50000,
    LARGE_STEP = 200000,
    STALL_US = 300000
};

static long (*real_syscall)(long, ...);
static int stalls_in_step, stalls_in_look;
static char *volatile blocks[STEPS], *volatile large;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_openat && blocks[0] && strstr((char *)words[1], "status") &&
        !stalls_in_step++)
        usleep(STALL_US);
    if (!real_syscall)
        *(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
    return real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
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
