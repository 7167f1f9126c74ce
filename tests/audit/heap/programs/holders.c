/* Three lines hold 100 MB each, in different ways, beside address space that is never touched. With
 * an argument the process is killed at its peak; otherwise all is freed. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HELD = 100000000, SIZE = 1000 };
static void *blocks[HELD / SIZE];
static void *volatile sink;

int main(int argc, char **argv)
{
    void *const reserved = sink = calloc(1, (size_t)3 << 30); /* reserved */
    char *const mapped = mmap(NULL, 4 * (size_t)HELD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* mapped */
    memset(mapped, 1, HELD);
    void *const whole = sink = memset(malloc(HELD), 1, HELD); /* whole */
    for (size_t i = 0; i < HELD / SIZE; i++) {
        free(sink = malloc(i % 300));
        blocks[i] = memset(malloc(SIZE), 1, SIZE); /* small */
    }
    if (argc > 1)
        raise(SIGKILL);
    munmap(mapped, 4 * (size_t)HELD);
    for (size_t i = 0; i < HELD / SIZE; i++)
        free(blocks[i]);
    free(whole);
    free(reserved);
}
