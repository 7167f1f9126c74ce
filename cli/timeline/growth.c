/* Growth is judged by stack, so that of a wrapper's callers only the guilty one is named. Stacks
 * that do not grow by themselves are then judged together: those that differ only in their label,
 * and at last all the small ones of a line. trend.c is the judge. */
#include "cli/timeline/growth.h"

#include "cli/support/text.h"
#include "cli/timeline/trend.h"

#include <fnmatch.h>

enum {
    LEAST_OBJECTS = 16,
    /* A smaller rise is more likely a runtime starting. The least is a share of the heap, within
     * these bounds. */
    LEAST_BYTES = 64 << 10,
    AMPLE_BYTES = 1 << 20,
    SMALL_SHARE = 100,
    LARGE_SHARE = 4,
    PAUSE_SHARE = 12,        /* of the run, for a pause between two steps to be looked into */
    WARM_UP_BYTES = 8 << 20, /* that one stack of Python or the JVM takes as it starts */
    /* Python reuses a few dead floats without its allocator, so a line that only churns is given a
     * little of what another keeps. */
    PYTHON_STRAY_SHARE = 50,
};

/* What one stack gained, in some processes. */
typedef struct growth_part {
    growing_line sum;
    const process_usage *process; /* NULL for the sum over MPI's ranks */
} growth_part;

static void add_part(arena *memory, growing_line *sum, const growing_line *part)
{
    sum->finding.bytes = report_sum(sum->finding.bytes, part->finding.bytes);
    FOR_EACH_AT (share, part->finding.shares)
        report_add_share(memory, &sum->finding, share->rank, share->count, 0);
    sum->from = report_sum(sum->from, part->from);
    sum->final = report_sum(sum->final, part->final);
    sum->bytes_per_second += part->bytes_per_second;
    if (part->highest > sum->highest) {
        sum->highest = part->highest;
        sum->most = part->most;
    }
}

static void record(usage *all, const process_usage *process, report_finding what, measure by,
                   int32_t rank, const trend *found, int64_t final)
{
    const process_usage *const apart = rank == NO_RANK ? process : NULL;
    const uint64_t key[] = {(uintptr_t)what.site, text_digest(what.kind), by, (uintptr_t)apart};
    growth_part *const part =
        map_record(all->memory, &all->growth_by_site, key, sizeof key, sizeof *part);
    if (!part->sum.finding.site) {
        *part = (growth_part){
            {.finding = {.kind = arena_text(all->memory, what.kind), .site = what.site}, .by = by},
            apart};
        ARRAY_ADD(all->memory, all->growth_parts, part);
    }
    what.shares = (share_list){&(report_share){rank, what.count}, 1, 1};
    add_part(all->memory, &part->sum,
             &(growing_line){.finding = what,
                             .from = (uint64_t)found->from,
                             .final = (uint64_t)MAX(final, 0),
                             .bytes_per_second = by == BY_BYTES ? found->per_second : 0,
                             .highest = found->height,
                             .most = found->floors});
}

void growth_judge_objects(usage *all, const logged_line *line)
{
    const trend_rules rules = {BY_OBJECTS, LEAST_OBJECTS, 0, line->end_ns, SECOND_NS};
    const report_finding what = {.kind = line->kind,
                                 .site = line->site,
                                 .count = (uint64_t)line->peak.objects,
                                 .bytes = (uint64_t)line->peak.bytes};
    trend found;
    if (trend_is_growth(&line->floors, &rules, &found))
        record(all, NULL, what, BY_OBJECTS, line->rank, &found, line->final);
}

