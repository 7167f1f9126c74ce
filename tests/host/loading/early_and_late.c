/* Uses haft before main and after it, as early and as late as a program can. Each stage prints its
 * name if all its calls worked. */
#include <haft/haft.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static haft_table *table;

static void *use(void *stage)
{
    const haft_table_params params = {.name = "info", .object_size = 24, .persistent = true};
    haft_handle handle;
    char *const text = haft_strdup(stage);
    if (text && (table || haft_table_create(&params, &table) == HAFT_OK) &&
        haft_init() == HAFT_OK && haft_object_alloc(table, &handle) &&
        haft_object_free(table, handle) == HAFT_OK) {
        haft_free(text);
        if (haft_finalize() == HAFT_OK)
            puts(stage);
    }
    return NULL;
}

static void use_at_exit(void)
{
    use("atexit");
}

__attribute__((constructor(101))) static void first(void)
{
    atexit(use_at_exit);
    use("constructor");
}

__attribute__((destructor(101))) static void last(void)
{
    use("destructor");
}

int main(void)
{
    pthread_t thread;
    use("main");
    return pthread_create(&thread, NULL, use, "thread") || pthread_join(thread, NULL);
}
