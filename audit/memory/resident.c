/* A peak of resident memory ends when memory is given back, so that is when the process looks.
 * Sampling from outside alone would know a brief peak's height, but not its parts. */
#include "audit/memory/resident.h"

#include "finding/record/survey.h"
#include "finding/record/vitals.h"

#include <sys/resource.h>

enum {
    LEAST_FALL = 256 << 10,
    LEAST_WATCHED = 4 << 20,
    IDLE_FALLS = 32, /* after so many work arrays without a new peak, only one in so many asks */
    NOTICED_SHARE = 128, /* of the peak */
    NOTABLE_SHARE = 32,  /* a smaller fall leaves the peak much as it was */
};

/* In bytes, or 0. This is fifty times faster than /proc. */
static int64_t high_water_mark(void)
{
    struct rusage used;
    return getrusage(RUSAGE_THREAD, &used) == 0 ? (int64_t)used.ru_maxrss * 1024 : 0;
}

bool audit_resident_has_held(int64_t bytes)
{
    static _Atomic int64_t known;
    if (bytes > haft_peek(&known))
        haft_poke(&known, high_water_mark());
    return bytes <= haft_peek(&known);
}

void audit_resident_before_fall(size_t bytes)
{
    static _Atomic int64_t heap_at_latest, marks[2]; /* at the latest look, by `is_notable` */
    static HAFT_THREAD_LOCAL uint32_t idle_falls;
    if (bytes < LEAST_FALL) {
        const int64_t heap = haft_peek(&haft_own_resident()->heap_bound);
        if (heap < haft_peek(&heap_at_latest) + LEAST_FALL) {
            if (heap < haft_peek(&heap_at_latest) - LEAST_FALL)
                haft_poke(&heap_at_latest, heap);
            return;
        }
        haft_poke(&heap_at_latest, heap);
    } else if (bytes < LEAST_WATCHED && ++idle_falls > IDLE_FALLS && idle_falls % IDLE_FALLS) {
        return;
    }
    const int64_t mark = high_water_mark();
    const bool is_notable = bytes >= (uint64_t)mark / NOTABLE_SHARE;
    const int64_t latest = haft_peek(&marks[is_notable]);
    if (mark <= latest + latest / NOTICED_SHARE)
        return;
    idle_falls = 0;
    /* Threads often end together. One survey may have begun too early, and the next must not find
     * this thread's memory gone. */
    const bool waits = bytes >= LEAST_WATCHED;
    if (waits)
        haft_survey_await();
    /* Nothing else tells of a stack, so its end is worth a survey that the budget would refuse. */
    const bool is_last =
        bytes == SIZE_MAX && (uint64_t)mark > haft_own_resident()->surveyed / 4 * 5;
    haft_vitals_survey_self(is_last      ? HAFT_SURVEY_LAST
                            : is_notable ? HAFT_SURVEY_FALL
                                         : HAFT_SURVEY_ROUTINE);
    if (waits)
        haft_survey_await();
    if (!haft_survey_is_under_way())
        haft_poke(&marks[is_notable], mark);
}

static uint64_t untouched_in(const haft_watched_block *row)
{
    return row->address ? (row->size - row->counted) * HAFT_RESIDENT_UNIT : 0;
}

void audit_resident_watch(const haft_region *block, haft_total_key total, uint64_t untouched)
{
    const uint64_t size = block->end - block->start;
    if (size < LEAST_WATCHED)
        return;
    haft_watched_block *const rows = haft_own_resident()->watched, *row = rows;
    for (haft_watched_block *each = rows; each < rows + HAFT_WATCHED_BLOCKS; each++) {
        /* A block that is cut in two goes piece by piece. */
        if (each->address >= block->start && each->address < block->end)
            each->address = 0;
        if (untouched_in(each) < untouched_in(row))
            row = each;
    }
    if (untouched < LEAST_WATCHED || untouched <= untouched_in(row) ||
        size / HAFT_RESIDENT_UNIT > UINT32_MAX)
        return;
    row->address = 0;
    row->size = (uint32_t)(size / HAFT_RESIDENT_UNIT);
    row->seen = row->counted = (uint32_t)((size - untouched) / HAFT_RESIDENT_UNIT);
    row->site = haft_totals_saved_site(total);
    row->address = block->start;
}
