/* The linker sends this copy of haft's calls of mmap, munmap and mremap here. They go straight to
 * the kernel, past other libraries' hooks. They are made under any lock, so the list takes none. */
#include "audit/memory/roots.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any that do not fit are searched like the program's, which can only hide a leak. */
static struct {
    _Atomic(char *) start; /* NULL in a free place */
    _Atomic size_t size;
} own[1 << 15];
static _Atomic size_t used;       /* no place from here on has ever been taken */
static _Atomic size_t first_free; /* a hint */

static void *list(void *start, size_t size)
{
    for (size_t at = first_free; start != MAP_FAILED && at < HAFT_COUNT_OF(own); at++) {
        if (own[at].start ||
            !atomic_compare_exchange_strong(&own[at].start, &(char *){NULL}, start))
            continue;
        own[at].size = size;
        first_free = at + 1;
        for (size_t seen = used; seen <= at && !atomic_compare_exchange_weak(&used, &seen, at + 1);)
            continue;
        break;
    }
    return start;
}

static void forget(char *start, size_t length)
{
    length = haft_round_up(length, haft_page_size());
    for (size_t at = used; at-- > 0;) {
        const size_t size = own[at].size, offset = (uintptr_t)start - (uintptr_t)own[at].start;
        if (offset >= size)
            continue;
        own[at].size = offset;
        if (!offset) {
            own[at].start = NULL;
            first_free = haft_min(first_free, at);
        }
        if (offset + length < size)
            list(start + length, size - offset - length);
        return;
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(mmap) __wrap_mmap64;
__typeof__(munmap) __wrap_munmap;
__typeof__(mremap) __wrap_mremap;

void *__wrap_mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    void *const result = (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
    return flags & MAP_FIXED ? result : list(result, length);
}

int __wrap_munmap(void *address, size_t length)
{
    forget(address, length);
    return (int)syscall(SYS_munmap, address, length);
}

void *__wrap_mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
    forget(address, length);
    void *const result = (void *)syscall(SYS_mremap, address, length, new_length, flags);
    list(result == MAP_FAILED ? address : result, result == MAP_FAILED ? length : new_length);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

void audit_own_mappings_each(haft_pages_visitor *visit, void *argument)
{
    for (size_t at = used; at-- > 0;)
        if (own[at].size)
            visit(own[at].start, own[at].size, argument);
}
