/* Accounts of haft_mmap, as a sorted array under one lock: the system calls dwarf both. The calls
 * are made under that lock, or another thread could map an address that is still listed. */
#include "trmem/mapping.h"

#include "base/backend.h"
#include "base/fault.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "finding/mark.h"
#include "finding/misuse.h"
#include "finding/record/event_log.h"
#include "finding/report.h"
#include "finding/site/name.h"
#include "trmem/heap.h"

#include <errno.h>
#include <sys/mman.h>

static const char kind[] = "mapping";

typedef struct mapping {
    uintptr_t start, end; /* as asked for; the last page belongs to it whole */
    uint64_t number;
    haft_site_id site;
    haft_mem_class mem_class;
} mapping;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);
static mapping *mappings; /* highest first, the order in which Linux hands addresses out */
static size_t count, capacity;
static _Atomic uint64_t mapped[HAFT_MEM_CLASS_LIMIT];

static uintptr_t page_end(uintptr_t address)
{
    return haft_round_up(address, haft_page_size());
}

/* The first mapping that starts below @p address. */
static size_t first_below(uintptr_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (mappings[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void log_mapping(void (*log)(const char *, haft_site_id, uint64_t), const mapping *each)
{
    const char *const name =
        each->number && haft_option_value(HAFT_OPTION_LOG) ? haft_name_keep(kind) : NULL;
    if (name)
        log(name, each->site, each->end - each->start);
}

static void insert(mapping added)
{
    const size_t at = first_below(added.start);
    memmove(&mappings[at + 1], &mappings[at], (count++ - at) * sizeof *mappings);
    mappings[at] = added;
    mapped[added.mem_class] += added.end - added.start;
    log_mapping(haft_log_alloc, &added);
}

/* Takes a range of pages out of the accounts, which may split one mapping in two. */
static void forget(uintptr_t start, uintptr_t end)
{
    for (size_t at; (at = first_below(end)) < count && mappings[at].end > start;) {
        const mapping old = mappings[at];
        memmove(&mappings[at], &mappings[at + 1], (--count - at) * sizeof *mappings);
        mapped[old.mem_class] -= old.end - old.start;
        log_mapping(haft_log_free, &old);
        if (old.end > end)
            insert((mapping){end, old.end, old.number, old.site, old.mem_class});
        if (old.start < start)
            insert((mapping){old.start, start, old.number, old.site, old.mem_class});
    }
}

static bool is_covered(uintptr_t start, uintptr_t end)
{
    for (size_t at = first_below(end); at < count && page_end(mappings[at].end) >= end; at++) {
        end = mappings[at].start;
        if (end <= start)
            return true;
    }
    return false;
}

/* Room for a new mapping, and for the second half of one that it splits. */
static bool make_room(void)
{
    return haft_raw_grow(&mappings, count + 1, &capacity, sizeof *mappings);
}

static void unlock(void)
{
    const int saved_errno = errno;
    if (count == 0) {
        haft_raw_free(mappings);
        mappings = NULL;
        capacity = 0;
    }
    haft_lock_drop(&lock);
    errno = saved_errno;
}

void *haft_mmap_at(void *address, size_t length, int protection, int flags, int fd, int64_t offset,
                   haft_mem_class mem_class, const char *file, int line, const char *function)
{
    const bool traced = haft_tracing();
    const haft_site_id site = traced ? haft_site_of(HAFT_THIS_CALL) : HAFT_SITE_UNKNOWN;
    const uint64_t number = traced ? haft_allocation_number(haft_thread_self()) : 0;
    if (traced)
        haft_break_if_wanted(number);
    if (haft_fault_strikes())
        return MAP_FAILED;

    haft_lock_take(&lock);
    void *const result =
        make_room() ? mmap(address, length, protection, flags, fd, (off_t)offset) : MAP_FAILED;
    if (result != MAP_FAILED) {
        const uintptr_t start = (uintptr_t)result;
        forget(start, page_end(start + length));
        insert((mapping){start, start + length, number, site, haft_class_known(mem_class)});
    }
    unlock();
    return result;
}

int haft_munmap_at(void *address, size_t length, const char *file, int line, const char *function)
{
    const uintptr_t start = (uintptr_t)address, end = page_end(start + length);
    haft_start();
    haft_lock_take(&lock);
    if (start == page_end(start) && length <= PTRDIFF_MAX && end > start &&
        is_covered(start, end)) {
        const int result = haft_raw_grow(&mappings, count, &capacity, sizeof *mappings)
                               ? munmap(address, length)
                               : -1;
        if (result == 0)
            forget(start, end);
        unlock();
        return result;
    }
    const size_t nearest = first_below(start + 1);
    const bool within = nearest < count && page_end(mappings[nearest].end) > start;
    const haft_site_id created = within ? mappings[nearest].site : HAFT_SITE_UNKNOWN;
    unlock();

    haft_report_misuse(
        &(haft_misuse){
            "bad-unmap", kind, {{"unmapped", haft_site_of(HAFT_THIS_CALL)}, {"created", created}}},
        "%p, %zu bytes: %s", address, length,
        within ? "not whole pages of the mapping there" : "haft_mmap has nothing there");
    errno = EINVAL;
    return -1;
}

uint64_t haft_mapped_bytes(haft_mem_class mem_class)
{
    return atomic_load(&mapped[mem_class]);
}

void haft_mappings_census(haft_leaks *leaks, uint32_t lifetimes)
{
    haft_lock_take(&lock);
    for (const mapping *each = mappings; each && each < mappings + count; each++)
        if (haft_class_lifetime(each->mem_class) & lifetimes)
            haft_leaks_add(leaks, &(haft_leak){.kind = kind,
                                               .address = (const void *)each->start,
                                               .size = each->end - each->start,
                                               .number = each->number,
                                               .site = each->site,
                                               .mem_class = each->mem_class});
    haft_lock_drop(&lock);
}
