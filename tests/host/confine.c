/* Usage: confine no-membarrier|memory-limit PROGRAM [ARGUMENT...]
 * Runs a program under one of the two conditions that send haft down other paths. */
#include "tests/host/confine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Any limit keeps tables from reserving their ranges. This one leaves a sanitizer its shadow. */
static bool limit_memory(void)
{
    const rlim_t limit = RLIM_INFINITY / 4;
    return setrlimit(RLIMIT_DATA, &(struct rlimit){limit, limit}) == 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    if (!(strcmp(argv[1], "no-membarrier") == 0 ? refuse_membarrier() : limit_memory())) {
        perror(argv[1]);
        return 77;
    }
    if (strcmp(argv[1], "no-membarrier") == 0)
        setenv("MEMBARRIER_REFUSED", "1", 1);
    execv(argv[2], &argv[2]);
    perror(argv[2]);
    return 1;
}
