/* Stacks are summed by line within a process first, since a line may grow through many stacks of
 * which none grows by itself. */
#include "cli/timeline/heap.h"

#include <fnmatch.h>
#include <string.h>

/* Ending MPI may take most of a second, during which a short run's growth is held too. */
#define LEAST_HELD_NS UINT64_C(1500000000)
#define BUILDING_SHARE 10

/* One line in this process. */
typedef struct local_line {
    heap_line *shared;
    heap_reading sum; /* with the site of its largest stack */
    int64_t largest_stack;
} local_line;

typedef ARRAY(local_line) local_lines;

static void add_to(int64_t *sum, int64_t part)
{
    *sum = (int64_t)report_sum((uint64_t)*sum, (uint64_t)part);
}

static void add_holding(holding *sum, const holding *part)
{
    add_to(&sum->live.objects, part->live.objects);
    add_to(&sum->live.bytes, part->live.bytes);
    add_to(&sum->at_peak.objects, part->at_peak.objects);
    add_to(&sum->at_peak.bytes, part->at_peak.bytes);
    add_to(&sum->untouched_bytes, part->untouched_bytes);
    sum->bytes_per_second += part->bytes_per_second;
}

static void add_stack(report *job, const process_usage *process, const heap_stack *part)
{
    usage *const all = job->usage;
    void **const slot = map_slot(&all->stacks_by_site, &part->site, sizeof(void *));
    if (!*slot) {
        *slot = arena_copy(&job->memory, &(heap_stack){.site = part->site}, sizeof *part);
        ARRAY_ADD(all->stacks, *slot);
    }
    add_holding(&((heap_stack *)*slot)->held, &part->held);
    if (all->keeps_shares)
        ARRAY_ADD(all->shares, (heap_share){process, *part});
}

/* A shared line's `scratch` is its number, from 1, among this process's lines. */
static local_line *line_of(report *job, local_lines *lines, const source_site *site)
{
    usage *const all = job->usage;
    void **const slot = map_slot(&all->lines_by_place, &site->place, sizeof site->place);
    if (!*slot) {
        const heap_line fresh = {
            .finding = {.problem = "peak", .kind = "memory", .detail = "", .site = site}};
        *slot = arena_copy(&job->memory, &fresh, sizeof fresh);
        ARRAY_ADD(all->lines, *slot);
    }
    heap_line *const shared = *slot;
    if (!shared->scratch) {
        ARRAY_ADD(*lines, (local_line){.shared = shared, .largest_stack = -1});
        shared->scratch = lines->count;
    }
    return &lines->items[shared->scratch - 1];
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
    /* It rises steadily through most of a short run, but only once. */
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
    shared->scratch = 0;
    if (line->largest_stack > shared->largest_stack) {
        shared->largest_stack = line->largest_stack;
        shared->finding.site = line->sum.stack.site;
    }
    if (held->at_peak.bytes)
        report_add_share(&shared->finding, process->rank, (uint64_t)held->at_peak.bytes, 0);
    add_holding(&shared->held, held);
    process->heap.bytes_per_second += held->bytes_per_second;
    add_holding(&all->heap, held);
    keep_if_large(process, shared, held);
}

void heap_add(report *job, process_usage *process, const heap_reading *stacks, size_t count)
{
    byte_trace *const whole = &process->heap_trace;
    local_lines lines = {0};
    for (const heap_reading *each = stacks; each < stacks + count; each++) {
        add_stack(job, process, &each->stack);
        add_holding(&process->heap, &each->stack.held);
        local_line *const line = line_of(job, &lines, each->stack.site);
        add_holding(&line->sum.stack.held, &each->stack.held);
        for (size_t step = 0; step + 1 < whole->count; step++)
            add_to(&line->sum.history[step], each->history[step]);
        const int64_t size = level_max(each->stack.held.live, each->stack.held.at_peak).bytes;
        if (size > line->largest_stack) {
            line->largest_stack = size;
            line->sum.stack.site = each->stack.site;
        }
    }
    for (size_t index = 0; index < lines.count; index++)
        add_line(job->usage, process, &lines.items[index]);
    memory_free(lines.items);
    whole->points[whole->count - 1].bytes = process->heap.live.bytes;
    job->usage->heaps += !process->has_heap;
    process->has_heap = true;
}
