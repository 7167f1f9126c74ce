/* Two tools share the interface, each opening and closing it as it likes, while a runtime updates
 * its variables, comes and goes, and creates and destroys tables. */
#include "tests/ownership/must.h"

#include <haft/haft.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define ROUNDS 300

typedef unsigned long long whole;

static _Atomic whole events;
static haft_mpit_gauge depth;
static atomic_int setting;
static atomic_int tools_running = 2;

static haft_status provider(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    haft_mpit_variable variable = {.name = "v",
                                   .type = HAFT_MPIT_UNSIGNED_LONG_LONG,
                                   .pvar_class = HAFT_MPIT_COUNTER,
                                   .atomic = true,
                                   .address = (void *)&events};
    MUST(haft_mpit_add_pvar(registry, &variable) == HAFT_OK);
    variable.pvar_class = HAFT_MPIT_HIGHWATERMARK;
    variable.address = NULL;
    variable.gauge = &depth;
    return haft_mpit_add_pvar(registry, &variable);
}

static haft_status visitor(haft_mpit_registry *registry, void *unused)
{
    (void)unused;
    return haft_mpit_add_cvar(registry,
                              &(haft_mpit_variable){.name = "v", .address = (void *)&setting});
}

static haft_handle started(haft_handle session, const char *name, haft_mpit_class pvar_class)
{
    int index, count;
    haft_handle handle;
    MUST(haft_mpit_find(HAFT_MPIT_PVAR, name, pvar_class, &index) == HAFT_OK);
    MUST(haft_mpit_pvar_alloc(session, index, NULL, &handle, &count) == HAFT_OK);
    MUST(haft_mpit_pvar_start(session, HAFT_MPIT_ALL_HANDLES) == HAFT_OK);
    return handle;
}

static void write_setting(int value)
{
    int index, count;
    haft_handle handle;
    if (haft_mpit_find(HAFT_MPIT_CVAR, "v", 0, &index) != HAFT_OK)
        return;
    MUST(haft_mpit_cvar_alloc(index, NULL, &handle, &count) == HAFT_OK);
    const haft_status status = haft_mpit_cvar_write(handle, &value);
    MUST((status == HAFT_OK || status == HAFT_ERR_NOT_NOW) &&
         haft_mpit_cvar_free(&handle) == HAFT_OK);
}

static void *tool(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        haft_handle session;
        MUST(haft_mpit_init() == HAFT_OK && haft_mpit_session_create(&session) == HAFT_OK);
        const whole before = events;
        const haft_handle sum = started(session, "v", HAFT_MPIT_COUNTER);
        const haft_handle mark = started(session, "v", HAFT_MPIT_HIGHWATERMARK);
        const haft_handle total = started(session, "haft_passing_total", HAFT_MPIT_COUNTER);
        whole counted = 0, last_total = 0, value;
        for (int i = 0; i < 10; i++) {
            events++;
            MUST(haft_mpit_pvar_readreset(session, sum, &value) == HAFT_OK);
            counted += value;
            MUST(haft_mpit_pvar_read(session, mark, &value) == HAFT_OK && value < 100);
            MUST(haft_mpit_pvar_read(session, total, &value) == HAFT_OK);
            MUST(value >= last_total && value < UINT32_MAX);
            last_total = value;
            write_setting(i);
        }
        MUST(counted >= 10 && counted <= events - before);
        MUST(haft_mpit_session_free(&session) == HAFT_OK && haft_mpit_finalize() == HAFT_OK);
    }
    tools_running--;
    return unused;
}

static void run_runtime_once(void)
{
    haft_table *table;
    const haft_table_params params = {.name = "passing", .object_size = 8};
    MUST(haft_init() == HAFT_OK && haft_mpit_provide(visitor, NULL, 0) == HAFT_OK);
    MUST(haft_table_create(&params, &table) == HAFT_OK);
    for (uint64_t level = 0; level < 100; level++) {
        haft_handle handle;
        MUST(haft_object_alloc(table, &handle) != NULL &&
             haft_object_free(table, handle) == HAFT_OK);
        haft_mpit_gauge_set(&depth, level);
        events++;
        MUST(setting < 10);
    }
    MUST(haft_finalize() == HAFT_OK);
}

int main(void)
{
    MUST(haft_mpit_provide(provider, NULL, HAFT_MPIT_PERSISTENT) == HAFT_OK);
    run_runtime_once();
    pthread_t tools[2];
    for (int i = 0; i < 2; i++)
        MUST(pthread_create(&tools[i], NULL, tool, NULL) == 0);
    while (tools_running > 0) {
        run_runtime_once();
        sched_yield();
    }
    for (int i = 0; i < 2; i++)
        MUST(pthread_join(tools[i], NULL) == 0);
    MUST(haft_mpit_finalize() == HAFT_ERR_NOT_INITIALIZED && haft_finding_count() == 0);
    return 0;
}
