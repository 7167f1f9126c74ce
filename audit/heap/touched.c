/* To look at a region is to ask mincore which of its pages are resident. That costs a system call
 * and a byte for each page, so it has a budget of time. */
#include "audit/heap/touched.h"

#include "base/lock.h"
#include "base/pages.h"
#include "finding/record/event_log_clock.h"
#include "trmem/regions.h"
#include "trmem/traced.h"

#include <sys/mman.h>

enum {
    /* Looking may take this long, and then this share of the time. */
    FIRST_BUDGET_NS = 20000000,
    TIME_SHARE = 100,
};

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static _Atomic int64_t untouched_bytes;
static int64_t removed_touched;

static void count(haft_site_id site, haft_amount touched, int64_t untouched)
{
    untouched_bytes += untouched;
    haft_totals_change(haft_block_kind, site, touched, untouched);
}

static void account(const haft_region *region, int64_t sign)
{
    const int64_t touched = sign * (int64_t)region->touched;
    removed_touched -= touched;
    count(region->site, (haft_amount){touched, sign},
          sign * (int64_t)(region->end - region->start) - touched);
}

static haft_regions regions = {.account = account};

static uint64_t resident_bytes(const haft_region *region)
{
    static unsigned char pages[16 << 10];
    const size_t page = haft_page_size();
    uint64_t resident = 0;
    for (uintptr_t at = region->start & ~(page - 1); at < region->end; at += sizeof pages * page) {
        const size_t length = haft_min(haft_round_up(region->end - at, page) / page, sizeof pages);
        if (mincore((void *)at, length * page, pages) != 0)
            break;
        for (size_t i = 0; i < length; i++)
            resident += pages[i] & 1;
    }
    return haft_min(resident * page, region->end - region->start);
}

/* What went to swap is still in use, so the figure never falls. */
static void look_at(haft_region *region)
{
    if (region->touched == region->end - region->start)
        return;
    const int64_t more = (int64_t)(resident_bytes(region) - region->touched);
    if (more <= 0)
        return;
    region->touched += (uint64_t)more;
    count(region->site, (haft_amount){more, 0}, -more);
}

/* Looks at the regions within a range, unless the budget is used up. @p *repaid_ns is when the time
 * spent so far will have been earned back. */
static void look_within(uintptr_t start, uintptr_t end, uint64_t *repaid_ns)
{
    const uint64_t now = haft_log_nanoseconds(CLOCK_MONOTONIC);
    const uint64_t credit = (uint64_t)FIRST_BUDGET_NS * TIME_SHARE;
    if (*repaid_ns > now + credit)
        return;
    /* In processor time, or being descheduled here would use up the budget. */
    const uint64_t began = haft_log_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (size_t at = haft_regions_first_below(&regions, end);
         at < regions.count && regions.items[at].end > start; at++)
        look_at(&regions.items[at]);
    const uint64_t cost = haft_log_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    *repaid_ns = haft_max(*repaid_ns, now) + cost * TIME_SHARE;
}

static uint64_t all_repaid_ns;

/* Adds the thread's small blocks to the totals first, so that a new peak includes them. */
static void lock_after_flush(void)
{
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_flush(tally);
    haft_lock_take(&lock);
}

/* The heap's total falls from a peak too often to look each time. So a fall leads to a look only if
 * a region has been added since the last one. */
static atomic_bool has_new_region;

void audit_touched_look(bool falling)
{
    if (!atomic_load(&untouched_bytes))
        return;
    if (falling && (!atomic_load(&has_new_region) || !atomic_exchange(&has_new_region, false) ||
                    atomic_load(&untouched_bytes) <= haft_totals_below_peak()))
        return;
    haft_lock_take(&lock);
    look_within(0, UINTPTR_MAX, &all_repaid_ns);
    haft_lock_drop(&lock);
}

void audit_touched_look_for_peak(const void *start, size_t size)
{
    /* A budget of its own, so that a huge reservation does not keep other blocks from counting. */
    static uint64_t own_repaid_ns;
    if (size < AUDIT_MEASURED_SIZE / 16 ||
        atomic_load(&untouched_bytes) <= haft_totals_below_peak())
        return;
    lock_after_flush();
    look_within((uintptr_t)start, (uintptr_t)start + size, &own_repaid_ns);
    if (atomic_load(&untouched_bytes) > haft_totals_below_peak())
        look_within(0, UINTPTR_MAX, &all_repaid_ns);
    haft_lock_drop(&lock);
}

void audit_touched_add(const void *start, size_t size, size_t touched, haft_site_id site)
{
    const haft_region added = {(uintptr_t)start, (uintptr_t)start + size, 0, touched, site, 0};
    lock_after_flush();
    if (haft_regions_make_room(&regions)) {
        haft_regions_forget(&regions, added.start, added.end);
        haft_regions_insert(&regions, added);
        atomic_store(&has_new_region, true);
    }
    haft_lock_drop(&lock);
}

size_t audit_touched_remove(const void *start, size_t size)
{
    lock_after_flush();
    removed_touched = 0;
    if (haft_regions_make_room(&regions))
        haft_regions_forget(&regions, (uintptr_t)start, (uintptr_t)start + size);
    const size_t touched = (size_t)removed_touched;
    haft_lock_drop(&lock);
    return touched;
}

size_t audit_touched_bytes_from(uintptr_t address)
{
    const size_t at = haft_regions_first_below(&regions, address + 1);
    return at < regions.count && regions.items[at].end > address ? regions.items[at].end - address
                                                                 : 0;
}

void audit_touched_freeze(void)
{
    haft_lock_take(&lock);
}

void audit_touched_thaw(void)
{
    haft_lock_drop(&lock);
}
