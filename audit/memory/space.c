/* The blocks of each space are in an index, which tells the totals of every change. To look at a
 * block is to ask mincore which of its pages are resident. That costs a system call and a byte for
 * each page, so it has a budget of time. */
#include "audit/memory/space.h"

#include "audit/memory/context.h"
#include "base/io.h"
#include "base/pages.h"
#include "base/section.h"
#include "trmem/traced.h"

#include <errno.h>
#include <time.h>

enum {
    /* Looking may take this long, and then this share of the time. */
    FIRST_BUDGET_NS = 20000000,
    TIME_SHARE = 100,
};

audit_space audit_host_memory = AUDIT_SPACE(haft_block_kind, AUDIT_COUNT_RESIDENT);

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static audit_space *newest; /* of those that have had a block */
static _Atomic int64_t untouched_bytes;
static int64_t removed_touched;

static void count(const audit_space *space, haft_site_id site, haft_amount touched,
                  int64_t untouched)
{
    untouched_bytes += untouched;
    haft_totals_change(space->kind, site, touched, untouched);
}

static void account(haft_regions *blocks, const haft_region *block, int64_t sign)
{
    const int64_t touched = sign * (int64_t)block->touched;
    removed_touched -= touched;
    count((const audit_space *)blocks, block->site, (haft_amount){touched, sign},
          sign * (int64_t)(block->end - block->start) - touched);
}

static void add_size(const void *start, size_t size, void *sum)
{
    (void)start;
    *(uint64_t *)sum += size;
}

/* What went to swap is still in use, so the figure never falls. */
static void look_at(const audit_space *space, haft_region *block)
{
    uint64_t resident = 0;
    if (block->touched < block->end - block->start)
        haft_pages_each_resident((const void *)block->start, block->end - block->start, add_size,
                                 &resident);
    if (resident <= block->touched)
        return;
    const int64_t more = (int64_t)(resident - block->touched);
    block->touched = resident;
    count(space, block->site, (haft_amount){more, 0}, -more);
}

/* Looks at the blocks within a range, unless the budget is used up. @p *repaid_ns is when the time
 * spent so far will have been earned back. */
static void look_within(uintptr_t start, uintptr_t end, uint64_t *repaid_ns)
{
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    const uint64_t credit = (uint64_t)FIRST_BUDGET_NS * TIME_SHARE;
    if (*repaid_ns > now + credit)
        return;
    /* In processor time, or being descheduled here would use up the budget. */
    const uint64_t began = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    for (const audit_space *space = newest; space; space = space->older)
        HAFT_EACH_REGION (block, &space->blocks, start, end)
            look_at(space, block);
    const uint64_t cost = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    *repaid_ns = haft_max(*repaid_ns, now) + cost * TIME_SHARE;
}

static uint64_t all_repaid_ns;

static bool could_make_peak(void)
{
    return atomic_load(&untouched_bytes) > haft_totals_below_peak();
}

static void flush(void)
{
    haft_tally *const tally = haft_tally_self();
    if (tally)
        haft_tally_flush(tally);
}

/* Adds the thread's small blocks to the totals first, so that a new peak includes them. */
static void lock_after_flush(void)
{
    flush();
    haft_lock_take(&lock);
}

/* The heap's total falls from a peak too often to look each time. So a fall leads to a look only if
 * a block has been added since the last one. */
static atomic_bool has_new_block;

void audit_spaces_look(bool falling)
{
    if (!atomic_load(&untouched_bytes))
        return;
    if (falling && (!atomic_load(&has_new_block) || !atomic_exchange(&has_new_block, false) ||
                    !could_make_peak()))
        return;
    haft_lock_take(&lock);
    look_within(0, UINTPTR_MAX, &all_repaid_ns);
    haft_lock_drop(&lock);
}

/* Needs the lock. */
static void look_for_peak(const void *start, size_t size)
{
    /* A budget of its own, so that a huge reservation does not keep other blocks from counting. */
    static uint64_t own_repaid_ns;
    if (start && could_make_peak())
        look_within((uintptr_t)start, (uintptr_t)start + size, &own_repaid_ns);
    if (could_make_peak())
        look_within(0, UINTPTR_MAX, &all_repaid_ns);
}

/* Less than this cannot take a peak with it that is worth a look. */
#define LEAST_NOTICED (AUDIT_MEASURED_SIZE / 16)

void audit_spaces_look_for_peak(size_t bytes)
{
    if (bytes < LEAST_NOTICED || !could_make_peak())
        return;
    lock_after_flush();
    look_for_peak(NULL, 0);
    haft_lock_drop(&lock);
}

void audit_space_insert(audit_space *space, const void *start, size_t size, size_t touched,
                        haft_site_id site)
{
    lock_after_flush();
    if (!space->blocks.account) {
        space->blocks.account = account;
        space->older = newest;
        newest = space;
    }
    if (haft_regions_make_room(&space->blocks))
        haft_regions_insert(
            &space->blocks,
            (haft_region){.start = (uintptr_t)start,
                          .end = (uintptr_t)start + size,
                          .touched = space->counting == AUDIT_COUNT_ALL ? size : touched,
                          .site = site});
    atomic_store(&has_new_block, true);
    haft_lock_drop(&lock);
    flush(); /* the block may have begun the findings file, whose history needs its first step */
}

size_t audit_space_forget(audit_space *space, const void *start, size_t size)
{
    lock_after_flush();
    if (size >= LEAST_NOTICED)
        look_for_peak(start, size);
    removed_touched = 0;
    if (haft_regions_make_room(&space->blocks))
        haft_regions_forget(&space->blocks, (uintptr_t)start, (uintptr_t)start + size);
    const size_t touched = (size_t)removed_touched;
    haft_lock_drop(&lock);
    return touched;
}

void audit_space_add(audit_space *space, const void *start, size_t size, haft_caller caller)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    audit_space_insert(space, start, size, 0, audit_site_of(caller));
    audit_heap_leave();
    errno = saved_errno;
}

void audit_space_remove(audit_space *space, const void *start, size_t size)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    audit_space_forget(space, start, size);
    audit_heap_leave();
    errno = saved_errno;
}

size_t audit_space_bytes_from(const audit_space *space, const void *address)
{
    if (!audit_heap_is_traced() || haft_lock_any_held())
        return 0;
    haft_lock_take(&lock);
    const haft_region *const block = haft_regions_from(&space->blocks, (uintptr_t)address);
    const size_t bytes =
        block && block->start <= (uintptr_t)address ? block->end - (uintptr_t)address : 0;
    haft_lock_drop(&lock);
    return bytes;
}
