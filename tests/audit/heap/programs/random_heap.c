/* Builds a heap at random from a seed, with cycles and inner pointers, and prints what a plain model
 * of it gives as the peak. Every byte is written, so that Memcheck sees the same pointers. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 600, STEPS = 5000, GLOBALS = 20, LINKS = 2 };

static struct {
    uintptr_t hidden;
    size_t size;
} blocks[BLOCKS];
static char *volatile globals[GLOBALS];
static unsigned seed;

static size_t draw(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

static size_t draw_size(void)
{
    const size_t bounds[] = {100, 100, 100, 1000, 1000, 1000, 20000, draw(20) ? 50000 : 6 << 20};
    return LINKS * sizeof(char *) + draw(bounds[draw(8)]);
}

static char *pointer_into_some_block(void)
{
    const size_t at = draw(BLOCKS);
    return blocks[at].size ? (char *)~blocks[at].hidden + (draw(4) ? 0 : draw(blocks[at].size)) : NULL;
}

__attribute__((noinline)) static size_t churn(void)
{
    size_t live = 0, peak = 0;
    for (int step = 0; step < STEPS; step++) {
        const size_t at = draw(BLOCKS), size = draw(3) ? draw_size() : 0;
        char *block = blocks[at].size ? (char *)~blocks[at].hidden : NULL;
        if (block && size && draw(2)) {
            block = realloc(block, size);
        } else {
            free(block);
            block = size && draw(2) ? malloc(size) : NULL;
            if (size && !block)
                block = aligned_alloc(64, size);
        }
        if (block)
            memset(block, 1, size);
        live += size - blocks[at].size;
        peak = live > peak ? live : peak;
        blocks[at].hidden = ~(uintptr_t)block;
        blocks[at].size = size;
    }
    for (size_t at = 0; at < BLOCKS; at++)
        for (size_t link = 0; link < LINKS && blocks[at].size; link++)
            ((char **)~blocks[at].hidden)[link] = draw(3) ? pointer_into_some_block() : NULL;
    for (size_t i = 0; i < GLOBALS; i++)
        globals[i] = pointer_into_some_block();
    return peak;
}

int main(int argc, char **argv)
{
    seed = (unsigned)atoi(argv[1]);
    printf("%zu\n", churn());
}
