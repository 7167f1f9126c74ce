/* Programs for Memcheck and the sanitizers to judge, linked with the ordinary library. The argument
 * chooses one. test_tools.py finds the lines that a report must name by their marks. */
#include <haft/haft.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SIZE = 52
};

static haft_table *table;
static haft_handle handle;
static char *volatile kept;
static volatile char sink;

static haft_table *create(haft_table_params params)
{
    params.name = "request";
    params.object_size = SIZE;
    haft_table *created;
    if (haft_table_create(&params, &created) != HAFT_OK)
        abort();
    return created;
}

static char *new_object(void)
{
    return haft_object_alloc(table, &handle); /* MARK: object */
}

static char *new_block(void)
{
    return haft_malloc(SIZE, HAFT_MEM_OTHER); /* MARK: block */
}

static void *churn(void *argument)
{
    for (int i = 0; i < 1200; i++) {
        memset(new_object(), 1, SIZE);
        haft_object_free(table, handle);
        haft_free(haft_realloc(memset(new_block(), 1, SIZE), 5000, HAFT_MEM_OTHER));
    }
    return argument;
}

static int free_block(void *block)
{
    haft_free(block);
    return 0;
}

static void clean(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    pthread_join(thread, NULL);
    haft_table_trim(table);
    churn(NULL);
    haft_at_finalize(free_block, haft_strdup("text"), 5);
    haft_munmap(haft_mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, 0), 1);

    table = create((haft_table_params){.kept_bytes = 8, .counted = true});
    char *const object = memset(new_object(), 0, SIZE);
    haft_reference reference;
    haft_reference_take(table, handle, &reference);
    haft_object_retain(table, handle);
    haft_object_free(table, handle);
    haft_object_release(table, handle);
    if (object[7]++ || haft_object_get(table, handle) || haft_object_get(table, handle + 1))
        abort();
}

static void persistent(void)
{
    static char direct[8][SIZE];
    static haft_handle handles[2000];
    haft_finalize();
    table = create(
        (haft_table_params){.persistent = true, .direct_objects = direct, .direct_count = 8});
    for (int i = 0; i < 2000; i++) {
        if (i == 600)
            haft_init();
        if (i == 1300)
            haft_finalize();
        haft_object_alloc(table, &handles[i]);
    }
    for (int i = 0; i < 2000; i++)
        haft_object_free(table, handles[i]);
    haft_free(haft_malloc(5000, HAFT_MEM_OTHER));
    exit(0);
}

/* The program still has a pointer, but the table's end takes the object away. */
static void leak_object(void)
{
    kept = new_object(); /* MARK: leak_object */
}

static void leak_many_objects(void)
{
    for (int i = 0; i < 3000; i++)
        new_object(); /* MARK: leak_many_objects */
}

static void leak_persistent_object(void)
{
    table = create((haft_table_params){.persistent = true});
    new_object(); /* MARK: leak_persistent_object */
}

static void leak_object_with_block(void)
{
    *(char **)new_object() = new_block();
}

static void leak_blocks(void)
{
    for (int i = 0; i < 10; i++)
        new_block(); /* MARK: leak_blocks */
}

static void exit_with_blocks_held(void)
{
    for (int i = 0; i < 3000; i++)
        *(char **)new_object() = new_block();
    haft_at_finalize(free_block, new_block(), 5);
    exit(0);
}

static void use_freed_object(void)
{
    const char *const object = new_object();
    haft_object_free(table, handle); /* MARK: object freed */
    for (int i = 0; i < 100; i++) {
        haft_object_alloc(table, &handle);
        haft_object_free(table, handle);
    }
    sink = object[8]; /* MARK: use_freed_object */
}

static void use_freed_block(void)
{
    char *const block = new_block();
    haft_free(block); /* MARK: block freed */
    sink = block[8];  /* MARK: use_freed_block */
}

static void overrun_object(void)
{
    sink = new_object()[SIZE]; /* MARK: overrun_object */
    haft_object_free(table, handle);
}

static void underrun_object(void)
{
    sink = new_object()[-1]; /* MARK: underrun_object */
    haft_object_free(table, handle);
}

static void overrun_block(void)
{
    char *const block = haft_malloc(5, HAFT_MEM_OTHER);
    sink = block[5]; /* MARK: overrun_block */
    haft_free(block);
}

static void read_recycled_object(void)
{
    table = create((haft_table_params){.max_objects = 1});
    const char *const first = memset(new_object(), 1, SIZE);
    haft_object_free(table, handle);
    if (new_object() != first)
        abort();
    if (first[8] == 2) /* MARK: read_recycled_object */
        sink = 1;
    haft_object_free(table, handle);
}

static void read_new_block(void)
{
    char *const block = new_block();
    if (block[8] == 2) /* MARK: read_new_block */
        sink = 1;
    haft_free(block);
}

#define CASE(name)  \
    {               \
#name, name \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(clean),
    CASE(persistent),
    CASE(leak_object),
    CASE(leak_many_objects),
    CASE(leak_persistent_object),
    CASE(leak_object_with_block),
    CASE(leak_blocks),
    CASE(exit_with_blocks_held),
    CASE(use_freed_object),
    CASE(use_freed_block),
    CASE(overrun_object),
    CASE(underrun_object),
    CASE(overrun_block),
    CASE(read_recycled_object),
    CASE(read_new_block),
};

int main(int argc, char **argv)
{
    haft_init();
    table = create((haft_table_params){0});
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return haft_finalize();
        }
    return 2;
}
