/* Tells a line that keeps growing from one that sets up, churns or fills a cache.
 *
 * A line is judged by its history, whose points end windows in which the program allocated. So
 * waiting counts for nothing, and neither does freeing everything at the end. What counts is its
 * floor, the least that it held in each window, which short-lived objects do not raise.
 *
 * A line has grown in a process if:
 *
 * - its floor rose by at least least_rise, to well above any earlier height;
 * - the rise took half of the run, or a quarter if it went on to the end; and half of that again is
 *   enough for a line with a LARGE_SHARE of the heap, since starting MPI may take most of a
 *   short run;
 * - each of PARTS parts of the rise brought at least 1/LEAST_PART of it;
 * - the rise is a quarter of what the line holds, or else took half of the run and did not slow;
 * - the line then stayed level for at most a quarter of the time that the rise took;
 * - and it was not built at once and then held; see is_built_and_held. */
#include "cli/timeline/usage.h"

#include "cli/support/text.h"

enum {
    PARTS = 4,
    LEAST_PART = 16,
    LAST_WINDOWS = 3, /* a rise that ends within these went on to the end */
    LARGE_SHARE = 4,
    SMALL_SHARE = 100,
    LEAST_OBJECTS = 16,
    LEAST_BYTES = 64 << 10,
    AMPLE_BYTES = 1 << 20,
};

#define MOST_HELD (INT64_C(1) << 56) /* keeps a damaged file's figures from overflowing */

/* A smaller rise is more likely a program's fixed set of objects, or a runtime starting. */
static int64_t least_rise(const growth_subject *subject)
{
    if (subject->by == BY_OBJECTS)
        return LEAST_OBJECTS;
    return MAX(LEAST_BYTES, MIN(subject->heap_peak / SMALL_SHARE, AMPLE_BYTES));
}

static int64_t least(const history *floors, size_t first, size_t last)
{
    int64_t found = INT64_MAX;
    for (size_t window = first; window <= last; window++)
        found = MIN(floors->points[window].amount, found);
    return found;
}

static int64_t most(const history *floors, size_t first, size_t last)
{
    int64_t found = 0;
    for (size_t window = first; window <= last; window++)
        found = MAX(floors->points[window].amount, found);
    return found;
}

/* Whether the floor climbs from window @p first to a new height at @p top, without falling back. */
static bool rises_steadily(const history *floors, const growth_subject *subject, size_t first,
                           size_t top)
{
    const int64_t height = floors->points[top].amount;
    const int64_t rise = height - least(floors, first, top);
    /* A line that has been this high before only rises and falls by turns. */
    if (rise < least_rise(subject) || 2 * (height - most(floors, 0, first)) < rise)
        return false;
    int64_t gains[PARTS];
    for (size_t part = 0; part < PARTS; part++) {
        const size_t from = first + (top - first) * part / PARTS;
        const size_t to = first + (top - first) * (part + 1) / PARTS;
        gains[part] = least(floors, to, top) - least(floors, from, top);
        if (gains[part] * LEAST_PART < rise)
            return false;
    }
    /* The tail of a cache that fills is a small rise, and over a long stretch it slows down. */
    return rise * PARTS >= height ||
           (top - first >= floors->count / 2 && gains[PARTS - 1] * PARTS >= gains[0] * (PARTS - 1));
}

/* A history skips the time in which nothing is allocated, so data that a program builds and then
 * only computes on rises through all of its windows. The clock tells that from growth. */
static bool is_built_and_held(const growth_subject *subject, int64_t height)
{
    const int64_t nearly_all = height - height / 8;
    const struct history_point *first = subject->held->points;
    const struct history_point *const end = first + subject->held->count;
    while (first < end && first->amount <= 0)
        first++;
    const struct history_point *built = first;
    while (built < end && built->amount < nearly_all)
        built++;
    const struct history_point *fell = built;
    while (fell < end && fell->amount >= nearly_all)
        fell++;
    if (built == end)
        return false;
    built -= built > first; /* it may have been complete just after the window before */
    const uint64_t until_ns = fell < end ? fell->ns : subject->end_ns;
    const uint64_t held_ns = until_ns - MIN(built->ns, until_ns), build_ns = built->ns - first->ns;
    /* Filling a large heap takes longer than making objects. Lower limits would hide the growth of
     * a short run, which is held while MPI ends. */
    return (held_ns >= SECOND_NS && build_ns < held_ns / 100) ||
           (subject->by == BY_BYTES && held_ns >= SECOND_NS * 3 / 2 && build_ns < held_ns / 10);
}

