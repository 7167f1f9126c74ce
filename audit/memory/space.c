/* The blocks of each space are in an index, which tells the totals of every change. To look at a
 * block is to ask mincore which of its pages are resident. That costs a system call and a byte for
 * each page, so it has a budget of time. */
#include "audit/memory/space.h"

#include "audit/memory/context.h"
#include "audit/memory/resident.h"
#include "base/budget.h"
#include "base/pages.h"
#include "base/section.h"
#include "finding/record/vitals.h"
#include "trmem/traced.h"

#include <errno.h>

audit_space audit_host_memory = AUDIT_SPACE(haft_block_kind, AUDIT_COUNT_RESIDENT);

audit_space audit_shared_memory = AUDIT_SPACE(haft_block_kind, AUDIT_COUNT_RESIDENT);

static audit_space pools = AUDIT_SPACE(haft_block_kind, AUDIT_COUNT_RESIDENT);

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static audit_space *newest; /* of those that have had a block */
static _Atomic int64_t untouched_bytes;
static int64_t removed_touched;
/* To the blocks of pools, by account. */
static int64_t lent_bytes[HAFT_ACCOUNT_LIMIT], most_lent_bytes[HAFT_ACCOUNT_LIMIT];

static haft_total_key key_of(const haft_region *block)
{
    return (haft_total_key){block->kind, block->site, block->account,
                            block->flags & AUDIT_BLOCK_TOTAL_FLAGS};
}

static void count(const haft_region *block, haft_amount touched, int64_t untouched)
{
    if (untouched)
        untouched_bytes += untouched;
    if (!(block->flags & AUDIT_BLOCK_UNCOUNTED))
        haft_totals_change_in(key_of(block), touched, untouched);
}

/* The bytes that count for the block itself, and not for a pool's blocks in it. */
static int64_t own_bytes(const haft_region *block)
{
    return (int64_t)(block->touched - haft_min(block->touched, block->lent));
}

static int64_t untouched_of(const haft_region *block)
{
    const uint64_t size = block->end - block->start;
    return block->flags & AUDIT_BLOCK_RESIDENT && !(block->flags & AUDIT_BLOCK_BORROWED)
               ? (int64_t)(size - haft_min(size, haft_max(block->touched, block->lent)))
               : 0;
}

static void change(haft_region *block, uint64_t touched, uint64_t lent)
{
    const haft_region before = *block;
    block->touched = touched;
    block->lent = lent;
    count(block, (haft_amount){own_bytes(block) - own_bytes(&before), 0},
          untouched_of(block) - untouched_of(&before));
    if (untouched_of(&before) || untouched_of(block))
        audit_resident_watch(block, key_of(block), (uint64_t)untouched_of(block));
}

static haft_region *block_at(const audit_space *space, uintptr_t address)
{
    haft_region *const block = haft_regions_from(&space->blocks, address);
    return block && block->start <= address ? block : NULL;
}

/* The block, of any space but the pools', that holds @p address; or NULL. */
static haft_region *block_around(uintptr_t address)
{
    haft_region *found = NULL;
    for (const audit_space *space = newest; space && !found; space = space->older)
        found = space == &pools || space->has_handles ? NULL : block_at(space, address);
    return found;
}

/* Takes @p bytes off the block around a pool's, or gives them back. Whichever total falls does so
 * first, or there would be a false peak. */
static void borrow(const haft_region *block, int64_t bytes)
{
    if (block->flags & AUDIT_BLOCK_BORROWED)
        lent_bytes[block->account] += bytes;
    if (block->flags & AUDIT_BLOCK_BORROWED && block->number) {
        haft_totals_change(block->kind, (haft_site_id)block->number, (haft_amount){-bytes, 0}, 0);
        return;
    }
    haft_region *const lender =
        block->flags & AUDIT_BLOCK_BORROWED ? block_around(block->start) : NULL;
    const int64_t lent = lender ? (int64_t)lender->lent + bytes : 0;
    if (lender)
        change(lender, lender->touched, lent > 0 ? (uint64_t)lent : 0);
}

