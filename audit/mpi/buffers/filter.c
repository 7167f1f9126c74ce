/* A buffer belongs to the block that holds its first byte, so buffers are counted by the page of
 * that. Scattered ones may belong to many blocks, and only the range around them all is kept.
 *
 * Every access is relaxed: a free that the program did not order after a call may go unseen. */
#include "audit/mpi/buffers/filter.h"

enum {
    PAGE_BITS = 12,
    COUNTERS = 4096,
    MOST_PAGES = 64, /* beyond this, the lock is quicker */
};

static _Atomic int32_t starts_in_page[COUNTERS];
static int32_t scattered_count;
static _Atomic int64_t scattered_low, scattered_high;

static _Atomic int32_t *counter_of(int64_t page)
{
    return &starts_in_page[(uint64_t)page % COUNTERS];
}

void filter_count(const region *bytes, int32_t change)
{
    if (haft_likely(!region_is_scattered(*bytes))) {
        _Atomic int32_t *counter = counter_of(bytes->start >> PAGE_BITS);
        haft_poke(counter, haft_peek(counter) + change);
        return;
    }
    if (scattered_count == 0 || bytes->start < haft_peek(&scattered_low))
        haft_poke(&scattered_low, bytes->start);
    if (region_end(*bytes) > haft_peek(&scattered_high))
        haft_poke(&scattered_high, region_end(*bytes));
    scattered_count += change;
    if (scattered_count == 0)
        haft_poke(&scattered_high, 0);
}

bool filter_suspects(region block)
{
    const int64_t first = block.start >> PAGE_BITS, last = region_end(block) >> PAGE_BITS;
    if (last - first > MOST_PAGES ||
        (block.start < haft_peek(&scattered_high) && region_end(block) > haft_peek(&scattered_low)))
        return true;
    for (int64_t page = first; page <= last; page++)
        if (haft_peek(counter_of(page)))
            return true;
    return false;
}
