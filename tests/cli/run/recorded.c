/* The program that the tests of haft record run. Its argument says what it does. */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void *volatile kept;

static void *filled(void *block, size_t size)
{
    if (!block)
        abort();
    return kept = memset(block, 1, size);
}

/* NOLINTBEGIN(clang-analyzer-*): blocks are lost and read after their free on purpose */

/* Prints what guards, poison or a quarantine would change. */
static int use_blocks(void)
{
    for (size_t size = 50000; size < 120000; size += 7001) {
        char *const volatile first = filled(malloc(size), size);
        const size_t usable = malloc_usable_size(first);
        filled(malloc(size), size);
        free(first);
        const char *const again = kept = malloc(size);
        printf("%zu %d %d\n", usable, again == first, ((const volatile char *)again)[size / 2]);
    }
    return 0;
}

static void hold(void)
{
    for (int round = 0; round < 200; round++)
        free(filled(malloc(MIB / 4), MIB / 4)); /* MARK brief */
    for (size_t count = 0; count < 20 * MIB / 1000; count++)
        filled(malloc(1000), 1000); /* MARK small */
    void *growing = NULL;
    for (size_t size = MIB / 64; size <= 8 * MIB; size += MIB / 64)
        growing = filled(realloc(growing, size), size); /* MARK resized */
    for (int count = 0; count < 40; count++)
        filled(malloc(MIB), MIB); /* MARK large */
    puts("holding");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

/* Allocates from 2 to the power of @p depth stacks. */
__attribute__((noinline)) static void branch(int depth)
{
    if (depth == 0) {
        kept = malloc(MIB / 8); /* MARK branched */
        return;
    }
    branch(depth - 1);
    kept = NULL;
    branch(depth - 1);
    kept = NULL;
}

#define FOUR(step) \
    step;          \
    step;          \
    step;          \
    step

/* Allocates from 512 places that share no frame. */
static void scatter(void)
{
    FOUR(FOUR(FOUR(FOUR(kept = malloc(MIB / 8); kept = malloc(MIB / 8)))));
}

/* Ends with changes that the thread has not yet added to the totals. */
static void churn(void)
{
    filled(malloc(8 * MIB), 8 * MIB);
    free(kept);
    for (int round = 0; round < 20000; round++)
        free(kept = malloc(MIB / 8));
    for (int count = 0; count < 3; count++)
        filled(malloc(MIB / 8), MIB / 8); /* MARK late */
    raise(SIGKILL);
}

static int dismiss_worker(void)
{
    int ready[2];
    const pid_t worker = pipe(ready) == 0 ? fork() : -1;
    if (worker == 0) {
        filled(malloc(32 * MIB), 32 * MIB);
        _exit(write(ready[1], "", 1) && pause());
    }
    return worker < 0 || read(ready[0], &(char){0}, 1) != 1 || kill(worker, SIGKILL) != 0 ||
           waitpid(worker, NULL, 0) != worker;
}

int main(int argc, char **argv)
{
    const char *const wanted = argc > 1 ? argv[1] : "";
    if (strcmp(wanted, "blocks") == 0)
        return use_blocks();
    if (strcmp(wanted, "dismisses") == 0)
        return dismiss_worker();
    if (strcmp(wanted, "stacks") == 0)
        branch(9);
    if (strcmp(wanted, "scattered") == 0)
        scatter();
    if (strcmp(wanted, "churn") == 0)
        churn();
    if (strcmp(wanted, "hold") == 0 || strcmp(wanted, "die") == 0)
        hold();
    if (strcmp(wanted, "die") == 0)
        raise(SIGKILL);
    if (strcmp(wanted, "refused") == 0 && !(kept = malloc(PTRDIFF_MAX / 2))) /* MARK refused */
        return 3;
    if (strcmp(wanted, "childless") == 0 && waitpid(-1, NULL, WNOHANG | __WALL) < 0 &&
        errno == ECHILD)
        puts("alone");
    return 0;
}

/* NOLINTEND(clang-analyzer-*) */