/* The windows in which a rise began and reached its top; equal if there was none. */
typedef struct rise {
    size_t first;
    size_t top;
} rise;

static rise find_rise(const history *floors, const growth_subject *subject)
{
    const size_t windows = floors->count;
    const int64_t height = most(floors, 0, windows - 1);
    size_t top = 0;
    while (floors->points[top].amount != height)
        top++;
    size_t held = 0;
    while (top + held + 1 < windows && floors->points[top + held + 1].amount > height / 2)
        held++;

    size_t shortest = top + held + LAST_WINDOWS >= windows ? windows / 4 : windows / 2;
    if (subject->by == BY_BYTES && height >= subject->heap_peak / LARGE_SHARE)
        shortest /= 2;
    for (size_t first = 0; first < top && top - first >= shortest; first++)
        if (held * PARTS <= top - first && rises_steadily(floors, subject, first, top))
            return (rise){first, top};
    return (rise){0};
}

static history floors_of(const growth_subject *subject)
{
    history floors = *subject->held;
    for (size_t window = 0; window < floors.count; window++) {
        const int64_t at_start = window ? subject->held->points[window - 1].amount : 0;
        int64_t *const floor = &floors.points[window].amount;
        *floor =
            MAX(0, MIN(*floor, subject->by == BY_BYTES ? MIN(at_start, MOST_HELD) : MOST_HELD));
    }
    return floors;
}

void growth_judge(usage *all, const growth_subject *subject)
{
    const int64_t height = most(subject->held, 0, subject->held->count - 1);
    if (height < least_rise(subject) || is_built_and_held(subject, height))
        return;
    const history floors = floors_of(subject);
    const rise found = find_rise(&floors, subject);
    if (!found.top)
        return;
    const uint64_t key[] = {subject->site->place, text_digest(subject->kind)};
    growing_line *const line =
        map_record(all->memory, &all->growth_by_place, key, sizeof key, sizeof *line);
    if (!line->finding.kind) {
        line->finding = (report_finding){.problem = "growth", .kind = subject->kind, .detail = ""};
        line->by = subject->by;
        ARRAY_ADD(all->memory, all->growth, line);
    }
    if (line->by != subject->by)
        return;
    report_add_share(all->memory, &line->finding, subject->rank, (uint64_t)subject->peak.objects,
                     (uint64_t)subject->peak.bytes);
    line->from = report_sum(line->from, (uint64_t)least(&floors, found.first, found.top));
    line->final = report_sum(line->final, (uint64_t)MAX(subject->final, 0));
    /* Over the second half of the rise, since its first window may lie before the line began. */
    if (subject->by == BY_BYTES)
        line->bytes_per_second += history_slope(&floors, (found.first + found.top) / 2, found.top);
    if (height > line->highest) {
        line->highest = height;
        line->most = floors;
        line->finding.site = subject->site;
    }
}

static int largest_first(const void *left_slot, const void *right_slot)
{
    const growing_line *left = *(growing_line *const *)left_slot;
    const growing_line *right = *(growing_line *const *)right_slot;
    int order = ORDER(right->by, left->by);
    if (!order)
        order = left->by == BY_BYTES ? ORDER(right->finding.bytes, left->finding.bytes)
                                     : ORDER(right->finding.count, left->finding.count);
    order =
        order ? order : report_compare_frames(&left->finding.site->at, &right->finding.site->at);
    return order ? order : strcmp(left->finding.kind, right->finding.kind);
}

void growth_close(report *job)
{
    growth_list *const list = &job->usage->growth;
    size_t kept = 0;
    FOR_EACH (line, *list) {
        report_merge_shares(&line->finding.shares);
        if (!report_suppresses(job, &line->finding))
            list->items[kept++] = line;
    }
    list->count = kept;
    ARRAY_SORT(*list, largest_first);
}
