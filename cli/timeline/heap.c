/* Stacks are summed by line within a process first, since a line may grow through many stacks of
 * which none grows by itself. */
#include "cli/timeline/usage.h"

#include <fnmatch.h>
#include <string.h>

/* Data counts as built once if it was then held for this long, and for BUILDING_SHARE times as long
 * as it took to build. Less would hide a short run's growth, which is held while MPI ends. */
#define LEAST_HELD_NS UINT64_C(1500000000)
#define BUILDING_SHARE 10

/* One line in this process. */
typedef struct local_line {
    heap_line *shared;
    heap_reading sum; /* with the site of its largest stack */
    int64_t largest_stack;
} local_line;

typedef ARRAY(local_line) local_lines;

static void add_holding(holding *sum, const holding *part)
{
    report_add_to(&sum->live.objects, part->live.objects);
    report_add_to(&sum->live.bytes, part->live.bytes);
    report_add_to(&sum->at_peak.objects, part->at_peak.objects);
    report_add_to(&sum->at_peak.bytes, part->at_peak.bytes);
    report_add_to(&sum->untouched_bytes, part->untouched_bytes);
    sum->bytes_per_second += part->bytes_per_second;
}

static void add_stack(usage *all, const process_usage *process, const heap_stack *part)
{
    heap_stack *const sum =
        map_record(all->memory, &all->stacks_by_site, &part->site, sizeof(void *), sizeof *sum);
    if (!sum->site)
        ARRAY_ADD(all->memory, all->stacks, sum);
    sum->site = part->site;
    add_holding(&sum->held, &part->held);
    if (all->keeps_shares)
        ARRAY_ADD(all->memory, all->shares, (heap_share){process, *part});
}

static local_line *line_of(usage *all, arena *scratch, local_lines *lines, const source_site *site)
{
    heap_line *const shared = map_record(all->memory, &all->lines_by_place, &site->place,
                                         sizeof site->place, sizeof *shared);
    if (!shared->finding.site) {
        shared->finding =
            (report_finding){.problem = "peak", .kind = "memory", .detail = "", .site = site};
        ARRAY_ADD(all->memory, all->lines, shared);
    }
    if (!shared->local_number) {
        ARRAY_ADD(scratch, *lines, (local_line){.shared = shared, .largest_stack = -1});
        shared->local_number = lines->count;
    }
    return &lines->items[shared->local_number - 1];
}

/* The history skips the time in which nothing is allocated, so data that a program builds and then
 * only computes on rises through all of its steps. */
static bool is_built_and_held(const byte_trace *line, int64_t height, uint64_t end_ns)
{
    const int64_t nearly_all = height - height / 8;
    const struct trace_point *first = line->points, *const end = first + line->count;
    while (first < end && first->bytes <= 0)
        first++;
    const struct trace_point *built = first;
    while (built < end && built->bytes < nearly_all)
        built++;
    const struct trace_point *fell = built;
    while (fell < end && fell->bytes >= nearly_all)
        fell++;
    if (built == end)
        return false;
    built -= built > first; /* it may have been complete just after the step before */
    const uint64_t until_ns = fell < end ? fell->ns : end_ns;
    const uint64_t held_ns = until_ns > built->ns ? until_ns - built->ns : 0;
    return held_ns >= LEAST_HELD_NS && built->ns - first->ns < held_ns / BUILDING_SHARE;
}

/* Judges the line's growth, and returns its rate. */
static double follow_line(usage *all, const process_usage *process, const heap_reading *line)
{
    const holding *const held = &line->stack.held;
    byte_trace bytes = process->heap_trace;
    growth_track track = {0};
    uint64_t window_ns[GROWTH_WINDOWS];
    /* The history has no counts of blocks. */
    const int64_t blocks = level_max(held->live, held->at_peak).objects;
    for (size_t step = 0; step < bytes.count; step++) {
        struct trace_point *const point = &bytes.points[step];
        point->bytes = step + 1 < bytes.count ? line->history[step] : held->live.bytes;
        window_ns[step] = point->ns;
        growth_record(&track, BY_BYTES, step, point->ns, (level){blocks, point->bytes});
    }
    track.at_peak = level_max(track.at_peak, held->at_peak);
    const growth_run run = {.by = BY_BYTES,
                            .rank = process->rank,
                            .windows = bytes.count,
                            .end_ns = usage_lifetime_ns(process),
                            .heap_peak = process->heap.at_peak.bytes,
                            .window_ns = window_ns};
    /* What MPI allocates while it starts rises through most of a short run, and is not growth. */
    const bool starts_mpi =
        fnmatch("MPI_@(Init?(_thread)|Session_init)", line->stack.site->call, FNM_EXTMATCH) == 0;
    if (!starts_mpi && !is_built_and_held(&bytes, (int64_t)track.peak, run.end_ns))
        growth_judge(&all->growth, &run, &track, "memory", line->stack.site);
    return trace_rate(&bytes);
}

static void keep_if_large(process_usage *process, const heap_line *line, const holding *held)
{
    size_t place = 0;
    while (place < USAGE_TOP_LINES && process->top[place].held.live.bytes >= held->live.bytes)
        place++;
    if (place == USAGE_TOP_LINES)
        return;
    memmove(&process->top[place + 1], &process->top[place],
            (USAGE_TOP_LINES - 1 - place) * sizeof *process->top);
    process->top[place] = (struct process_line){line, *held};
}

static void add_line(usage *all, process_usage *process, local_line *line)
{
    holding *const held = &line->sum.stack.held;
    held->bytes_per_second = follow_line(all, process, &line->sum);
    heap_line *const shared = line->shared;
    shared->local_number = 0;
    if (line->largest_stack > shared->largest_stack) {
        shared->largest_stack = line->largest_stack;
        shared->finding.site = line->sum.stack.site;
    }
    if (held->at_peak.bytes)
        report_add_share(all->memory, &shared->finding, process->rank,
                         (uint64_t)held->at_peak.bytes, 0);
    add_holding(&shared->held, held);
    process->heap.bytes_per_second += held->bytes_per_second;
    add_holding(&all->heap, held);
    keep_if_large(process, shared, held);
}

void heap_add(usage *all, arena *scratch, process_usage *process, const heap_reading *stacks,
              size_t count)
{
    byte_trace *const whole = &process->heap_trace;
    local_lines lines = {0};
    for (const heap_reading *each = stacks; each < stacks + count; each++) {
        add_stack(all, process, &each->stack);
        add_holding(&process->heap, &each->stack.held);
        local_line *const line = line_of(all, scratch, &lines, each->stack.site);
        add_holding(&line->sum.stack.held, &each->stack.held);
        for (size_t step = 0; step + 1 < whole->count; step++)
            report_add_to(&line->sum.history[step], each->history[step]);
        const int64_t size = level_max(each->stack.held.live, each->stack.held.at_peak).bytes;
        if (size > line->largest_stack) {
            line->largest_stack = size;
            line->sum.stack.site = each->stack.site;
        }
    }
    FOR_EACH_AT (line, lines)
        add_line(all, process, line);
    whole->points[whole->count - 1].bytes = process->heap.live.bytes;
    all->heaps += !process->has_heap;
    process->has_heap = true;
}
