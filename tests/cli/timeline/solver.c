/* A pretend solver, whose runs make the pages that are tested and shown in the manual. Its ranks
 * are forked, a few at a time. Usage: solver clean|leaky|hostile|crowded RANKS STEPS */
#include <haft/haft.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NEIGHBOURS = 26,
    MOST_STEPS = 4096,
    SMALL_JOB = 64,
};

static haft_table *requests, *datatypes;
static int rank, ranks, steps;
static bool leaky;
static void *residuals[MOST_STEPS];

static haft_handle face_type(void)
{
    haft_handle type;
    haft_object_alloc(datatypes, &type);
    return type;
}

static void exchange_halo(int step)
{
    haft_handle pending[NEIGHBOURS];
    void *buffers[NEIGHBOURS];
    const int sides = 14 + step * 3 / 8 % 13;
    const haft_handle type = face_type();
    for (int side = 0; side < sides; side++) {
        buffers[side] = haft_malloc(2048, HAFT_MEM_OTHER);
        haft_object_alloc(requests, &pending[side]);
    }
    if (ranks <= SMALL_JOB)
        usleep(200);
    for (int side = 0; side < sides; side++) {
        haft_object_free(requests, pending[side]);
        haft_free(buffers[side]);
    }
    if (leaky && rank == ranks * 5 / 8 && step == 1)
        haft_object_free(requests, pending[0]);
    if (!leaky || step % 16 != 0)
        haft_object_free(datatypes, type);
}

static void write_checkpoint(void)
{
    haft_mark_take("checkpoint");
    char *const name = haft_strdup("state.h5");
    void *const staging = haft_malloc(1 << 18, HAFT_MEM_OTHER);
    usleep(3000);
    haft_free(staging);
    if (!leaky || rank % 4 != 0)
        haft_free(name);
}

static void solve(void)
{
    void *const grid = haft_malloc(1 << 17, HAFT_MEM_OTHER);
    for (int step = 0; step < steps; step++) {
        exchange_halo(step);
        if (leaky)
            residuals[step] = haft_malloc(512, HAFT_MEM_OTHER);
        if (step % 64 == 63)
            write_checkpoint();
    }
    for (int step = 0; step < steps; step++)
        haft_free(residuals[step]);
    haft_free(grid);
}

/* Of a large job: every 16th rank leaks a name, a block of ranks more, and one dies. */
static void stray(void)
{
    if (rank % 16 == 0)
        haft_strdup("node leader");
    for (int extra = 0; rank >= ranks * 3 / 10 && rank < ranks * 3 / 10 + 256 && extra < 3; extra++)
        haft_malloc(96, HAFT_MEM_OTHER);
    if (rank == ranks * 9 / 10)
        raise(SIGKILL);
}

static void use_hostile_names(void)
{
    static const char text[] = "</script><img src=x onerror=document.title='owned'>\"'&\033[2J\xff";
    haft_table *table;
    haft_table_create(&(haft_table_params){.name = "<b id=owned>\"", .object_size = 8}, &table);
    for (int step = 0; step < steps; step++) {
        haft_handle handle;
        haft_object_alloc_at(table, &handle, text, 7, text);
    }
    haft_mark_take(text);
    haft_malloc(1, HAFT_MEM_OTHER); /* </pre><img src=x id=owned> */
}

static int run_rank(const char *mode)
{
    haft_set_rank(rank);
    haft_init();
    haft_table_create(&(haft_table_params){.name = "request", .kind = 11, .object_size = 56},
                      &requests);
    haft_table_create(&(haft_table_params){.name = "datatype", .kind = 3, .object_size = 200},
                      &datatypes);
    if (strcmp(mode, "hostile") == 0)
        use_hostile_names();
    else if (strcmp(mode, "crowded") == 0)
        for (int line = 1; line <= steps; line++)
            haft_malloc_at(8, HAFT_MEM_OTHER, __FILE__, line, "crowd");
    else
        solve();
    if (leaky && ranks > SMALL_JOB)
        stray();
    return haft_finalize();
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    leaky = strcmp(argv[1], "leaky") == 0;
    ranks = (int)strtol(argv[2], NULL, 10);
    steps = (int)strtol(argv[3], NULL, 10);
    if (steps > MOST_STEPS)
        return 2;
    for (rank = 0; rank < ranks; rank++) {
        if (fork() == 0)
            return run_rank(argv[1]);
        if (rank >= 8)
            wait(NULL);
    }
    while (wait(NULL) > 0)
        continue;
    return 0;
}