static bool fits(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* A compiler holds more and more of one input, and the job does not depend on how much. */
static bool is_compiler(const process_usage *process)
{
    return fits(
        "@(cc1|cc1plus|f951|lto1|?(*-)as|?(*-)ld?(.*)|?(ld.)lld|mold|clang?(++)?(-+([0-9]))|"
        "flang*|rustc|cicc|ptxas|cudafe++|nvlink|mcpcom|fortcom|xfortcom)",
        text_base_name(process->program));
}

/* Printing a backtrace reads all of the debug information. */
static bool is_last_words(const process_usage *process, const source_site *site)
{
    bool only_fortrans = site->frames.count > 0, has_entry = false;
    FOR_EACH_AT (frame, site->frames) {
        if (fits("?(_gfortran_)backtrace?(_full|_pcinfo|_symbols)", frame->function) ||
            fits("_gfortran_@(*error*|stop_*)", frame->function) ||
            (state_is_cut_short(process->state) &&
             fits("@(__restore_rt|*_rt_sigreturn)", frame->function)))
            return true;
        has_entry |= text_matches("_gfortran*", frame->function);
        only_fortrans &= frame > site->frames.items ||
                         text_matches("libgfortran*", text_base_name(frame->module));
    }
    /* Without symbols: gfortran's library at work, though the program called none of it. */
    return only_fortrans && !has_entry;
}

/* Whether what @p site takes is taken once, however steadily. */
static bool happens_once(const process_usage *process, const source_site *site)
{
    /* A module's body that runs below the user's line is an import. */
    FOR_EACH_AT (frame, site->frames) {
        if (frame->path == site->at.path)
            break;
        if (strcmp(frame->function, "<module>") == 0)
            return true;
    }
    const bool is_allocators_own = *site->label && !site->frames.count;
    return is_allocators_own ||
           fits("@(MPI_Init?(_thread)|MPI_Session_init|cuInit|cuDevicePrimary*|cuCtxCreate*)",
                site->call) ||
           is_last_words(process, site);
}

/* A point of the history that is judged: some way from one known moment to the next. */
typedef struct moment {
    uint64_t ns;
    size_t from, to; /* steps of the heap's history, or AT_PEAK */
    double part;     /* of the gain between them */
} moment;

#define AT_PEAK HISTORY_POINTS

typedef struct judging {
    usage *all;
    process_usage *process;
    heap_reading *stacks;
    size_t stack_count;
    trend_rules rules;
    size_t count;
    moment moments[2 * HISTORY_POINTS + 1];
    arena scratch;
    ARRAY(struct suspect *) guilty;
} judging;

static int64_t whole_at(const process_usage *process, size_t step)
{
    return step == AT_PEAK ? process->heap.at_peak.bytes
                           : process->heap_history.points[step].amount;
}

/* The step before a pause may have caught a vector that had just been copied, beside its original.
 * So a gain is measured from the lower of that step and the one before it. */
static size_t step_before(size_t step)
{
    return step == AT_PEAK || !step ? step : step - 1;
}

static int64_t stack_at(const judging *work, const heap_reading *stack, size_t step)
{
    return step == AT_PEAK                                 ? stack->stack.held.at_peak.bytes
           : step + 1 == work->process->heap_history.count ? stack->stack.held.live.bytes
                                                           : stack->history[step];
}

/* The block that was allocated last before a pause is often filled at once, while another fills all
 * through it. Gives a @p jump at the start to the stack that fits it, and returns that stack's
 * gain.
 */
static int64_t settle_jump(judging *work, size_t from, size_t to, int64_t jump, int64_t gain)
{
    heap_reading *best = NULL;
    int64_t best_gain = 0;
    for (heap_reading *stack = work->stacks; stack < work->stacks + work->stack_count; stack++) {
        const int64_t own = stack_at(work, stack, to) - stack_at(work, stack, from);
        if (llabs(own - jump) < MIN(jump / 2, llabs(best_gain - jump)) &&
            gain - own >= work->rules.least_rise && !stack->stack.held.untouched_bytes) {
            best = stack;
            best_gain = own;
        }
    }
    if (!best || from + 1 >= work->process->heap_history.count)
        return 0;
    best->history[step_before(from)] = best->history[from] += best_gain;
    return best_gain;
}

/* A block that fills takes no step of the history, since nothing is allocated. But resident memory
 * is also sampled from outside, and tells when the bytes came that the next step found. */
static void add_moment(judging *work, size_t step, uint64_t ns)
{
    const process_usage *const process = work->process;
    const moment last = work->count ? work->moments[work->count - 1] : (moment){ns, step, step, 0};
    int64_t gain = whole_at(process, step) -
                   MIN(whole_at(process, last.to), whole_at(process, step_before(last.to)));
    const bool is_long = gain > 0 && ns > last.ns + work->rules.end_ns / PAUSE_SHARE &&
                         work->rules.end_ns >= SECOND_NS / 2;
    const struct history_point *first = process->resident.points,
                               *end = first + (is_long ? process->resident.count : 0);
    while (first < end && first->ns <= last.ns)
        first++;
    while (end > first && end[-1].ns >= ns)
        end--;
    int64_t highest = 0;
    for (const struct history_point *sample = first; sample < end; sample++)
        highest = MAX(highest, sample->amount);
    if (first < end) {
        const int64_t late = highest - history_at(&process->resident, last.ns + (ns - last.ns) / 2);
        gain -= settle_jump(work, last.to, step, gain - 2 * MIN(MAX(late, 0), gain), gain);
    }
    for (const struct history_point *sample = first; sample < end; sample++) {
        const double to_come = (double)(highest - sample->amount) / (double)gain;
        work->moments[work->count++] = (moment){sample->ns, last.to, step, MAX(1 - to_come, 0)};
    }
    work->moments[work->count++] = (moment){MAX(ns, last.ns), step, step, 0};
}

static void choose_moments(judging *work)
{
    const process_usage *const process = work->process;
    const history *const steps = &process->heap_history;
    for (size_t step = 0; step < steps->count; step++) {
        /* Only the peak knows of a block that filled and was then freed. */
        if (step && process->peak_ns > steps->points[step - 1].ns &&
            process->peak_ns < steps->points[step].ns &&
            whole_at(process, AT_PEAK) / 2 > whole_at(process, step))
            add_moment(work, AT_PEAK, process->peak_ns);
        add_moment(work, step, steps->points[step].ns);
    }
    if (work->count <= HISTORY_POINTS)
        return;
    for (size_t index = 0; index < HISTORY_POINTS; index++)
        work->moments[index] = work->moments[index * (work->count - 1) / (HISTORY_POINTS - 1)];
    work->count = HISTORY_POINTS;
}

/* Stacks that are judged as one. */
typedef struct suspect {
    heap_reading *largest;
    ARRAY(heap_reading *) stacks;
    int64_t bytes[HISTORY_POINTS + 1]; /* by step, and AT_PEAK */
    holding held;
    trend found;
} suspect;

static bool grew(const judging *work, const int64_t *bytes, trend *found)
{
    history held = {work->count, {{0}}};
    for (size_t index = 0; index < work->count; index++) {
        const moment *const at = &work->moments[index];
        const int64_t base = MIN(bytes[at->from], bytes[step_before(at->from)]);
        const double between = at->part * ((double)bytes[at->to] - (double)base) / 2;
        const bool has_gained = at->from != at->to && bytes[at->to] > base;
        held.points[index] = (struct history_point){at->ns, has_gained ? base + 2 * (int64_t)between
                                                                       : bytes[at->from]};
    }
    return trend_is_growth(&held, &work->rules, found);
}

static int64_t height_of(const judging *work, const heap_reading *stack)
{
    int64_t height = heap_size_of(&stack->stack.held);
    for (size_t step = 0; step + 1 < work->process->heap_history.count; step++)
        height = MAX(height, stack->history[step]);
    return height;
}

static void add_to_suspect(judging *work, suspect *sum, heap_reading *stack)
{
    const size_t present = work->process->heap_history.count - 1;
    if (!sum->largest || height_of(work, stack) > height_of(work, sum->largest))
        sum->largest = stack;
    ARRAY_ADD(&work->scratch, sum->stacks, stack);
    holding_add(&sum->held, &stack->stack.held);
    for (size_t step = 0; step < present; step++)
        report_add_to(&sum->bytes[step], stack->history[step]);
    sum->bytes[present] = sum->held.live.bytes;
    sum->bytes[AT_PEAK] = sum->held.at_peak.bytes;
}

typedef enum grouping {
    BY_LABEL_AND_CALLERS,
    BY_CALLERS,
    SMALL_ONES_TOGETHER,
} grouping;

/* @p open has the line's stacks that have not been found to grow, and loses those that are. */
static void judge_round(judging *work, heap_reading **open, size_t *count, grouping way)
{
    map by_key = {0};
    ARRAY(suspect *) suspects = {0};
    for (size_t index = 0; index < *count; index++) {
        const source_site *const site = open[index]->stack.site;
        const uint64_t key[] = {
            way == SMALL_ONES_TOGETHER ? 0 : callers_digest(&work->all->callers, site),
            way == BY_LABEL_AND_CALLERS ? text_digest(site->label) : 0};
        suspect *const sum = map_record(&work->scratch, &by_key, key, sizeof key, sizeof *sum);
        if (!sum->largest)
            ARRAY_ADD(&work->scratch, suspects, sum);
        add_to_suspect(work, sum, open[index]);
    }
    *count = 0;
    FOR_EACH (each, suspects) {
        if (grew(work, each->bytes, &each->found)) {
            ARRAY_ADD(&work->scratch, work->guilty, each);
            continue;
        }
        /* Large ones that come one after another are the phases of a set-up. */
        const bool is_cleared =
            way == BY_CALLERS && heap_size_of(&each->held) >= LARGE_SHARE * work->rules.least_rise;
        for (size_t index = 0; !is_cleared && index < each->stacks.count; index++)
            open[(*count)++] = each->stacks.items[index];
    }
}

static void judge_line(judging *work, heap_reading *stacks, size_t count)
{
    int64_t height = 0;
    for (size_t index = 0; index < count; index++)
        report_add_to(&height, height_of(work, &stacks[index]));
    if (height < work->rules.least_rise)
        return;
    heap_reading **const open = arena_new(&work->scratch, count * sizeof(void *));
    /* An import runs the constructors of libraries, with small stacks by the thousand. */
    const source_site *const site = stacks->stack.site;
    const bool is_imported = strcmp(site->at.function, "<module>") == 0 && site->callers.count;
    const heap_reading *const end = stacks + count;
    for (count = 0; stacks < end; stacks++)
        if (!is_imported || !stacks->is_group)
            open[count++] = stacks;
    for (grouping way = 0; way <= (is_imported ? BY_CALLERS : SMALL_ONES_TOGETHER); way++)
        judge_round(work, open, &count, way);
}

static int64_t gain_of(const suspect *grown)
{
    return grown->found.height - grown->found.from;
}

static void convict(judging *work, const suspect *grown)
{
    /* The stack that gained most, which need not hold most. */
    heap_reading *named = grown->largest;
    const size_t middle = (work->process->heap_history.count - 1) / 2;
    FOR_EACH (stack, grown->stacks)
        if (height_of(work, stack) - stack->history[middle] >
            height_of(work, named) - named->history[middle])
            named = stack;
    const source_site *site = named->stack.site;
    const bool is_runtimes_own =
        !site->at.line && fits("@(?(lib)python[0-9]*|libjvm.so)", text_base_name(site->at.module));
    if (happens_once(work->process, site) || (is_runtimes_own && gain_of(grown) < WARM_UP_BYTES))
        return;
    FOR_EACH (stack, grown->stacks) {
        if (*site->label && strcmp(site->label, stack->stack.site->label) != 0) {
            source_site *const unlabelled = arena_copy(work->all->memory, site, sizeof *site);
            unlabelled->label = "";
            site = unlabelled;
        }
    }
    level peak = level_max(grown->held.live, grown->held.at_peak); /* a history has no blocks */
    for (size_t step = 0; step < work->process->heap_history.count; step++)
        peak.bytes = MAX(peak.bytes, grown->bytes[step]);
    double heights = 0;
    FOR_EACH (stack, grown->stacks)
        heights += (double)height_of(work, stack);
    FOR_EACH (stack, grown->stacks)
        stack->stack.held.bytes_per_second =
            grown->found.per_second * (double)height_of(work, stack) / heights;
    work->process->heap.bytes_per_second += grown->found.per_second;
    const report_finding what = {.kind = named->kind,
                                 .site = site,
                                 .count = (uint64_t)peak.objects,
                                 .bytes = (uint64_t)peak.bytes};
    record(work->all, work->process, what, BY_BYTES, work->process->rank, &grown->found,
           grown->held.live.bytes);
}

/* An interpreter frees everything before it ends, which can take a while. */
static uint64_t end_of_work(const process_usage *process)
{
    const struct history_point *const points = process->heap_history.points;
    size_t step = process->heap_history.count - 1;
    const uint64_t earliest_ns = points[step].ns - points[step].ns / LARGE_SHARE;
    while (process->state == STATE_FINISHED && step > 1 && points[step - 1].ns >= earliest_ns &&
           points[step - 1].amount >= points[step].amount &&
           points[step - 2].amount >= points[step - 1].amount)
        step--;
    /* A heap that was level until then is still at work. */
    while (step + 1 < process->heap_history.count && step &&
           points[step].amount == points[step - 1].amount)
        step++;
    return points[step].ns;
}

void growth_judge_heap(usage *all, process_usage *process, heap_reading *stacks, size_t count)
{
    const int64_t peak = process->heap.at_peak.bytes;
    const bool ends_at_once = process->state == STATE_FINISHED && process->rank == NO_RANK;
    judging work = {.all = all,
                    .process = process,
                    .stacks = stacks,
                    .stack_count = count,
                    .rules = {.by = BY_BYTES,
                              .least_rise = MAX(LEAST_BYTES, MIN(peak / SMALL_SHARE, AMPLE_BYTES)),
                              .large = MAX(peak / LARGE_SHARE, 1),
                              .end_ns = end_of_work(process),
                              .ending_ns = ends_at_once ? SECOND_NS / 4 : SECOND_NS}};
    if (is_compiler(process))
        return;
    choose_moments(&work);
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && heap_compare_lines(&stacks[first], &stacks[next]) == 0)
            next++;
        judge_line(&work, &stacks[first], next - first);
    }
    int64_t most = 0;
    FOR_EACH (grown, work.guilty)
        most = MAX(most, gain_of(grown));
    FOR_EACH (grown, work.guilty)
        if (*grown->largest->stack.site->at.module || gain_of(grown) >= most / PYTHON_STRAY_SHARE)
            convict(&work, grown);
    arena_free(&work.scratch);
}

