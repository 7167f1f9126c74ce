/* mmap and its relatives. */
#include "base/pages.h"

#include "base/backend.h"
#include "base/io.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    PAGES_AT_ONCE = 1024
};

#define RESERVATION_SIZE (UINT64_C(64) << 30)

size_t haft_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Hints go round in this range. Where one is still in use, the kernel chooses another place. */
static uintptr_t far_start, far_size;

void haft_pages_move_away(void)
{
    /* The kernel fills the space next to the libraries; with 47 bits, this is 2 TiB below them. */
    const uintptr_t libraries = (uintptr_t)&far_start;
    far_size = libraries / 256;
    far_start = libraries - 4 * far_size;
}

void *haft_pages_hint(size_t size)
{
    static _Atomic uintptr_t used;
    if (size >= far_size)
        return NULL;
    const size_t page = haft_page_size();
    const uintptr_t offset = atomic_fetch_add(&used, haft_round_up(size, page)) % far_size;
    return (void *)haft_round_up(far_start + offset, page);
}

static void *map_aligned(size_t size, size_t alignment, int protection)
{
    const size_t page = haft_page_size();
    const size_t slack = alignment > page ? alignment - page : 0;
    if (size > PTRDIFF_MAX - slack - page || haft_fault_strikes())
        return NULL;
    size = haft_round_up(size, page);
    char *const mapped = mmap(slack ? NULL : haft_pages_hint(size), size + slack, protection,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;

    const size_t before = slack ? -(uintptr_t)mapped & (alignment - 1) : 0;
    if (before)
        munmap(mapped, before);
    if (slack > before)
        munmap(mapped + before + size, slack - before);
    /* These ranges are touched sparsely, which huge pages would make 512 times dearer. The advice
     * also tells them from the program's, for finding/record/survey.c. */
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

/* Which of the pages in use are wanted. */
typedef enum page_choice {
    ANY_PAGE,
    PRIVATE_PAGE,  /* not a file's */
    UNSHARED_PAGE, /* not the page of zeros, nor one that fork has shared */
} page_choice;

static bool is_chosen(uint64_t entry, page_choice choice)
{
    const bool is_present = entry >> 63, is_swapped = entry >> 62 & 1, is_files = entry >> 61 & 1;
    const bool is_mapped_once = entry >> 56 & 1;
    if (choice == UNSHARED_PAGE)
        return is_swapped || (is_present && is_mapped_once);
    return (is_present || is_swapped) && !(choice == PRIVATE_PAGE && is_files);
}

/* Sets bit 0 of a byte in @p wanted for each of @p count pages that is in use. Without a @p
 * pagemap, which is then -1, those are the resident ones. */
static bool find_used(uintptr_t first, size_t count, unsigned char *wanted, int pagemap,
                      page_choice choice)
{
    if (pagemap < 0)
        return mincore((void *)first, count * haft_page_size(), wanted) == 0;
    uint64_t entries[128];
    const uint64_t number = first / haft_page_size();
    for (size_t at = 0; at < count; at++) {
        const size_t place = at % HAFT_COUNT_OF(entries);
        const size_t size = haft_min(count - at, HAFT_COUNT_OF(entries)) * sizeof *entries;
        if (!place && haft_read(pagemap, entries, size, (off_t)((number + at) * sizeof *entries)) !=
                          (ssize_t)size)
            return false;
        wanted[at] = is_chosen(entries[place], choice);
    }
    return true;
}

/* Visits the runs of such pages within a range. Returns where the system first gave no answer, or
 * else the range's end. */
static uintptr_t each_run(uintptr_t start, uintptr_t end, int pagemap, page_choice choice,
                          haft_pages_visitor *visit, void *argument)
{
    const size_t page = haft_page_size();
    unsigned char wanted[PAGES_AT_ONCE];
    wanted[0] = 0;
    while (start < end) {
        const uintptr_t first = start & -page;
        const size_t count = haft_min((end - first - 1) / page + 1, PAGES_AT_ONCE);
        if (!find_used(first, count, wanted, pagemap, choice))
            break;
        /* Most of a huge reservation is unused, and is passed over at once. */
        if (!wanted[0] && memcmp(wanted, wanted + 1, count - 1) == 0) {
            start = haft_min(first + count * page, end);
            continue;
        }
        for (size_t at = 0, next = 0; at < count; at = next) {
            while (next < count && (wanted[next] & 1) == (wanted[at] & 1))
                next++;
            const uintptr_t run_end = haft_min(first + next * page, end);
            if (wanted[at] & 1)
                visit((const void *)start, run_end - start, argument);
            start = run_end;
        }
    }
    return start;
}

void haft_pages_each_resident(const void *start, size_t size, haft_pages_visitor *visit,
                              void *argument)
{
    each_run((uintptr_t)start, (uintptr_t)start + size, -1, ANY_PAGE, visit, argument);
}

/* As each_run, with this process's pagemap. */
static uintptr_t each_own_run(uintptr_t start, uintptr_t end, page_choice choice,
                              haft_pages_visitor *visit, void *argument)
{
    /* Not /proc/self, which is empty once the main thread has ended. */
    const int pagemap = haft_open("/proc/thread-self/pagemap", O_RDONLY);
    /* An emulator's pagemap may not even show the stack that this runs on. */
    unsigned char trusted = false;
    if (pagemap >= 0 && find_used((uintptr_t)&trusted, 1, &trusted, pagemap, choice) && trusted)
        start = each_run(start, end, pagemap, choice, visit, argument);
    haft_close(pagemap);
    return start;
}

void haft_pages_each_written(const void *start, size_t size, haft_pages_visitor *visit,
                             void *argument)
{
    const uintptr_t end = (uintptr_t)start + size;
    const uintptr_t at = each_own_run((uintptr_t)start, end, UNSHARED_PAGE, visit, argument);
    haft_pages_each_resident((const void *)at, end - at, visit, argument);
}

void haft_pages_each_used(const void *start, size_t size, bool only_private,
                          haft_pages_visitor *visit, void *argument)
{
    const uintptr_t end = (uintptr_t)start + size;
    uintptr_t at = (uintptr_t)start;
    /* mincore is many times faster, and tells the same while nothing is swapped out. */
    struct sysinfo host;
    if (size > RESERVATION_SIZE && sysinfo(&host) == 0 && host.freeswap == host.totalswap)
        at = each_run(at, end, -1, ANY_PAGE, visit, argument);
    at = each_own_run(at, end, only_private ? PRIVATE_PAGE : ANY_PAGE, visit, argument);
    if (at < end && only_private)
        haft_pages_each_resident((const void *)at, end - at, visit, argument);
    else if (at < end)
        visit((const void *)at, end - at, argument);
}

bool haft_pages_each_of_process(int process, uintptr_t start, size_t size,
                                haft_pages_visitor *visit, void *argument)
{
    const int pagemap = haft_open_at(process, "pagemap", O_RDONLY);
    const uintptr_t end = start + size;
    const bool told =
        pagemap >= 0 && each_run(start, end, pagemap, ANY_PAGE, visit, argument) == end;
    haft_close(pagemap);
    return told;
}

void haft_pages_sum(const void *start, size_t size, void *sum)
{
    (void)start;
    *(uint64_t *)sum += size;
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
