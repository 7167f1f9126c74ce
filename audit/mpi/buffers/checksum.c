/* The checksum of a send buffer, which shows whether it changes while MPI may be reading it.
 *
 * A buffer may lie on a GPU, where a read would crash. The kernel knows what can be read, but
 * asking it costs more than a small message does. So pages that were readable are remembered, until
 * a mapping is made or changed there. */
#include "audit/heap/heap.h"
#include "audit/mpi/buffers/region.h"
#include "finding/site/unwind.h"
#include "valgrind/annotate.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* No system has smaller pages. */
#define READABLE_PAGE_BITS 12

/* Enough for 256 MiB. A prime, so that the rows of a grid do not fall on the same few places. */
#define PLACES 65521

/* Page numbers; page 0 is never readable. */
static _Atomic uintptr_t readable_pages[PLACES];
static atomic_bool any_remembered;
_Atomic uint64_t fixed_mapping_count;

/* Both calls fail on a device's memory, and neither raises a signal. The first needs Linux 5.14,
 * and a container may refuse the second. */
static bool kernel_can_read(uintptr_t start, uintptr_t end)
{
    const uintptr_t page_size = getauxval(AT_PAGESZ);
    start &= ~(page_size - 1);
    if (madvise((void *)start, end - start, MADV_POPULATE_READ) == 0)
        return true;
    char byte;
    for (; start < end; start += page_size)
        if (process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1,
                             &(struct iovec){(void *)start, 1}, 1, 0) != 1 &&
            (errno == EFAULT || !haft_is_readable(start)))
            return false;
    return true;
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

/* Reads none of the bytes itself. @p length is not 0. Keeps errno. */
static bool memory_is_readable(uintptr_t start, size_t length)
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

void audit_heap_note_mapping(const void *start, size_t length, int protection, int flags)
{
    if (flags & MAP_FIXED)
        fixed_mapping_count++;
    if (!haft_peek(&any_remembered) || (protection & PROT_READ && flags & MAP_ANONYMOUS))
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

/* Only for longer runs of bytes does XXH3 use vector instructions. */
#define SHORT_RUN 240

HAFT_INLINE uint64_t hash(const void *start, size_t length)
{
#ifdef __x86_64__
    if (length > SHORT_RUN && __builtin_cpu_supports("avx2"))
        return checksum_avx2(start, length);
#endif
    return XXH3_64bits(start, length);
}

/* Adds the hash of each run to @p sum, which stays odd. Returns 0 if one cannot be read. */
static uint64_t add_parts(uint64_t sum, region whole)
{
    uintptr_t readable_page = UINTPTR_MAX;
    for (int64_t i = 0; sum && i < whole.shape->count; i++) {
        const region part = region_part_at(whole, i);
        const uintptr_t start = (uintptr_t)part.start, length = (uintptr_t)part.length;
        if (part.shape) {
            sum = add_parts(sum, part);
            continue;
        }
        const uintptr_t last_page = (start + length - 1) >> READABLE_PAGE_BITS;
        if ((start >> READABLE_PAGE_BITS != readable_page || last_page != readable_page) &&
            !memory_is_readable(start, length))
            return 0;
        readable_page = last_page;
        /* A single number, as in the column of a grid, needs no hash of its own. */
        uint64_t value = 0;
        if (length == sizeof(double))
            memcpy(&value, (const void *)start, sizeof(double));
        else if (length == sizeof(float))
            memcpy(&value, (const void *)start, sizeof(float));
        else
            value = hash((const void *)start, length);
        sum = haft_hash_word(sum, value) | 1;
    }
    return sum;
}

uint64_t region_checksum(const region *bytes)
{
    uint64_t sum = 0;
    if (bytes->shape)
        sum = add_parts(1, *bytes);
    else if (memory_is_readable((uintptr_t)bytes->start, (size_t)bytes->length))
        sum = hash((const void *)bytes->start, (size_t)bytes->length) | 1;
    /* Padding may be sent unwritten, and Memcheck would blame the comparison. */
    haft_tool_allow(&sum, sizeof sum);
    return sum;
}
