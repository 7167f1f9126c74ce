/* The kernel knows what can be read, but asking it costs more than a small message does. So pages
 * that were readable are remembered, until a mapping is made or changed there that may not be. */
#include "audit/mpi/buffers/readable.h"

#include "audit/heap/heap.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* Enough for 256 MiB. A prime, so that the rows of a grid do not fall on the same few places. */
#define PLACES 65521

/* Page numbers; page 0 is never readable. */
static _Atomic uintptr_t readable_pages[PLACES];
static atomic_bool any_remembered;

/* Both calls fail on a device's memory, and neither raises a signal. The first needs Linux 5.14. */
static bool kernel_can_read(uintptr_t start, uintptr_t end)
{
    const uintptr_t page_size = getauxval(AT_PAGESZ);
    start &= ~(page_size - 1);
    if (madvise((void *)start, end - start, MADV_POPULATE_READ) == 0)
        return true;
    char byte;
    while (start < end && process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                                           &(struct iovec){(void *)start, 1}, 1, 0) == 1)
        start += page_size;
    return start >= end;
}

HAFT_RARE static bool learn(uintptr_t first, uintptr_t last)
{
    const int saved_errno = errno;
    const bool readable =
        kernel_can_read(first << READABLE_PAGE_BITS, (last + 1) << READABLE_PAGE_BITS);
    errno = saved_errno;
    haft_poke(&any_remembered, true);
    for (uintptr_t page = first; readable && page <= last; page++)
        haft_poke(&readable_pages[page % PLACES], page);
    return readable;
}

bool memory_is_readable(uintptr_t start, size_t length)
{
    const uintptr_t first = start >> READABLE_PAGE_BITS;
    const uintptr_t last = (start + length - 1) >> READABLE_PAGE_BITS;
    if (first == 0 || last < first)
        return false;
    for (uintptr_t page = first; page <= last; page++)
        if (haft_peek(&readable_pages[page % PLACES]) != page)
            return learn(page, last);
    return true;
}

static void forget(const void *start, size_t length)
{
    if (!haft_peek(&any_remembered))
        return;
    /* The kernel rounds the length up to its own pages. */
    const uintptr_t first = (uintptr_t)start >> READABLE_PAGE_BITS;
    const size_t pages = haft_round_up(length, getauxval(AT_PAGESZ)) >> READABLE_PAGE_BITS;
    for (size_t i = 0; i < haft_min(pages, PLACES); i++) {
        _Atomic uintptr_t *place = &readable_pages[(first + i) % PLACES];
        if (haft_peek(place) - first < pages)
            haft_poke(place, 0);
    }
}

void audit_heap_note_mapping(const void *start, size_t length, int protection, int flags)
{
    if (!(protection & PROT_READ && flags & MAP_ANONYMOUS))
        forget(start, length);
}
