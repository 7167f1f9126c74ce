/* The mappings of blocks with guard pages, and their share of mappings and address space. */
#include "trmem/guard_pages.h"

#include "base/backend.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "finding/record/vitals.h"
#include "valgrind/annotate.h"

#include <sys/mman.h>

enum {
    /* Each takes two of the 65,530 mappings that Linux allows. */
    BLOCK_LIMIT = 16384,
    /* A gap is as long as its block, since an index is often wrong by a whole row or plane. */
    LEAST_GAP = 64 << 10,
    MOST_GAP = 1 << 30,
    /* Under a limit on address space a gap is one page. The gaps get this share of the limit, and
     * so do the freed blocks. */
    SHARE_OF_LIMIT = 128,
    /* A freed block takes at most a page, and counts for this much of HAFT_QUARANTINE. */
    QUARANTINE_PER_BLOCK = 4096,
    MOVED_AT_ONCE = 1 << 20,
    SPANS_AT_ONCE = 64,
};

#define HELD_WITHOUT_LIMIT (UINT64_C(256) << 30)

static _Atomic uint32_t block_count;
static _Atomic uint64_t space_limit = UINT64_MAX; /* as it was at the latest allocation */

static char *base_of(const haft_large *record)
{
    return haft_large_start(record) - record->lead;
}

static size_t span_of(const haft_large *record)
{
    return record->allocated + 2 * (size_t)record->gap;
}

