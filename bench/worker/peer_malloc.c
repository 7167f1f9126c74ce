/* Plain malloc and free. The library that this is linked with decides whose they are. */
#include "worker.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#define LOOKUP_CAN_FAIL false

/* Part of the name of the library that must provide malloc. */
#ifndef PROVIDER
#define PROVIDER "libc."
#endif

typedef void *ref;

int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));
void mi_collect(bool force) __attribute__((weak));
void MallocExtension_ReleaseFreeMemory(void) __attribute__((weak));

static void peer_open(void)
{
    Dl_info where;
    if (dladdr(dlsym(RTLD_DEFAULT, "malloc"), &where) == 0 ||
        strstr(where.dli_fname, PROVIDER) == NULL)
        fail("malloc does not come from " PROVIDER);
}

EACH_CALL void *peer_alloc(ref *name)
{
    return *name = malloc(given.size);
}

EACH_CALL void *peer_get(ref name)
{
    return name;
}

EACH_CALL bool peer_free(ref name)
{
    free(name);
    return true;
}

static void peer_trim(void)
{
    if (mallctl != NULL) {
        mallctl("thread.tcache.flush", NULL, NULL, NULL, 0);
        mallctl("arena.4096.purge", NULL, NULL, NULL, 0); /* 4096 is MALLCTL_ARENAS_ALL */
    } else if (mi_collect != NULL) {
        mi_collect(true);
    } else if (MallocExtension_ReleaseFreeMemory != NULL) {
        MallocExtension_ReleaseFreeMemory();
    } else {
        malloc_trim(0);
    }
}

#include "workloads.h"
