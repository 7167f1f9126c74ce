/* Lays out haft top: a summary, the ranks, the lines, and the live objects. Without --heap the
 * lines are those that hold objects. */
#include "cli/top/frame.h"

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"

#define SHOWN_KINDS 8

typedef struct top_line {
    const report_finding *finding;
    const holding *held; /* NULL for a line of objects */
} top_line;

static bool is_done(const process_usage *process)
{
    return !state_may_run(process->state) && !state_is_cut_short(process->state);
}

static int by_rank_memory(const void *left_slot, const void *right_slot, void *by_rate)
{
    const process_usage *left = *(process_usage *const *)left_slot;
    const process_usage *right = *(process_usage *const *)right_slot;
    int order = ORDER(is_done(left), is_done(right));
    if (!order && *(bool *)by_rate)
        order = ORDER(usage_rate(right), usage_rate(left));
    order = order ? order : ORDER(usage_held(right), usage_held(left));
    return order ? order : ORDER(left->rank, right->rank);
}

static int by_line_memory(const void *left_slot, const void *right_slot, void *by_rate)
{
    const top_line *left = left_slot;
    const top_line *right = right_slot;
    const int order =
        *(bool *)by_rate ? ORDER(right->held->bytes_per_second, left->held->bytes_per_second) : 0;
    return order ? order : ORDER(right->held->live.bytes, left->held->live.bytes);
}

/* What is still live says little once every process has ended in order. */
static int by_line_peak(const void *left_slot, const void *right_slot)
{
    const top_line *left = left_slot;
    const top_line *right = right_slot;
    return ORDER(right->held->at_peak.bytes, left->held->at_peak.bytes);
}

size_t top_row_count(const top_view *view, top_table table)
{
    return table == TOP_RANKS ? view->ranks.count : view->lines.count;
}

/* A number by which a row is found again in the next reading of the folder. */
static uint64_t identity(const top_view *view, top_table table, size_t row)
{
    if (table == TOP_RANKS)
        return view->ranks.items[row]->started_ns + (uint64_t)view->ranks.items[row]->pid;
    const report_finding *const finding = view->lines.items[row].finding;
    return text_hash(callers_identity(finding->site), finding->kind, strlen(finding->kind));
}

static void list_lines(top_view *view, const usage *all)
{
    FOR_EACH (line, all->lines)
        if (line->held.live.bytes || line->held.at_peak.bytes)
            ARRAY_ADD(&view->memory, view->lines, (top_line){&line->finding, &line->held});
}

static void fill(top_view *view, const report *job)
{
    const usage *const all = job->usage;
    view->job = job;
    view->ranks.count = view->lines.count = 0;
    FOR_EACH (process, all->processes)
        ARRAY_ADD(&view->memory, view->ranks, process);
    list_lines(view, all);
    if (job->gpu)
        list_lines(view, &job->gpu->sum);
    if (view->ranks.count)
        qsort_r(view->ranks.items, view->ranks.count, sizeof(void *), by_rank_memory,
                &view->by_rate);
    /* Ranks that are done come last. */
    if (view->lines.count && !view->by_rate && view->ranks.count && is_done(*view->ranks.items))
        qsort(view->lines.items, view->lines.count, sizeof(top_line), by_line_peak);
    else if (view->lines.count)
        qsort_r(view->lines.items, view->lines.count, sizeof(top_line), by_line_memory,
                &view->by_rate);
    FOR_EACH (finding, job->unfinished)
        ARRAY_ADD(&view->memory, view->lines, (top_line){finding, NULL});
}

void top_show(top_view *view, const report *job)
{
    /* The choice follows its rank or line. But on the first row it stays there, unless that is
     * open. */
    bool follows[TOP_TABLES];
    uint64_t followed[TOP_TABLES];
    for (top_table table = 0; table < TOP_TABLES; table++) {
        follows[table] = top_row_count(view, table) && (view->chosen[table] || view->shows_details);
        followed[table] = follows[table] ? identity(view, table, view->chosen[table]) : 0;
    }
    fill(view, job);
    for (top_table table = 0; table < TOP_TABLES; table++) {
        view->chosen[table] = 0;
        for (size_t row = 0; follows[table] && row < top_row_count(view, table); row++)
            if (identity(view, table, row) == followed[table])
                view->chosen[table] = row;
    }
}

#define add_row(frame, style, ...)                              \
    ARRAY_ADD(&(frame)->memory, (frame)->rows,                  \
              (top_row){style, text_printable(&(frame)->memory, \
                                              arena_format(&(frame)->memory, __VA_ARGS__))})

