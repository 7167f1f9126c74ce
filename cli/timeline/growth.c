/* The test for growth. A line has grown in a process if:
 *
 * - its floor rose by at least least_rise, to well above any earlier height;
 * - the rise took half of the run, or a quarter if it went on to the end; and half of that again is
 *   enough for a line with a LARGE_SHARE of the heap, since starting MPI may take most of a
 *   short run;
 * - each of PARTS parts of the rise brought at least 1/LEAST_PART of it;
 * - the rise is a quarter of what the line holds, or else took half of the run and did not slow;
 * - the line then stayed level for at most a quarter of the time that the rise took;
 * - and it was not built in under 1/SETUP_SHARE of the time for which it was then held. */
#include "cli/timeline/growth.h"

#include <string.h>

enum {
    PARTS = 4,
    LEAST_PART = 16,
    LAST_WINDOWS = 3, /* a rise that ends within these went on to the end */
    SETUP_SHARE = 100,
    LARGE_SHARE = 4,
    SMALL_SHARE = 100,
    LEAST_OBJECTS = 16,
    LEAST_BYTES = 64 << 10,
    AMPLE_BYTES = 1 << 20,
};

#define SETUP_LEAST_HELD_NS UINT64_C(1000000000)
#define MOST_HELD (INT64_C(1) << 56) /* keeps a damaged file's figures from overflowing */

/* Less is more likely a program's fixed set, or a runtime's start. */
static int64_t least_rise(const growth_run *run)
{
    if (run->by == BY_OBJECTS)
        return LEAST_OBJECTS;
    return MAX(LEAST_BYTES, MIN(run->heap_peak / SMALL_SHARE, AMPLE_BYTES));
}

static void reach(growth_track *track, size_t windows)
{
    while (track->count < windows)
        track->floors[track->count++] = track->live;
}

void growth_record(growth_track *track, measure by, size_t window, uint64_t ns, level now)
{
    const int64_t live = level_by(now, by);
    reach(track, window + 1);
    const uint64_t before = track->live;
    track->live = live < 0 ? 0 : (uint64_t)(live < MOST_HELD ? live : MOST_HELD);
    track->floors[window] = MIN(track->floors[window], track->live);

    if (track->live > track->peak) {
        if (track->peak == 0)
            track->first_ns = ns;
        track->peak = track->live;
        track->at_peak = now;
        track->peak_ns = ns;
        track->fell_ns = 0;
    } else if (track->live < before && track->fell_ns == 0) {
        track->fell_ns = ns;
    }
}

static int64_t least(const uint64_t *floors, size_t first, size_t last)
{
    uint64_t found = floors[first];
    for (size_t window = first; window <= last; window++)
        found = MIN(floors[window], found);
    return (int64_t)found;
}

static int64_t most(const uint64_t *floors, size_t first, size_t last)
{
    uint64_t found = floors[first];
    for (size_t window = first; window <= last; window++)
        found = MAX(floors[window], found);
    return (int64_t)found;
}

void growth_widen(growth_track *track)
{
    reach(track, GROWTH_WINDOWS);
    track->count = GROWTH_WINDOWS / 2;
    for (size_t window = 0; window < track->count; window++)
        track->floors[window] = (uint64_t)least(track->floors, 2 * window, 2 * window + 1);
}

/* Whether the floor climbs from window @p first to a new height at @p top, without falling back. */
static bool rises_steadily(const uint64_t *floors, const growth_run *run, size_t first, size_t top)
{
    const int64_t rise = (int64_t)floors[top] - least(floors, first, top);
    /* A height that was reached before is the next tooth of a saw. */
    if (rise < least_rise(run) || 2 * ((int64_t)floors[top] - most(floors, 0, first)) < rise)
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
    return rise * PARTS >= (int64_t)floors[top] ||
           (top - first >= run->windows / 2 && gains[PARTS - 1] * PARTS >= gains[0] * (PARTS - 1));
}

/* Counted in allocations, a pool that is built at once and then only used looks like growth. */
static bool is_setup(const growth_track *track, uint64_t end_ns)
{
    const uint64_t held = (track->fell_ns ? track->fell_ns : end_ns) - track->peak_ns;
    return held >= SETUP_LEAST_HELD_NS && track->peak_ns - track->first_ns < held / SETUP_SHARE;
}

/* The windows in which a rise began and reached its top; equal if there was none. */
typedef struct rise {
    size_t first;
    size_t top;
} rise;

static rise find_rise(const growth_track *track, const growth_run *run)
{
    const size_t windows = run->windows;
    const uint64_t *const floors = track->floors;
    const uint64_t height = (uint64_t)most(floors, 0, windows - 1);
    size_t top = 0;
    while (floors[top] != height)
        top++;
    size_t held = 0;
    while (top + held + 1 < windows && floors[top + held + 1] > height / 2)
        held++;

    size_t shortest = top + held + LAST_WINDOWS >= windows ? windows / 4 : windows / 2;
    if (run->by == BY_BYTES && (int64_t)height >= run->heap_peak / LARGE_SHARE)
        shortest /= 2;
    for (size_t first = 0; first < top && top - first >= shortest; first++)
        if (held * PARTS <= top - first && rises_steadily(floors, run, first, top))
            return (rise){first, top};
    return (rise){0};
}

static growing_line *line_for(growth_list *list, measure by, const char *kind,
                              const source_site *site)
{
    const char *const key = arena_format(list->memory, "%zu %s", site->place, kind);
    growing_line *const line =
        map_record(list->memory, &list->by_place, key, strlen(key), sizeof *line);
    if (!line->finding.site) {
        line->finding =
            (report_finding){.problem = "growth", .kind = kind, .detail = "", .site = site};
        line->by = by;
        ARRAY_ADD(list->memory, *list, line);
    }
    return line;
}

/* Over the second half of the rise, since its first window may lie before the line began. */
static double rate_of(const growth_track *track, const growth_run *run, rise found)
{
    const size_t middle = (found.first + found.top) / 2;
    const uint64_t ns = run->window_ns[found.top] - run->window_ns[middle];
    return ns ? 1e9 * (double)(track->floors[found.top] - track->floors[middle]) / (double)ns : 0;
}

void growth_judge(growth_list *list, const growth_run *run, growth_track *track, const char *kind,
                  const source_site *site)
{
    reach(track, run->windows);
    if ((int64_t)track->peak < least_rise(run) || is_setup(track, run->end_ns))
        return;
    const rise found = find_rise(track, run);
    growing_line *const line = found.top ? line_for(list, run->by, kind, site) : NULL;
    if (!line || line->by != run->by)
        return;
    report_add_share(list->memory, &line->finding, run->rank, (uint64_t)track->at_peak.objects,
                     (uint64_t)track->at_peak.bytes);
    line->from = report_sum(line->from, (uint64_t)least(track->floors, found.first, found.top));
    line->final = report_sum(line->final, track->live);
    if (run->by == BY_BYTES)
        line->bytes_per_second += rate_of(track, run, found);
    if (track->peak > line->most.peak) {
        line->most = *track;
        line->finding.site = site;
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

void growth_close(growth_list *list, report *job)
{
    size_t kept = 0;
    FOR_EACH (line, *list) {
        report_finding *const finding = &line->finding;
        const suppress_subject subject = {finding->problem, finding->kind, finding->site, false};
        if (report_suppresses(job, &subject, finding->count))
            continue;
        report_merge_shares(&finding->shares);
        list->items[kept++] = line;
    }
    list->count = kept;
    ARRAY_SORT(*list, largest_first);
}
