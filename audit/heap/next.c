/* Finds the program's own allocator. */
#include "audit/heap/next.h"

#include "audit/memory/context.h"
#include "base/backend.h"
#include "base/pages.h"
#include "finding/record/vitals.h"

#include <dlfcn.h>

audit_next_functions audit_next;

static const char *other_allocator; /* its first page, unless it is the C library */

/* At the end of the process a stopped thread, or an interrupted call, may hold the allocator's
 * locks. The last thread then takes pages, with each block's size before it, and gives nothing
 * back. */
void *audit_next_allocate(size_t size, size_t alignment, bool zeroed)
{
    if (haft_unlikely(audit_heap_self.is_last)) {
        size_t *const words = haft_pages_keep(size + HAFT_MIN_ALIGNMENT);
        if (words)
            words[1] = size;
        return words ? words + 2 : NULL;
    }
    if (!audit_next.malloc) /* an old dlsym allocates, and can do without */
        return NULL;
    if (zeroed)
        return audit_next.calloc(1, size);
    return alignment > HAFT_MIN_ALIGNMENT ? audit_next.memalign(alignment, size)
                                          : audit_next.malloc(size);
}

void audit_next_release(void *block)
{
    if (haft_likely(!audit_heap_self.is_last))
        audit_next.free(block);
}

size_t audit_next_size(void *block)
{
    if (haft_unlikely(audit_heap_self.is_last))
        return ((const size_t *)block)[-1];
    return audit_next.tells_size ? audit_next.malloc_usable_size(block) : 0;
}

static void *allocate(size_t size)
{
    return audit_next_allocate(size, 0, false);
}

static void *allocate_zeroed(size_t size)
{
    return audit_next_allocate(size, 0, true);
}

static void *allocate_aligned(size_t alignment, size_t size)
{
    return audit_next_allocate(size, alignment, false);
}

const char *audit_module_of(const void *address)
{
    haft_loaded loaded;
    return haft_loader_find(address, &loaded) ? haft_loaded_part(&loaded, PT_LOAD) : NULL;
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
    const char *const allocator = audit_module_of((const void *)next.malloc);
    next.first_realloc = (__typeof__(realloc) *)dlsym(RTLD_DEFAULT, "realloc");
    next.tells_size = audit_module_of((const void *)next.malloc_usable_size) == allocator;
    next.unsampled =
        (struct audit_unsampled){next.malloc, next.calloc, next.realloc, next.posix_memalign};
    audit_next = next;
    backend = (haft_backend){"the program's",  allocate,     allocate_zeroed,
                             allocate_aligned, next.realloc, audit_next_release};
    haft_backend_set(&backend);
    other_allocator =
        allocator != audit_module_of((const void *)next.__register_atfork) ? allocator : NULL;
    haft_own_resident()->other_malloc = other_allocator != NULL;
}

bool audit_next_is_glibc(void)
{
    return !other_allocator;
}

bool audit_is_other_allocator(const void *address)
{
    return other_allocator && audit_module_of(address) == other_allocator;
}