static void add_objects(top_frame *frame, const report *job)
{
    struct {
        const char *name;
        uint64_t count;
    } kinds[SHOWN_KINDS] = {0};
    FOR_EACH (finding, job->unfinished) {
        size_t kind = 0;
        while (kind + 1 < SHOWN_KINDS && kinds[kind].name && kinds[kind].name != finding->kind)
            kind++;
        kinds[kind].name =
            kinds[kind].name && kinds[kind].name != finding->kind ? "other" : finding->kind;
        kinds[kind].count = report_sum(kinds[kind].count, finding->count);
    }
    const char *text = "";
    for (size_t kind = 0; kind < SHOWN_KINDS && kinds[kind].name; kind++)
        text =
            arena_format(&frame->memory, "%s%s%s %s", text, kind ? ", " : "",
                         units_count(&frame->memory, (int64_t)kinds[kind].count), kinds[kind].name);
    add_row(frame, ROW_PLAIN, "Live objects: %s", *text ? text : "none");
}

static void add_devices(top_frame *frame, const gpu_usage *gpu)
{
    arena *const from = &frame->memory;
    const device_use *fullest = NULL;
    FOR_EACH (device, gpu->devices)
        if (device->used &&
            (!fullest || device->capacity - device->used < fullest->capacity - fullest->used))
            fullest = device;
    add_row(frame, ROW_PLAIN, "Devices: %s now, %s at the peaks; pinned: %s now",
            units_bytes(from, gpu->device_live), units_bytes(from, gpu->device_peak),
            units_bytes(from, gpu->pinned_live));
    if (fullest)
        add_row(frame, ROW_PLAIN, "%s, device %d: %s in use, of %s",
                words_process(from, &fullest->held), (int)fullest->number,
                units_bytes(from, fullest->used), units_bytes(from, fullest->capacity));
}

static void add_summary(top_frame *frame, const report *job)
{
    arena *const from = &frame->memory;
    const usage *const all = job->usage;
    const process_usage *const largest = usage_largest(all);
    add_row(frame, ROW_TITLE, "haft top: %s%s%s",
            largest ? words_states(from, all) : "no process yet", *job->command ? " - " : "",
            job->command);
    if (job->errors.count)
        add_row(frame, ROW_ALERT, "%s", job->errors.items[0]);
    if (!largest)
        return;
    const process_usage *const blamed = usage_first_to_blame(all);
    if (blamed && blamed->resident.count)
        add_row(frame, ROW_ALERT, "%s%s%s", words_end(from, blamed),
                *words_evidence(from, blamed) ? "; " : "", words_evidence(from, blamed));
    if (blamed && blamed->refused.site && usage_is_out_of_memory(blamed))
        add_row(frame, ROW_ALERT, "  refused at %s", words_line(from, blamed->refused.site));
    if (*words_followers(from, all))
        add_row(frame, ROW_PLAIN, "%s", words_followers(from, all));
    if (all->heaps)
        add_row(frame, ROW_PLAIN, "Heap%s: %s now, %s at the peaks  %s",
                all->sampled ? " (estimated)" : "", units_bytes(from, all->heap.live.bytes),
                units_bytes(from, all->heap.at_peak.bytes),
                words_rate(from, all->heap.bytes_per_second));
    else
        add_row(frame, ROW_PLAIN,
                "Heap: not followed; haft run --heap names the lines that hold it");
    if (all->highest_resident)
        add_row(frame, ROW_PLAIN, "Resident peaks: %s in %s; %s%s on all of %s",
                units_bytes(from, all->highest_resident->peak_resident),
                words_process(from, all->highest_resident),
                all->fullest_host->is_measured ? "" : "at least ",
                units_bytes(from, all->fullest_host->peak_bytes), all->fullest_host->name);
    if (job->gpu)
        add_devices(frame, job->gpu);
    const process_usage *const nearest = all->soonest_full ? all->soonest_full : largest;
    if (nearest->limits[nearest->limit])
        add_row(frame, ROW_PLAIN, "%s: %s", words_process(from, nearest),
                words_limit(from, nearest));
    add_objects(frame, job);
}

static void add_rank(top_frame *frame, row_style style, const process_usage *process)
{
    arena *const from = &frame->memory;
    const int64_t limit = process->limit == HAFT_LIMIT_HOST ? 0 : process->limits[process->limit];
    add_row(frame, style, "%6s %-8s %9s %9s %11s %9s %8s  %s",
            process->rank == NO_RANK ? "-" : arena_format(from, "%d", (int)process->rank),
            state_name(process->state),
            process->has_heap ? units_bytes(from, process->heap.live.bytes) : "-",
            process->resident.count ? units_bytes(from, history_latest(&process->resident)) : "-",
            words_rate(from, usage_rate(process)), limit ? units_bytes(from, limit) : "-",
            process->seconds_left ? units_time(from, (uint64_t)(1e9 * process->seconds_left)) : "-",
            process->rank == NO_RANK ? words_process(from, process) : process->host);
}

