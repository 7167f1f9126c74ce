/* Adds a process's heap to the job's usage. Its stacks are first summed by line, since a line may
 * grow through many stacks of which none grows by itself. */
#include "cli/timeline/usage.h"

#include "cli/support/text.h"

#include <fnmatch.h>

/* One kind of memory from one line, in this process. */
typedef struct local_line {
    heap_reading sum; /* with the site of its largest stack */
    int64_t largest_stack;
} local_line;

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

/* The record in @p lines for the line and the kind of @p reading. */
static void *line_of(arena *memory, map *lines, const heap_reading *reading, size_t size)
{
    const uint64_t key[] = {reading->stack.site->place, text_digest(reading->kind)};
    return map_record(memory, lines, key, sizeof key, size);
}

/* Judges the line's growth, and returns its rate. */
static double follow_line(usage *all, const process_usage *process, const heap_reading *line)
{
    const holding *const held = &line->stack.held;
    /* The history has no counts of blocks. */
    level peak = level_max(held->live, held->at_peak);
    history bytes = process->heap_history;
    for (size_t step = 0; step < bytes.count; step++) {
        bytes.points[step].amount = step + 1 < bytes.count ? line->history[step] : held->live.bytes;
        peak.bytes = MAX(peak.bytes, bytes.points[step].amount);
    }
    /* What MPI allocates while it starts rises through most of a short run, and is not growth. */
    if (fnmatch("MPI_@(Init?(_thread)|Session_init)", line->stack.site->call, FNM_EXTMATCH) != 0)
        growth_judge(all, &(growth_subject){.kind = line->kind,
                                            .site = line->stack.site,
                                            .rank = process->rank,
                                            .by = BY_BYTES,
                                            .held = &bytes,
                                            .peak = peak,
                                            .final = held->live.bytes,
                                            .end_ns = usage_lifetime_ns(process),
                                            .heap_peak = process->heap.at_peak.bytes});
    return history_rate(&bytes);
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
    heap_line *const shared =
        line_of(all->memory, &all->lines_by_place, &line->sum, sizeof *shared);
    if (!shared->finding.site) {
        const char *const kind = arena_text(all->memory, line->sum.kind);
        shared->finding = (report_finding){.problem = "peak", .kind = kind, .detail = ""};
        ARRAY_ADD(all->memory, all->lines, shared);
    }
    line->sum.kind = shared->finding.kind; /* which outlives the file's bytes */
    holding *const held = &line->sum.stack.held;
    held->bytes_per_second = follow_line(all, process, &line->sum);
    if (!shared->finding.site || line->largest_stack > shared->largest_stack) {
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
    history *const whole = &process->heap_history;
    ARRAY(local_line *) lines = {0};
    map lines_by_place = {0};
    for (const heap_reading *each = stacks; each < stacks + count; each++) {
        add_stack(all, process, &each->stack);
        add_holding(&process->heap, &each->stack.held);
        local_line *const line = line_of(scratch, &lines_by_place, each, sizeof *line);
        line->sum.kind = each->kind;
        if (!line->sum.stack.site)
            ARRAY_ADD(scratch, lines, line);
        add_holding(&line->sum.stack.held, &each->stack.held);
        for (size_t step = 0; step + 1 < whole->count; step++)
            report_add_to(&line->sum.history[step], each->history[step]);
        const int64_t size = level_max(each->stack.held.live, each->stack.held.at_peak).bytes;
        if (!line->sum.stack.site || size > line->largest_stack) {
            line->largest_stack = size;
            line->sum.stack.site = each->stack.site;
        }
    }
    FOR_EACH (line, lines)
        add_line(all, process, line);
    whole->points[whole->count - 1].amount = process->heap.live.bytes;
    all->heaps += !process->has_heap;
    process->has_heap = true;
}
