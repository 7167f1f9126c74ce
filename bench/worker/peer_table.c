/* haft's tables, as a user gets them: the public header, default parameters, every check on. */
#include "worker.h"

#include <haft/haft.h>

#include <stdio.h>

/* A larger table leaves fewer bits for the generation, so it is a peer of its own. */
#ifndef MAX_OBJECTS
#define MAX_OBJECTS (given.live > (1 << 20) ? given.live : 0)
#endif

#define LOOKUP_CAN_FAIL true
#define PEER_AUDIT audit
#define PEER_BATCHES
#define PEER_BUILTIN(index) HAFT_BUILTIN_HANDLE(KIND, (index) % BUILTINS)
#define PEER_REF_OF(object) haft_object_handle(table, object)

enum {
    KIND = 11,
    BUILTINS = 64
};

typedef haft_handle ref;

static haft_table *table;

static void peer_open(void)
{
    char *const builtins = scratch(BUILTINS * given.size, false);
    for (size_t i = 0; i < BUILTINS; i++)
        *(uint64_t *)(builtins + i * given.size) = 1;
    const haft_table_params params = {.name = "object",
                                      .kind = KIND,
                                      .object_size = given.size,
                                      .max_objects = MAX_OBJECTS,
                                      .builtin_objects = builtins,
                                      .builtin_count = BUILTINS};
    if (haft_init() != HAFT_OK || haft_table_create(&params, &table) != HAFT_OK)
        fail("cannot create a table");
}

EACH_CALL void *peer_alloc(ref *name)
{
    return haft_object_alloc(table, name);
}

EACH_CALL void *peer_get(ref name)
{
    return haft_object_get(table, name);
}

EACH_CALL bool peer_free(ref name)
{
    return haft_object_free(table, name) == HAFT_OK;
}

EACH_CALL bool peer_alloc_many(size_t count, ref *names, void **objects)
{
    return haft_object_alloc_many(table, count, names, objects) == HAFT_OK;
}

EACH_CALL bool peer_free_many(size_t count, const ref *names)
{
    return haft_object_free_many(table, count, names) == HAFT_OK;
}

static void peer_trim(void)
{
    haft_table_trim(table);
}

static bool note_leak(const haft_finding *finding, void *reported_at)
{
    if (finding->count == given.live)
        *(uint64_t *)reported_at = now_ns();
    return false;
}

/* Prints the milliseconds from the call of haft_finalize to the finding with the right count. */
static void audit(void)
{
    uint64_t reported_at = 0;
    haft_set_finding_hook(note_leak, &reported_at);
    haft_option_set("HAFT_FAIL_ON_LEAK", "1");
    const uint64_t start = now_ns();
    if (haft_finalize() != HAFT_ERR_LEAK || reported_at == 0)
        fail("the audit did not count the live objects");
    printf("%.4f\n", (double)(reported_at - start) / 1e6);
}

#include "workloads.h"