static void add_line(top_frame *frame, row_style style, const top_line *line)
{
    arena *const from = &frame->memory;
    const report_finding *const finding = line->finding;
    /* A long path would push the line's number off the screen. */
    source_site site = *finding->site;
    site.at.file = text_base_name(site.at.file);
    source_frame *const via = arena_new(from, site.via.count * sizeof *via);
    for (size_t index = 0; index < site.via.count; index++) {
        via[index] = site.via.items[index];
        via[index].file = text_base_name(via[index].file);
    }
    site.via.items = via;
    if (line->held)
        add_row(frame, style, "%9s %11s %9s  %s%s", units_bytes(from, line->held->live.bytes),
                words_rate(from, line->held->bytes_per_second),
                units_bytes(from, line->held->at_peak.bytes),
                strcmp(finding->kind, "memory") == 0 ? ""
                                                     : arena_format(from, "%s: ", finding->kind),
                words_line(from, &site));
    else
        add_row(frame, style, "%9s %-21s  %s", units_count(from, (int64_t)finding->count),
                finding->kind, words_place(from, &site.at));
}

static void add_table(top_frame *frame, const top_view *view, top_table table, size_t height)
{
    const size_t count = top_row_count(view, table);
    if (count == 0 || height < 3)
        return;
    const size_t shown = count < height - 2 ? count : height - 2;
    const size_t first = view->chosen[table] < shown ? 0 : view->chosen[table] - shown + 1;
    const char *const part = shown < count ? arena_format(&frame->memory, "  (%zu-%zu of %zu)",
                                                          first + 1, first + shown, count)
                                           : "";
    add_row(frame, ROW_PLAIN, "%s", "");
    if (table == TOP_RANKS)
        add_row(frame, ROW_HEADING, "%6s %-8s %9s %9s %11s %9s %8s  HOST%s", "RANK", "STATE",
                "HEAP", "RESIDENT", "GROWTH", "LIMIT", "FULL IN", part);
    else
        add_row(frame, ROW_HEADING, "%9s %11s %9s  LINE%s", "LIVE", "GROWTH", "AT PEAK", part);
    for (size_t row = first; row < first + shown; row++) {
        const row_style style =
            table == view->active && row == view->chosen[table] ? ROW_CHOSEN : ROW_PLAIN;
        if (table == TOP_RANKS)
            add_rank(frame, style, view->ranks.items[row]);
        else
            add_line(frame, style, &view->lines.items[row]);
    }
}

static void add_stack(top_frame *frame, const top_line *line)
{
    arena *const from = &frame->memory;
    const source_site *const site = line->finding->site;
    const char *const ranks = words_ranges(from, line->finding->shares);
    add_line(frame, ROW_HEADING, line);
    if (*ranks)
        add_row(frame, ROW_PLAIN, "  on ranks     %s", ranks);
    add_row(frame, ROW_PLAIN, "  created at   %s", words_line(from, site));
    FOR_EACH_AT (caller, site->callers)
        add_row(frame, ROW_PLAIN, "  called from  %s", words_place(from, caller));
}

static void add_process(top_frame *frame, const usage *all, const process_usage *process)
{
    arena *const from = &frame->memory;
    add_row(frame, ROW_HEADING, "%s, %s: %s", words_process(from, process),
            state_name(process->state), words_held(from, all, process));
    add_row(frame, ROW_PLAIN, "%s%s", words_limit(from, process), words_time_left(from, process));
    for (size_t index = 0; index < USAGE_TOP_LINES && process->top[index].line; index++)
        add_line(frame, ROW_PLAIN,
                 &(top_line){&process->top[index].line->finding, &process->top[index].held});
}

top_frame top_draw(const top_view *view, size_t height)
{
    top_frame frame = {0};
    add_summary(&frame, view->job);
    if (view->shows_details && top_row_count(view, view->active)) {
        add_row(&frame, ROW_PLAIN, "%s", "");
        if (view->active == TOP_RANKS)
            add_process(&frame, view->job->usage, view->ranks.items[view->chosen[TOP_RANKS]]);
        else
            add_stack(&frame, &view->lines.items[view->chosen[TOP_LINES]]);
    } else if (frame.rows.count < height) {
        /* Each table may have half of the room, and what the other leaves. */
        const size_t room = height - frame.rows.count;
        const size_t lines = view->lines.count ? view->lines.count + 2 : 0;
        add_table(&frame, view, TOP_RANKS, room - (lines < room / 2 ? lines : room / 2));
        add_table(&frame, view, TOP_LINES, height - frame.rows.count);
    }
    frame.rows.count = MIN(frame.rows.count, height);
    return frame;
}
