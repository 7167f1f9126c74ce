/* A library that uses haft without its host knowing. Each function returns 0 on success. */
#include <haft/haft.h>

int plugin_start(void);
int plugin_work(void);
int plugin_leak(void);
int plugin_stop(void);

static haft_table *table;

static int never_run(void *argument)
{
    return argument == NULL;
}

int plugin_start(void)
{
    const haft_table_params params = {.name = PLUGIN_NAME, .kind = 3, .object_size = 40};
    return haft_init() || haft_table_create(&params, &table) ||
           haft_at_finalize(never_run, NULL, 5);
}

int plugin_work(void)
{
    haft_handle handle;
    haft_free(haft_strdup(PLUGIN_NAME));
    return !haft_object_alloc(table, &handle) || haft_object_free(table, handle);
}

int plugin_leak(void)
{
    haft_handle handle;
    return !haft_object_alloc(table, &handle); /* LEAKED */
}

/* It leaves its table to the last finalize, which may come after it is unloaded. */
int plugin_stop(void)
{
    return haft_cancel_finalize(never_run, NULL) || haft_finalize();
}
