/* Adds a process's heap to the job's usage. Its stacks are first summed by line, since a line may
 * grow through many stacks of which none grows by itself. */
#include "cli/timeline/usage.h"

#include "cli/support/text.h"

#include <fnmatch.h>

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

/* @p line is a sum, with the site of its stack of @p largest_stack bytes. */
static void add_line(usage *all, process_usage *process, heap_reading *line, int64_t largest_stack)
{
    const uint64_t key[] = {line->stack.site->place, text_digest(line->kind)};
    heap_line *const shared =
        map_record(all->memory, &all->lines_by_place, key, sizeof key, sizeof *shared);
    if (!shared->finding.site) {
        const char *const kind = arena_text(all->memory, line->kind);
        shared->finding = (report_finding){.problem = "peak", .kind = kind, .detail = ""};
        ARRAY_ADD(all->memory, all->lines, shared);
    }
    line->kind = shared->finding.kind; /* which outlives the file's bytes */
    holding *const held = &line->stack.held;
    held->bytes_per_second = follow_line(all, process, line);
    if (!shared->finding.site || largest_stack > shared->largest_stack) {
        shared->largest_stack = largest_stack;
        shared->finding.site = line->stack.site;
    }
    if (held->at_peak.bytes)
        report_add_share(all->memory, &shared->finding, process->rank,
                         (uint64_t)held->at_peak.bytes, 0);
    add_holding(&shared->held, held);
    process->heap.bytes_per_second += held->bytes_per_second;
    add_holding(&all->heap, held);
    keep_if_large(process, shared, held);
}

static int64_t size_of(const heap_reading *reading)
{
    return MAX(reading->stack.held.live.bytes, reading->stack.held.at_peak.bytes);
}

static int by_line(const heap_reading *left, const heap_reading *right)
{
    return ORDER(left->stack.site->place, right->stack.site->place)
               ?: strcmp(left->kind, right->kind);
}

static int by_line_and_size(const void *left, const void *right)
{
    return by_line(left, right) ?: ORDER(size_of(right), size_of(left));
}

void heap_add(usage *all, process_usage *process, heap_reading *stacks, size_t count)
{
    history *const whole = &process->heap_history;
    for (size_t index = 0; index < count; index++) {
        add_stack(all, process, &stacks[index].stack);
        add_holding(&process->heap, &stacks[index].stack.held);
    }
    if (count)
        qsort(stacks, count, sizeof *stacks, by_line_and_size);
    for (size_t first = 0, next; first < count; first = next) {
        heap_reading sum = stacks[first];
        for (next = first + 1; next < count && by_line(&sum, &stacks[next]) == 0; next++) {
            add_holding(&sum.stack.held, &stacks[next].stack.held);
            for (size_t step = 0; step + 1 < whole->count; step++)
                report_add_to(&sum.history[step], stacks[next].history[step]);
        }
        add_line(all, process, &sum, size_of(&stacks[first]));
    }
    whole->points[whole->count - 1].amount = process->heap.live.bytes;
    all->heaps += !process->has_heap;
    process->has_heap = true;
}
