/* Adds each process's heap to the job's, stack by stack, and in the end divides that into the
 * entries that a report lists. */
#include "cli/timeline/usage.h"

#include "cli/support/text.h"
#include "cli/timeline/growth.h"

enum {
    LEAST_SHARE = 100 /* of the heap, for a caller to get an entry of its own */
};

typedef struct rank_range {
    int32_t first, last;
} rank_range;

typedef ARRAY(rank_range) rank_ranges;

/* One kind of memory from one stack, in all processes. */
typedef struct job_stack {
    heap_stack stack;
    const char *kind;
    rank_ranges ranks; /* in which it held something at the peak */
} job_stack;

/* Files come by rising rank, so a stack that all ranks have takes one range. */
static void add_ranks(arena *memory, rank_ranges *ranges, rank_range added)
{
    rank_range *const last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
    if (last && added.first >= last->first && added.first <= (int64_t)last->last + 1)
        last->last = MAX(last->last, added.last);
    else
        ARRAY_ADD(memory, *ranges, added);
}

static void add_stack(usage *all, const process_usage *process, const heap_reading *part)
{
    const uint64_t key[] = {(uintptr_t)part->stack.site, text_digest(part->kind)};
    job_stack *const sum =
        map_record(all->memory, &all->stacks_by_site, key, sizeof key, sizeof *sum);
    if (!sum->kind) {
        sum->stack.site = part->stack.site;
        sum->kind = arena_text(all->memory, part->kind);
        ARRAY_ADD(all->memory, all->stacks, &sum->stack);
    }
    holding_add(&sum->stack.held, &part->stack.held);
    holding_add(&all->heap, &part->stack.held);
    if (part->stack.held.at_peak.bytes)
        add_ranks(all->memory, &sum->ranks, (rank_range){process->rank, process->rank});
    if (all->keeps_shares)
        ARRAY_ADD(all->memory, all->shares, (heap_share){process, part->stack});
}

static holding held_by(const weighed_stack *stacks, size_t count)
{
    holding sum = {0};
    for (size_t index = 0; index < count; index++)
        holding_add(&sum, &((const heap_stack *)stacks[index].owner)->held);
    return sum;
}

typedef struct choosing {
    usage *all;
    process_usage *process;
} choosing;

static int64_t top_bytes(const process_usage *process, const holding *held)
{
    return process->top_is_of_peak ? held->at_peak.bytes : held->live.bytes;
}

static void keep_if_large(void *context, const source_site *site, const weighed_stack *stacks,
                          size_t count)
{
    const choosing *const work = context;
    struct process_line *const top = work->process->top;
    const holding held = held_by(stacks, count);
    size_t place = 0;
    while (place < USAGE_TOP_LINES &&
           top_bytes(work->process, &top[place].held) >= top_bytes(work->process, &held))
        place++;
    if (place == USAGE_TOP_LINES)
        return;
    usage *const all = work->all;
    const uint64_t key[] = {(uintptr_t)site, text_digest(stacks->kind)};
    heap_line *const line =
        map_record(all->memory, &all->lines_by_site, key, sizeof key, sizeof *line);
    if (!line->finding.site)
        line->finding =
            (report_finding){.kind = arena_text(all->memory, stacks->kind), .site = site};
    memmove(&top[place + 1], &top[place], (USAGE_TOP_LINES - 1 - place) * sizeof *top);
    top[place] = (struct process_line){line, held};
}

void heap_add(usage *all, process_usage *process, heap_reading *stacks, size_t count)
{
    for (size_t index = 0; index < count; index++)
        holding_add(&process->heap, &stacks[index].stack.held);
    struct history_point *const present =
        &process->heap_history.points[process->heap_history.count - 1];
    present->amount = process->heap.live.bytes;
    /* What a finished process does after its last step is haft's own checking. */
    if (process->state != STATE_FINISHED)
        present->ns = usage_lifetime_ns(process);
    if (count)
        qsort(stacks, count, sizeof *stacks, heap_compare_lines);
    growth_judge_heap(all, process, stacks, count);

    /* A program that ends itself after a refusal may have freed everything on its way out. */
    process->top_is_of_peak = process->refused.bytes && !state_may_run(process->state) &&
                              process->heap.live.bytes < process->heap.at_peak.bytes / 4 * 3;
    weighed_stack *const weighed = memory_new(count + 1, sizeof *weighed);
    for (size_t index = 0; index < count; index++) {
        heap_stack *const stack = &stacks[index].stack;
        add_stack(all, process, &stacks[index]);
        weighed[index] = (weighed_stack){
            stack->site, stacks[index].kind,           top_bytes(process, &stack->held),
            stack,       stack->held.bytes_per_second, NULL};
    }
    callers_divide(&all->callers, weighed, count, top_bytes(process, &process->heap) / LEAST_SHARE,
                   keep_if_large, &(choosing){all, process});
    memory_free(weighed);
    all->heaps += !process->has_heap;
    process->has_heap = true;
}

static int by_first_rank(const void *left, const void *right)
{
    return ORDER(((const rank_range *)left)->first, ((const rank_range *)right)->first);
}

static void list_line(void *context, const source_site *site, const weighed_stack *stacks,
                      size_t count)
{
    usage *const all = context;
    heap_line *const line = arena_new(all->memory, sizeof *line);
    line->finding =
        (report_finding){.problem = "peak", .kind = stacks->kind, .detail = "", .site = site};
    line->held = held_by(stacks, count);
    ARRAY_ADD(all->memory, all->lines, line);
    for (const weighed_stack *each = stacks; each < stacks + count; each++)
        if (each->rate > 0)
            *map_slot(all->memory, &all->growing_entries, &each->site, sizeof(void *)) =
                (void *)site;

    arena scratch = {0};
    rank_ranges ranges = {0};
    for (size_t index = 0; index < count; index++)
        FOR_EACH (range, ((const job_stack *)stacks[index].owner)->ranks)
            add_ranks(&scratch, &ranges, range);
    ARRAY_SORT(ranges, by_first_rank);
    int64_t next = NO_RANK;
    FOR_EACH (range, ranges)
        for (next = MAX(next, range.first); next <= range.last; next++)
            ARRAY_ADD(all->memory, line->finding.shares, (report_share){(int32_t)next, 1});
    arena_free(&scratch);
}

static int by_peak(const void *left_slot, const void *right_slot)
{
    const heap_line *left = *(heap_line *const *)left_slot;
    const heap_line *right = *(heap_line *const *)right_slot;
    int order = ORDER(right->held.at_peak.bytes, left->held.at_peak.bytes);
    order = order ?: report_compare_frames(&left->finding.site->at, &right->finding.site->at);
    return order ?: strcmp(left->finding.kind, right->finding.kind);
}

void heap_close(report *job, usage *all)
{
    weighed_stack *const weighed = memory_new(all->stacks.count + 1, sizeof *weighed);
    size_t count = 0;
    FOR_EACH (stack, all->stacks)
        weighed[count++] = (weighed_stack){
            stack->site, ((const job_stack *)stack)->kind, heap_size_of(&stack->held),
            stack,       stack->held.bytes_per_second,     NULL};
    callers_divide(&all->callers, weighed, count, all->heap.at_peak.bytes / LEAST_SHARE, list_line,
                   all);
    memory_free(weighed);
    ARRAY_SORT(all->lines, by_peak);
    growth_close(job, all);
}