typedef struct closing {
    report *job;
    usage *all;
    map listed; /* lines and kinds */
} closing;

static void list_entry(void *context, const source_site *site, const weighed_stack *parts,
                       size_t count)
{
    closing *const work = context;
    arena *const memory = work->all->memory;
    growing_line *const line = arena_new(memory, sizeof *line);
    /* The only caller of a wrapper that grows is told from those that merely hold. */
    const source_site *const listed =
        map_find(&work->all->growing_entries, &parts->site, sizeof(void *));
    if (count == 1 && !site->via.count && listed && listed->via.count &&
        !listed->has_other_callers) {
        source_site *const copy = arena_copy(memory, site, sizeof *site);
        copy->via = listed->via;
        site = copy;
    }
    line->finding =
        (report_finding){.problem = "growth", .kind = parts->kind, .detail = "", .site = site};
    line->by = ((const growing_line *)parts->owner)->by;
    for (size_t index = 0; index < count; index++)
        add_part(memory, line, parts[index].owner);
    report_merge_shares(&line->finding.shares);
    const uint64_t key[] = {site->place, text_digest(parts->kind)};
    if (line->by == BY_BYTES)
        *map_slot(memory, &work->listed, key, sizeof key) = line;
    else if (map_find(&work->listed, key, sizeof key))
        return;
    if (!report_suppresses(work->job, &line->finding))
        ARRAY_ADD(memory, work->all->growth, line);
}

