/* Puts objects into every state that the gdb script knows, and stops. */
#include <haft/haft.h>

#include <signal.h>

static int builtin[2] = {40, 41}, direct[1];
static haft_table *comms, *requests, *twins, *trimmed, *single;
static haft_handle first, held, live, freed, twin, gone, stale, successor;

static haft_handle make(haft_table *table, int value)
{
    haft_handle handle;
    *(int *)haft_object_alloc(table, &handle) = value; /* MARK: made */
    return handle;
}

static haft_table *create(haft_table_params params)
{
    haft_table *table;
    params.object_size = sizeof(int);
    haft_table_create(&params, &table);
    return table;
}

int main(void)
{
    comms = create((haft_table_params){.name = "comm",
                                       .kind = 1,
                                       .counted = true,
                                       .builtin_objects = builtin,
                                       .builtin_count = 2,
                                       .direct_objects = direct,
                                       .direct_count = 1});
    requests = create((haft_table_params){.name = "request", .kind = 11});
    twins = create((haft_table_params){.name = "twin\033", .kind = 11});
    trimmed = create((haft_table_params){.name = "trimmed", .kind = 3});
    single = create((haft_table_params){.name = "single", .kind = 4, .max_objects = 1});
    haft_table_destroy(create((haft_table_params){.name = "destroyed"}));

    first = make(comms, 1); /* MARK: first */
    held = make(comms, 2);
    for (int i = 0; i < 2; i++)
        haft_object_retain(comms, held); /* MARK: retained */
    haft_object_free(comms, held);       /* MARK: let go */

    for (int i = 0; i < 2500; i++) {
        freed = make(requests, 0);
        live = make(requests, i);
    }
    haft_object_free(requests, freed); /* MARK: freed */
    twin = make(twins, 7);

    gone = make(trimmed, 0);
    haft_object_free(trimmed, gone);
    haft_table_trim(trimmed);

    stale = make(single, 0);
    haft_object_free(single, stale);
    successor = make(single, 0);
    return raise(SIGTRAP);
}
