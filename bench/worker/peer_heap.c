/* haft's heap over jemalloc. The driver sets the options of the traced rows. */
#include "worker.h"

#include <haft/haft.h>

#include <string.h>
#include <valgrind/valgrind.h>

#define LOOKUP_CAN_FAIL false

/* As Lua's allocator does, which has only realloc. */
#ifndef BY_REALLOC
#define BY_REALLOC false
#endif

typedef void *ref;

static void peer_open(void)
{
    /* Under callgrind haft keeps to malloc, which is still jemalloc's. */
    if (haft_init() != HAFT_OK ||
        (strcmp(haft_heap_backend(), "jemalloc") != 0 && !RUNNING_ON_VALGRIND))
        fail("haft's heap is not on jemalloc");
}

EACH_CALL void *peer_alloc(ref *name)
{
    return *name = BY_REALLOC ? haft_realloc(NULL, given.size, HAFT_MEM_OTHER)
                              : haft_malloc(given.size, HAFT_MEM_OTHER);
}

EACH_CALL void *peer_get(ref name)
{
    return name;
}

EACH_CALL bool peer_free(ref name)
{
    if (BY_REALLOC)
        return haft_realloc(name, 0, HAFT_MEM_OTHER) == NULL;
    haft_free(name);
    return true;
}

static void peer_trim(void)
{
}

#include "workloads.h"