static void account(haft_regions *blocks, const haft_region *block, int64_t sign)
{
    if (block->flags & HAFT_TOTAL_SHARED)
        haft_own_resident()->counted_shared += sign * (int64_t)(block->end - block->start);
    const uint64_t stands_for =
        blocks == &pools.blocks ? haft_max(block->touched / (block->end - block->start), 1) : 1;
    removed_touched -= sign * (int64_t)block->touched;
    if (sign > 0)
        borrow(block, (int64_t)block->touched);
    count(block, (haft_amount){sign * own_bytes(block), sign * (int64_t)stands_for},
          sign * untouched_of(block));
    if (untouched_of(block))
        audit_resident_watch(block, key_of(block), sign > 0 ? (uint64_t)untouched_of(block) : 0);
    if (sign < 0)
        borrow(block, -(int64_t)block->touched);
}

/* A pool whose memory is all in use from the start peaks while it is empty. The moment at which it
 * is fullest tells the user more. */
static void renew_peak(uint16_t number)
{
    if (lent_bytes[number] > most_lent_bytes[number]) {
        haft_totals_renew_peak(number);
        most_lent_bytes[number] = lent_bytes[number];
    }
}

/* Whether the heap could be that much larger, and all resident. If not, something is counted that
 * takes no memory, and counting with more care is worth its cost. */
static bool is_plausible(uint64_t more)
{
    const haft_resident *const own = haft_own_resident();
    return audit_resident_has_held(haft_peek(&own->heap_bound) - haft_peek(&own->counted_shared) -
                                   haft_peek(&untouched_bytes) + (int64_t)more);
}

/* What went to swap is still in use, so the figure falls only by a purge. */
static void look_at(haft_region *block)
{
    const void *const start = (const void *)block->start;
    const uint64_t size = block->end - block->start;
    uint64_t resident = 0;
    if (block->flags & AUDIT_BLOCK_RESIDENT && block->touched < size)
        haft_pages_each_resident(start, size, haft_pages_sum, &resident);
    if (resident > block->touched + AUDIT_MEASURED_SIZE &&
        !(block->flags & (HAFT_TOTAL_SHARED | AUDIT_BLOCK_BORROWED)) &&
        !is_plausible(resident - block->touched)) {
        resident = 0;
        haft_pages_each_written(start, size, haft_pages_sum, &resident);
    }
    if (resident <= block->touched)
        return;
    borrow(block, (int64_t)(resident - block->touched));
    change(block, resident, block->lent);
}

/* Looks at the blocks within a range, unless the budget is used up. */
static void look_within(uintptr_t start, uintptr_t end, haft_budget *budget)
{
    if (!haft_budget_begin(budget, false))
        return;
    for (const audit_space *space = newest; space; space = space->older)
        if (space->counting == AUDIT_COUNT_RESIDENT)
            HAFT_EACH_REGION (block, &space->blocks, start, end)
                look_at(block);
    renew_peak(0);
    haft_budget_end(budget);
}

static haft_budget common_budget;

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
    if (falling)
        audit_resident_before_fall(0);
    if (!atomic_load(&untouched_bytes))
        return;
    if (falling && (!atomic_load(&has_new_block) || !atomic_exchange(&has_new_block, false) ||
                    !could_make_peak()))
        return;
    haft_lock_take(&lock);
    look_within(0, UINTPTR_MAX, &common_budget);
    haft_lock_drop(&lock);
}

/* Needs the lock. */
static void look_for_peak(const void *start, size_t size)
{
    /* A budget of its own, so that a huge reservation does not keep other blocks from counting. */
    static haft_budget own_budget;
    if (start && could_make_peak())
        look_within((uintptr_t)start, (uintptr_t)start + size, &own_budget);
    if (could_make_peak())
        look_within(0, UINTPTR_MAX, &common_budget);
}

