/* mmap and its relatives. */
#include "base/pages.h"

#include "base/fault.h"

#include <errno.h>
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

void haft_pages_unmap(void *start, size_t size)
{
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
