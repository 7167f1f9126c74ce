/* mmap and its relatives. */
#include "base/pages.h"

#include "base/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

size_t haft_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map_aligned(size_t size, size_t alignment, int protection)
{
    const size_t page = haft_page_size();
    const size_t slack = alignment > page ? alignment - page : 0;
    if (size > PTRDIFF_MAX - slack - page || haft_fault_strikes())
        return NULL;
    size = haft_round_up(size, page);
    char *const mapped =
        mmap(NULL, size + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;

    const size_t before = slack ? -(uintptr_t)mapped & (alignment - 1) : 0;
    if (before)
        munmap(mapped, before);
    if (slack > before)
        munmap(mapped + before + size, slack - before);
    /* These ranges are touched sparsely, which huge pages would make 512 times dearer. */
    const int saved_errno = errno;
    madvise(mapped + before, size, MADV_NOHUGEPAGE);
    errno = saved_errno;
    return mapped + before;
}

void *haft_pages_map(size_t size, size_t alignment)
{
    return map_aligned(size, alignment, PROT_READ | PROT_WRITE);
}

void *haft_pages_reserve(size_t size, size_t alignment)
{
    return map_aligned(size, alignment, PROT_READ);
}

bool haft_pages_commit(void *start, size_t size)
{
    return !haft_fault_strikes() && mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}

void *haft_pages_grow(void *start, size_t old_size, size_t new_size)
{
    void *grown = NULL;
    if (!start)
        grown = haft_pages_map(new_size, 0);
    else if (!haft_fault_strikes())
        grown = mremap(start, old_size, new_size, MREMAP_MAYMOVE);
    if (!grown || grown == MAP_FAILED)
        return NULL;
    if (new_size >= 2 * HAFT_HUGE_PAGE_SIZE)
        haft_pages_prefer_huge(grown, new_size);
    return grown;
}

static bool read_pagemap(int pagemap, uintptr_t address, uint64_t *entries, size_t size)
{
    const off_t offset = (off_t)(address / haft_page_size() * sizeof *entries);
    return pread(pagemap, entries, size, offset) == (ssize_t)size;
}

void haft_pages_each_used(const void *start, size_t size,
                          void (*visit)(const void *start, size_t size, void *argument),
                          void *argument)
{
    const uint64_t present_or_swapped = UINT64_C(3) << 62; /* of a page's entry in pagemap */
    const size_t page = haft_page_size();
    const uintptr_t end = (uintptr_t)start + size;
    uintptr_t at = (uintptr_t)start;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    uint64_t entries[128];
    /* An emulator's pagemap may not even show the stack that this runs on. */
    const bool trusted = read_pagemap(pagemap, (uintptr_t)&cancel_state, entries, sizeof entries) &&
                         entries[0] & present_or_swapped;
    while (trusted && at < end && read_pagemap(pagemap, at, entries, sizeof entries)) {
        for (size_t i = 0; i < HAFT_COUNT_OF(entries) && at < end; i++) {
            const uintptr_t next = haft_min(haft_round_up(at + 1, page), end);
            if (entries[i] & present_or_swapped)
                visit((const void *)at, next - at, argument);
            at = next;
        }
    }
    if (pagemap >= 0)
        close(pagemap);
    pthread_setcancelstate(cancel_state, NULL);
    if (at < end)
        visit((const void *)at, end - at, argument);
}

void haft_pages_unmap(void *start, size_t size)
{
    if (start)
        munmap(start, size);
}

size_t haft_pages_discard(void *start, size_t size)
{
    const size_t page = haft_page_size();
    const uintptr_t first = haft_round_up((uintptr_t)start, page);
    const uintptr_t end = ((uintptr_t)start + size) & ~(page - 1);
    /* It fails on memory that the host has locked. */
    if (first >= end || madvise((void *)first, end - first, MADV_DONTNEED) != 0)
        return 0;
    return end - first;
}

void haft_pages_prefer_huge(void *start, size_t size)
{
    madvise(start, size, MADV_HUGEPAGE);
}

void *haft_pages_keep(size_t size)
{
    /* Two lines, since processors fetch them in pairs. */
    enum {
        LINE = 128,
        CHUNK = 256 << 10
    };
    typedef struct chunk {
        _Atomic size_t used;
    } chunk;
    static _Atomic(chunk *) current;

    size = haft_round_up(size, LINE);
    if (size > CHUNK / 4)
        return haft_pages_map(size, 0);
    for (;;) {
        chunk *seen = atomic_load(&current);
        const size_t offset = seen ? atomic_fetch_add(&seen->used, size) : CHUNK;
        if (offset + size <= CHUNK)
            return (char *)seen + offset;
        chunk *const fresh = haft_pages_map(CHUNK, 0);
        if (!fresh)
            return NULL;
        atomic_store(&fresh->used, LINE);
        if (!atomic_compare_exchange_strong(&current, &seen, fresh))
            haft_pages_unmap(fresh, CHUNK);
    }
}

uint64_t haft_address_space_limit(void)
{
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY}, data = space;
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    const uint64_t limit = haft_min(space.rlim_cur, data.rlim_cur);
    return limit == RLIM_INFINITY ? UINT64_MAX : limit;
}