/* Less than this cannot take a peak with it that is worth a look. */
#define LEAST_NOTICED (AUDIT_MEASURED_SIZE / 16)

static atomic_bool measures_lesser_blocks;

bool audit_space_should_measure(size_t size)
{
    if (size < LEAST_NOTICED || size >= AUDIT_MEASURED_SIZE)
        return size >= AUDIT_MEASURED_SIZE;
    if (is_plausible(size))
        return false;
    measures_lesser_blocks = true;
    return true;
}

bool audit_space_measures(const void *inner, size_t size)
{
    return size >= AUDIT_MEASURED_SIZE ||
           (size >= LEAST_NOTICED && measures_lesser_blocks &&
            audit_space_find(&audit_host_memory, (uintptr_t)inner, &(haft_region){0}));
}

void audit_spaces_look_for_peak(size_t bytes)
{
    if (bytes >= LEAST_NOTICED)
        audit_resident_before_fall(bytes);
    if (bytes < LEAST_NOTICED || !could_make_peak())
        return;
    lock_after_flush();
    look_for_peak(NULL, 0);
    haft_lock_drop(&lock);
}

/* These two need the lock. A pool's blocks go before the block that they lie in. */
static void forget(audit_space *space, uintptr_t start, uintptr_t end)
{
    if (pools.blocks.root && space != &pools && !space->has_handles) {
        HAFT_EACH_REGION (block, &space->blocks, start, end)
            forget(&pools, haft_max(start, block->start), haft_min(end, block->end));
    }
    removed_touched = 0;
    if (haft_regions_make_room(&space->blocks))
        haft_regions_forget(&space->blocks, start, end);
}

static void insert(audit_space *space, haft_region block)
{
    if (!space->blocks.account) {
        space->blocks.account = account;
        space->older = newest;
        newest = space;
    }
    if (pools.blocks.root && space != &pools)
        forget(space, block.start, block.end);
    if (haft_regions_make_room(&space->blocks))
        haft_regions_insert(&space->blocks, block);
    if (block.flags & AUDIT_BLOCK_RESIDENT)
        atomic_store(&has_new_block, true);
}

void audit_space_insert(audit_space *space, const void *start, size_t size, size_t touched,
                        haft_site_id site)
{
    const bool in_full = space->counting == AUDIT_COUNT_ALL;
    lock_after_flush();
    insert(space, (haft_region){.start = (uintptr_t)start,
                                .end = (uintptr_t)start + size,
                                .touched = in_full ? size : touched,
                                .kind = space->kind,
                                .site = site,
                                .flags = (in_full ? 0 : AUDIT_BLOCK_RESIDENT) |
                                         (space == &audit_shared_memory ? HAFT_TOTAL_SHARED : 0)});
    haft_lock_drop(&lock);
    flush(); /* the block may have begun the findings file, whose history needs its first step */
}

static void lock_before_fall(const void *start, size_t size)
{
    flush();
    if (size >= LEAST_NOTICED)
        audit_resident_before_fall(size);
    haft_lock_take(&lock);
    if (size >= LEAST_NOTICED)
        look_for_peak(start, size);
}

static void purge(audit_space *space, uintptr_t start, uintptr_t end)
{
    HAFT_EACH_REGION (block, &space->blocks, start, end) {
        const uintptr_t first = haft_max(start, block->start), last = haft_min(end, block->end);
        uint64_t gone = 0;
        if (block->flags & AUDIT_BLOCK_RESIDENT && block->touched)
            haft_pages_each_resident((const void *)first, last - first, haft_pages_sum, &gone);
        gone = haft_min(gone, block->touched);
        if (!gone)
            continue;
        change(block, block->touched - gone, block->lent);
        borrow(block, -(int64_t)gone);
        atomic_store(&has_new_block, true); /* it can be filled again, as a new one can */
    }
}

