/* Accounts of haft_mmap, under one lock. The system calls are made under it too, or another thread
 * could map an address that is still listed. */
#include "trmem/heap.h"

#include "base/backend.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "finding/mark.h"
#include "finding/record/event_log.h"
#include "finding/report.h"
#include "trmem/regions.h"

#include <errno.h>
#include <sys/mman.h>

static const char kind[] = "mapping";

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP);
static _Atomic uint64_t mapped[HAFT_MEM_CLASS_LIMIT];

static uintptr_t page_end(uintptr_t address)
{
    return haft_round_up(address, haft_page_size());
}

static void account(haft_regions *all, const haft_region *each, int64_t sign)
{
    (void)all;
    const uint64_t size = each->end - each->start;
    mapped[each->mem_class] += (uint64_t)sign * size;
    if (each->number && haft_option_value(HAFT_OPTION_LOG))
        (sign > 0 ? haft_log_alloc : haft_log_free)(kind, each->site, size);
}

/* Each is as long as was asked for; its last page belongs to it whole. */
static haft_regions mappings = {.account = account};

static bool is_covered(uintptr_t start, uintptr_t end)
{
    HAFT_EACH_REGION (each, &mappings, start, end) {
        if (each->start > start)
            break;
        if ((start = page_end(each->end)) >= end)
            return true;
    }
    return false;
}

static void unlock(void)
{
    const int saved_errno = errno;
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
    void *const result = haft_regions_make_room(&mappings)
                             ? mmap(address, length, protection, flags, fd, (off_t)offset)
                             : MAP_FAILED;
    if (result != MAP_FAILED) {
        const uintptr_t start = (uintptr_t)result;
        haft_regions_forget(&mappings, start, page_end(start + length));
        haft_regions_insert(&mappings, (haft_region){.start = start,
                                                     .end = start + length,
                                                     .number = number,
                                                     .site = site,
                                                     .mem_class = haft_class_known(mem_class)});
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
        const int result = haft_regions_make_room(&mappings) ? munmap(address, length) : -1;
        if (result == 0)
            haft_regions_forget(&mappings, start, end);
        unlock();
        return result;
    }
    const haft_region *const nearest = haft_regions_from(&mappings, start & -haft_page_size());
    const bool within = nearest && nearest->start <= start;
    const haft_site_id created = within ? nearest->site : HAFT_SITE_UNKNOWN;
    unlock();

    haft_report_misuse(NULL, "bad-unmap", kind,
                       HAFT_CLUES(haft_clue_at("unmapped", haft_site_of(HAFT_THIS_CALL)),
                                  haft_clue_at("created", created)),
                       "%p, %zu bytes: %s", address, length,
                       within ? "not whole pages of the mapping there"
                              : "haft_mmap has nothing there");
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
    HAFT_EACH_REGION (each, &mappings, 0, UINTPTR_MAX)
        if (haft_class_lifetime(each->mem_class) & lifetimes)
            haft_leaks_add(leaks, &(haft_leak){.kind = kind,
                                               .address = (const void *)each->start,
                                               .size = each->end - each->start,
                                               .number = each->number,
                                               .site = each->site,
                                               .mem_class = each->mem_class});
    haft_lock_drop(&lock);
}
