/* maze RANKS STACKS: a heap with a large graph of calls, on ranks that are all unlike. Each stack
 * takes its own turns through four functions, and some are deeper than is recorded. It prints the
 * bytes that needle took, and those in stacks that were cut. */
#include "finding/record/store.h"
#include "finding/record/totals.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RECORDED_FRAMES = 24,
    MOST_TURNS = 16,
};

static int64_t size, needle_bytes, cut_bytes;

__attribute__((noinline)) static void take(void)
{
    const haft_call place = {.function = ""};
    haft_totals_change("memory", haft_site_here(HAFT_CALLER, haft_site_of(&place), RECORDED_FRAMES),
                       (haft_amount){size, 1}, 0);
}

static void needle(void)
{
    size = 1 + size % 100;
    needle_bytes += size;
    take();
}

static void haystack(void)
{
    take();
}

static void wander(uint64_t way, int turns);

static void left(uint64_t way, int turns)
{
    wander(way, turns);
}

static void right(uint64_t way, int turns)
{
    wander(way, turns);
}

static void wander(uint64_t way, int turns)
{
    if (turns > 0)
        (way % 2 ? left : right)(way / 2, turns - 1);
    else
        (way % 4 ? haystack : needle)();
}

static void nothing(bool falling)
{
    (void)falling;
}

int main(int argc, char **argv)
{
    const int32_t ranks = argc == 3 ? (int32_t)strtol(argv[1], NULL, 10) : 0;
    int32_t rank = 0;
    for (; rank < ranks && fork() != 0; rank++)
        wait(NULL);
    if (rank == ranks)
        _exit(0);
    haft_store_set_phase(HAFT_STORE_RUNNING);
    haft_store_set_world(rank, ranks);
    haft_totals_start_heap(0, 0, nothing);
    unsigned short seed[3] = {1, 2, (unsigned short)rank};
    for (long stack = strtol(argv[2], NULL, 10); stack > 0; stack--) {
        const int turns = (int)(nrand48(seed) % MOST_TURNS);
        size = (1 + nrand48(seed) % 4096) * (1 + rank * rank % 97);
        wander((uint64_t)nrand48(seed), turns);
        /* Two frames a turn, the last two, and main's. */
        cut_bytes += 2 * turns + 3 > RECORDED_FRAMES ? size : 0;
    }
    haft_totals_step();
    haft_store_set_phase(HAFT_STORE_FINISHED);
    printf("%" PRId64 " %" PRId64 "\n", needle_bytes, cut_bytes);
    return 0;
}