void audit_space_purge(audit_space *space, const void *start, size_t size)
{
    const int saved_errno = errno;
    if (!audit_heap_enter())
        return;
    lock_before_fall(start, size);
    purge(space, (uintptr_t)start, (uintptr_t)start + size);
    if (space == &audit_host_memory)
        purge(&pools, (uintptr_t)start, (uintptr_t)start + size);
    haft_lock_drop(&lock);
    audit_heap_leave();
    errno = saved_errno;
}

size_t audit_space_forget(audit_space *space, const void *start, size_t size)
{
    lock_before_fall(start, size);
    forget(space, (uintptr_t)start, (uintptr_t)start + size);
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
    haft_region block;
    return audit_space_find(space, (uintptr_t)address, &block) ? block.end - (uintptr_t)address : 0;
}

bool audit_space_enter(void)
{
    if (audit_heap_is_traced())
        return audit_heap_enter();
    if (audit_heap_self.busy || haft_lock_any_held())
        return false;
    return audit_heap_self.busy = true;
}

void audit_space_put(audit_space *space, haft_region block)
{
    haft_totals_step_if_due();
    haft_lock_take(&lock);
    insert(space, block);
    most_lent_bytes[block.account] = lent_bytes[block.account]; /* this may be a new peak */
    haft_lock_drop(&lock);
}

bool audit_space_find(const audit_space *space, uintptr_t address, haft_region *block)
{
    haft_lock_take(&lock);
    const haft_region *const found = block_at(space, address);
    if (found)
        *block = *found;
    haft_lock_drop(&lock);
    return found;
}

bool audit_space_take(audit_space *space, uintptr_t address, haft_region *block)
{
    haft_totals_step_if_due();
    haft_lock_take(&lock);
    const haft_region *const found = block_at(space, address);
    const bool taken = found && found->start == address;
    if (taken) {
        *block = *found;
        block->lent = 0;
        forget(space, block->start, block->end);
    }
    haft_lock_drop(&lock);
    return taken;
}

void audit_space_sweep(audit_space *space, bool (*goes)(const haft_region *block, void *argument),
                       void *argument)
{
    haft_lock_take(&lock);
    const haft_region *block;
    for (uintptr_t next = 0; (block = haft_regions_from(&space->blocks, next));) {
        next = block->end;
        if (goes(block, argument))
            forget(space, block->start, block->end);
    }
    haft_lock_drop(&lock);
}

void audit_pool_add(const void *start, size_t size, haft_site_id site)
{
    audit_pool_put(&(audit_pool_block){.start = start, .size = size, .weight = size, .site = site});
}

bool audit_pool_put(const audit_pool_block *given)
{
    const uintptr_t start = (uintptr_t)given->start;
    haft_region block = {
        .start = start, .end = start + given->size, .number = given->lender, .site = given->site};
    lock_after_flush();
    const haft_region *const lender = given->lender ? NULL : block_around(start);
    const bool borrows = lender || given->lender;
    const bool by_pages =
        given->size >= AUDIT_MEASURED_SIZE && (!lender || lender->flags & AUDIT_BLOCK_RESIDENT);
    block.touched = by_pages ? 0 : given->weight;
    block.kind = lender ? lender->kind : pools.kind;
    block.account = lender ? lender->account : 0;
    block.flags = (by_pages ? AUDIT_BLOCK_RESIDENT : 0) | (borrows ? AUDIT_BLOCK_BORROWED : 0);
    const bool counts =
        block.account || (audit_heap_is_traced() && (borrows || !given->needs_lender));
    if (counts)
        insert(&pools, block);
    haft_region *const listed = counts && by_pages ? block_at(&pools, start) : NULL;
    if (listed)
        look_at(listed);
    renew_peak(block.account);
    haft_lock_drop(&lock);
    if (counts)
        haft_totals_step_if_due();
    return counts;
}

size_t audit_pool_size_at(const void *start)
{
    haft_region block;
    return audit_space_find(&pools, (uintptr_t)start, &block) && block.start == (uintptr_t)start
               ? block.end - block.start
               : 0;
}

void audit_pool_remove(const void *start, size_t size)
{
    audit_space_forget(&pools, start, size);
}
