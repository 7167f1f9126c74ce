/* haft's heap over jemalloc. The driver sets HAFT_TRACE for the traced rows, and nothing else. */
#include "worker.h"

#include <haft/haft.h>

#include <string.h>
#include <valgrind/valgrind.h>

#define LOOKUP_CAN_FAIL false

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
    return *name = haft_malloc(given.size, HAFT_MEM_OTHER);
}

EACH_CALL void *peer_get(ref name)
{
    return name;
}

EACH_CALL bool peer_free(ref name)
{
    haft_free(name);
    return true;
}

static void peer_trim(void)
{
}

#include "workloads.h"
