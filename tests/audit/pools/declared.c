/* A pool that declares its blocks. The argument says where its memory comes from. Also valid C++. */
#include <haft/pools.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MEBIBYTE = 1 << 20,
    WHOLE = 64 * MEBIBYTE,
    ROW = 1000
};

static char in_static[WHOLE];
static char *chunks[WHOLE / 4000];
static char *next, *end;
static size_t chunk_size, chunk_count;

static void *take(size_t size, const char *label)
{
    if (size > (size_t)(end - next)) {
        next = chunks[chunk_count++] = (char *)malloc(chunk_size); /* chunk */
        end = next + chunk_size;
        if (chunk_size < WHOLE)
            memset(next, 0, chunk_size);
    }
    void *const block = memset(next, 1, size);
    next += size;
    haft_note_alloc(block, size, label); /* take */
    return block;
}

static void build_mesh(void)
{
    for (int row = 0; row < 30000; row++)
        take(ROW, "mesh");
}

static void build_halo(void)
{
    for (int row = 0; row < 10000; row++)
        take(ROW, NULL);
}

/* All of this is given back, and the same memory is taken again. */
static void churn(void)
{
    char *const scratch = (char *)take(ROW, NULL);
    for (int turn = 0; turn < 20000; turn++) {
        char label[32];
        snprintf(label, sizeof label, "turn %d", turn);
        haft_note_alloc(scratch, ROW, label);
        if (turn % 2)
            haft_note_free(scratch);
        else
            haft_note_free_range(scratch, ROW);
    }
}

int main(int argc, char **argv)
{
    chunk_size = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (!chunk_size) {
        next = in_static;
        end = next + WHOLE;
    }
    errno = EDOM;
    haft_note_alloc(NULL, ROW, "null");
    haft_note_alloc(in_static, 0, "empty");
    haft_note_alloc(in_static, (size_t)-1, "impossible");
    haft_note_free(&argc);
    haft_note_free_range(&argc, (size_t)-1);
    if (errno != EDOM)
        return 1;
    build_mesh();
    churn();
    build_halo();
    for (size_t chunk = 0; chunk < chunk_count; chunk++) {
        if (chunk_size < WHOLE)
            haft_note_free_range(chunks[chunk], chunk_size);
        free(chunks[chunk]);
    }
    return puts("done") < 0;
}
