/* Finds the program's own allocator. */
#include "audit/heap/next.h"

#include "base/backend.h"

#include <dlfcn.h>
#include <errno.h>

audit_next_functions audit_next;

static const char *other_allocator; /* its first page, unless it is the C library */

static void *allocate_zeroed(size_t size)
{
    return audit_next.calloc(1, size);
}

static void *allocate_aligned(size_t alignment, size_t size)
{
    void *block;
    if (audit_next.posix_memalign(&block, alignment, size) == 0)
        return block;
    errno = ENOMEM;
    return NULL;
}

const char *audit_module_of(const void *address)
{
    haft_loaded loaded;
    return haft_loader_find(address, &loaded) ? loaded.start : NULL;
}

void audit_next_find(void)
{
    static haft_backend backend;
    static bool looked;
    if (looked)
        return;
    looked = true;
    audit_next_functions next;
#define FIND(name) next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name);
    AUDIT_NEXT_FUNCTIONS(FIND)
    audit_next = next;
    backend = (haft_backend){"the program's",  next.malloc,  allocate_zeroed,
                             allocate_aligned, next.realloc, next.free};
    haft_backend_set(&backend);
    const char *const allocator = audit_module_of((const void *)next.malloc);
    other_allocator =
        allocator != audit_module_of((const void *)next.__register_atfork) ? allocator : NULL;
}

bool audit_next_is_glibc(void)
{
    return !other_allocator;
}

bool audit_is_other_allocator(const void *address)
{
    return other_allocator && audit_module_of(address) == other_allocator;
}