static int largest_first(const void *left_slot, const void *right_slot)
{
    const growing_line *left = *(growing_line *const *)left_slot;
    const growing_line *right = *(growing_line *const *)right_slot;
    int order = ORDER(right->by, left->by);
    if (!order)
        order = left->by == BY_BYTES ? ORDER(right->finding.bytes, left->finding.bytes)
                                     : ORDER(right->finding.count, left->finding.count);
    order = order ?: report_compare_frames(&left->finding.site->at, &right->finding.site->at);
    return order ?: strcmp(left->finding.kind, right->finding.kind);
}

void growth_close(report *job, usage *all)
{
    uint64_t longest_ns = 0;
    FOR_EACH (process, all->processes)
        longest_ns = MAX(longest_ns, usage_lifetime_ns(process));
    closing work = {job, all, {0}};
    weighed_stack *const parts = memory_new(all->growth_parts.count + 1, sizeof *parts);
    static const measure order[] = {BY_BYTES, BY_OBJECTS};
    for (size_t turn = 0; turn < COUNT_OF(order); turn++) {
        size_t count = 0;
        FOR_EACH (part, all->growth_parts) {
            growing_line *const sum = &part->sum;
            /* A tool that the job ran and outlived would need no more in a longer run. */
            const bool is_tool = part->process && part->process->state == STATE_FINISHED &&
                                 usage_lifetime_ns(part->process) < longest_ns / 2;
            const uint64_t height = sum->by == BY_BYTES ? sum->finding.bytes : sum->finding.count;
            if (sum->by == order[turn] && !is_tool)
                parts[count++] = (weighed_stack){sum->finding.site,
                                                 sum->finding.kind,
                                                 (int64_t)(height - MIN(sum->from, height)),
                                                 sum,
                                                 0,
                                                 NULL};
        }
        callers_divide(&all->callers, parts, count, 0, list_entry, &work);
    }
    memory_free(parts);
    ARRAY_SORT(all->growth, largest_first);
}