/* Not from base/pages.h: like malloc's, this memory must count as committed and get huge pages. */
static char *map_closed(char *at, size_t size, int flags)
{
    char *const mapped = mmap(at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

/* Room for a block of one page, which keeps that page when it is freed. Every reading of the
 * process's mappings would be slowed by a thousand of those. But Linux joins closed pages to their
 * neighbours again, if they are unreserved parts of one mapping that was written before it was
 * split. */
static char *take_small_span(size_t gap)
{
    static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
    static char *spans;
    static uint32_t left;
    const size_t page = haft_page_size(), span = page + 2 * gap;
    haft_lock_take(&lock);
    if (!left && (spans = map_closed(NULL, SPANS_AT_ONCE * span, MAP_NORESERVE))) {
        left = SPANS_AT_ONCE;
        char *const first_taken = spans + (left - 1) * span + gap;
        if (mprotect(first_taken, page, PROT_READ | PROT_WRITE) == 0) {
            *(volatile char *)first_taken = 0;
            mprotect(first_taken, page, PROT_NONE);
        }
    }
    char *const taken = left ? spans + --left * span : NULL;
    haft_lock_drop(&lock);
    return taken;
}

/* Under a limit, a large block is left to malloc, whose realloc needs no room for a copy. */
static bool is_affordable(size_t usable, uint64_t limit)
{
    const uint64_t count = atomic_load(&block_count);
    return count < BLOCK_LIMIT &&
           (limit == UINT64_MAX || usable + 2 * count * haft_page_size() < limit / SHARE_OF_LIMIT);
}

char *haft_guard_pages_map(haft_large *record, haft_edge edge, size_t alignment)
{
    const size_t page = haft_page_size(), aligned = haft_round_up(record->size, alignment);
    const size_t usable = haft_round_up(aligned ?: 1, page);
    const uint64_t limit = haft_address_space_limit();
    haft_poke(&space_limit, limit);
    if (alignment > page || !is_affordable(usable, limit) || haft_fault_strikes())
        return NULL;
    const size_t gap =
        page + (limit == UINT64_MAX ? haft_min(haft_max(usable, LEAST_GAP), MOST_GAP) : 0);
    /* Spare spans stay mapped, which a library that has been finalized must not leave behind. */
    const bool is_small = usable == page && gap > page && haft_large_host.stands_in;
    char *const mapped = is_small ? take_small_span(gap) : map_closed(NULL, usable + 2 * gap, 0);
    if (!mapped || !haft_pages_commit(mapped + gap, usable)) {
        haft_pages_unmap(mapped, usable + 2 * gap);
        return NULL;
    }
    atomic_fetch_add(&block_count, 1);
    haft_own_resident()->in_guarded += (uint32_t)(usable - record->size);
    haft_tool_add_roots(mapped + gap, usable);
    record->edge = (uint8_t)edge;
    record->gap = (uint32_t)gap;
    record->allocated = usable;
    record->lead = record->front = edge == HAFT_EDGE_END ? (uint32_t)(usable - aligned) : 0;
    record->back = (uint32_t)(usable - record->front - record->size);
    return mapped + gap;
}

static uint32_t bytes_kept_when_freed(const haft_large *record)
{
    return record->allocated <= QUARANTINE_PER_BLOCK ? (uint32_t)record->allocated : 0;
}

void haft_guard_pages_close(const haft_large *record)
{
    const uint32_t kept = bytes_kept_when_freed(record);
    haft_own_resident()->in_guarded += kept - (uint32_t)(record->allocated - record->size);
    haft_tool_remove_roots(base_of(record), record->allocated);
    if (kept && mprotect(base_of(record), record->allocated, PROT_NONE) == 0)
        return;
    /* MPI's hooks see this call, and forget what they have registered with the network card. */
    haft_pages_discard(base_of(record), record->allocated);
    map_closed(base_of(record) - record->gap, span_of(record), MAP_FIXED);
}

void haft_guard_pages_unmap(const haft_large *record)
{
    haft_own_resident()->in_guarded -= bytes_kept_when_freed(record);
    haft_pages_unmap(base_of(record) - record->gap, span_of(record));
    atomic_fetch_sub(&block_count, 1);
}

uint64_t haft_guard_pages_held_limit(void)
{
    return haft_min(haft_peek(&space_limit) / SHARE_OF_LIMIT, HELD_WITHOUT_LIMIT);
}

uint64_t haft_guard_pages_weight(const haft_large *record)
{
    const uint64_t places = haft_min(
        haft_option_value(HAFT_OPTION_QUARANTINE) / QUARANTINE_PER_BLOCK + 1, BLOCK_LIMIT / 2);
    return haft_max(span_of(record), haft_guard_pages_held_limit() / places);
}

bool haft_guard_pages_open(const haft_large *record, const void *address, bool for_writing)
{
    char *const base = base_of(record);
    /* No store gets into the outermost page of a long gap. A loop that has come so far would go on
     * to overwrite other blocks, so it is left to crash. */
    const size_t page = haft_page_size();
    const size_t length = record->gap - (for_writing && record->gap > page ? page : 0);
    char *const gap = (const char *)address < base ? base - length : base + record->allocated;
    if (record->state == HAFT_LARGE_LIVE && (size_t)((const char *)address - gap) >= length)
        return false;
    if (record->state == HAFT_LARGE_LIVE &&
        mprotect(gap, length, for_writing ? PROT_READ | PROT_WRITE : PROT_READ) == 0)
        return true;
    /* This also serves a process that has run out of mappings, since it splits fewer. */
    const bool writable = for_writing || record->state == HAFT_LARGE_LIVE;
    return mprotect(base - record->gap, span_of(record),
                    writable ? PROT_READ | PROT_WRITE : PROT_READ) == 0;
}

void haft_guard_pages_shut(const haft_large *record)
{
    char *const base = base_of(record);
    if (record->state != HAFT_LARGE_LIVE) {
        mprotect(base - record->gap, span_of(record), PROT_NONE);
        return;
    }
    mprotect(base - record->gap, record->gap, PROT_NONE);
    mprotect(base + record->allocated, record->gap, PROT_NONE);
}

void haft_guard_pages_move(char *to, char *from, size_t size)
{
    const size_t page = haft_page_size();
    for (size_t done = 0, discarded = 0; done < size; done += page) {
        const size_t part = haft_min(size - done, page);
        /* A page of zeros may never have been touched, and should stay so. */
        if (from[done] || memcmp(from + done, from + done + 1, part - 1) != 0)
            memcpy(to + done, from + done, part);
        if (done - discarded >= MOVED_AT_ONCE) {
            haft_pages_discard(from + discarded, done - discarded);
            discarded = done;
        }
    }
}
