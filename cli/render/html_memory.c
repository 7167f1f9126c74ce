/* The section on the processes' memory: over time, and side by side. */
#include "cli/render/html_page.h"

enum {
    TIME_STEPS = 120,
    RANK_COLUMNS = 200,
    LISTED_PROCESSES = 8,
};

enum {
    RESIDENT,
    HEAP
};

static chart *new_chart(page *to, const char *title, size_t steps)
{
    chart *const drawn = arena_new(&to->memory, sizeof *drawn);
    *drawn = (chart){.title = title, .by = BY_BYTES, .count = 2};
    drawn->curves[RESIDENT] = (curve){"resident", "total", true, steps, {0}, 0};
    drawn->curves[HEAP] = (curve){"heap", "c1", true, steps, {0}, 0};
    return drawn;
}

void html_add_history(curve *sum, uint64_t step_ns, const process_usage *process,
                      uint64_t origin_ns, const history *line, struct history_point peak)
{
    const uint64_t start_ns = process->started_ns - origin_ns;
    const uint64_t lifetime_ns = usage_lifetime_ns(process);
    const uint64_t peak_step = (start_ns + MIN(peak.ns, lifetime_ns)) / step_ns;
    const uint64_t last_step =
        state_may_run(process->state) ? UINT64_MAX : (start_ns + lifetime_ns) / step_ns;
    for (uint64_t step = start_ns / step_ns; step < sum->count && step <= last_step; step++) {
        const int64_t amount = history_at(line, (step + 1) * step_ns - start_ns);
        report_add_to(&sum->values[step],
                      step == peak_step ? peak.amount : MIN(amount, peak.amount));
    }
}

/* The time of the resident peak is not kept, so it goes with the highest sample. */
static void add_process(chart *drawn, const process_usage *process, uint64_t origin_ns)
{
    struct history_point most = {0};
    for (size_t point = 0; point < process->resident.count; point++)
        if (process->resident.points[point].amount >= most.amount)
            most = process->resident.points[point];
    html_add_history(&drawn->curves[RESIDENT], drawn->step, process, origin_ns, &process->resident,
                     (struct history_point){most.ns, process->peak_resident});
    html_add_history(&drawn->curves[HEAP], drawn->step, process, origin_ns, &process->heap_history,
                     (struct history_point){process->peak_ns, process->heap.at_peak.bytes});
}

static void put_over_time(page *to, const char *title, const process_usage *const *processes,
                          size_t count)
{
    uint64_t origin_ns = UINT64_MAX;
    uint64_t end_ns = 0;
    for (size_t index = 0; index < count; index++) {
        const uint64_t start_ns = processes[index]->started_ns;
        const uint64_t last_ns = report_sum(start_ns, usage_lifetime_ns(processes[index]));
        origin_ns = MIN(start_ns, origin_ns);
        end_ns = MAX(last_ns, end_ns);
    }
    if (end_ns <= origin_ns)
        return;
    chart *const drawn = new_chart(to, title, TIME_STEPS);
    drawn->step = (end_ns - origin_ns) / TIME_STEPS + 1;
    for (size_t index = 0; index < count; index++)
        add_process(drawn, processes[index], origin_ns);
    for (size_t index = 0; index < drawn->count; index++)
        drawn->curves[index].last = drawn->curves[index].values[TIME_STEPS - 1];
    /* Only a cgroup limits resident memory, and that of all its processes together. */
    bool one_cgroup = count == to->job->usage->processes.count;
    for (size_t index = 0; index < count; index++)
        one_cgroup &= processes[index]->cgroup == processes[0]->cgroup &&
                      processes[index]->kernel == processes[0]->kernel;
    drawn->limit = one_cgroup ? processes[0]->limits[HAFT_LIMIT_CGROUP] : 0;
    html_chart(to, drawn);
}

/* A column has the highest of its ranks, so one odd rank among thousands still shows. */
static void put_over_ranks(page *to, const usage *all)
{
    const uint64_t ranks = (uint64_t)to->ranks.items[to->ranks.count - 1] + 1;
    const uint64_t step = (ranks + RANK_COLUMNS - 1) / RANK_COLUMNS;
    chart *const drawn =
        new_chart(to, "Each rank at its peak", (size_t)((ranks + step - 1) / step));
    drawn->over_ranks = true;
    drawn->step = step;
    FOR_EACH (process, all->processes) {
        const int64_t peaks[] = {
            [RESIDENT] = process->peak_resident, [HEAP] = process->heap.at_peak.bytes};
        for (size_t kind = 0; process->rank >= 0 && kind < COUNT_OF(peaks); kind++) {
            int64_t *const column = &drawn->curves[kind].values[(uint64_t)process->rank / step];
            *column = MAX(peaks[kind], *column);
        }
    }
    html_chart(to, drawn);
}

/* Nearly always the resident peak, which is also what names the largest process in the summary. */
static int64_t peak_of(const process_usage *process)
{
    return MAX(process->heap.at_peak.bytes, process->peak_resident);
}

static int highest_first(const void *left_slot, const void *right_slot)
{
    const process_usage *left = *(process_usage *const *)left_slot;
    const process_usage *right = *(process_usage *const *)right_slot;
    const int order = ORDER(peak_of(right), peak_of(left));
    return order ? order : ORDER(left->rank, right->rank);
}

static void put_row(page *to, const char *name, const process_usage *process,
                    const process_usage *first, double full)
{
    const bool has_heap = to->job->usage->heaps > 0;
    const bool followed = first && usage_followed(process, first);
    html_put(to,
             "<tr><th scope=\"row\">%s%s</th><td class=\"%s\">%s%s</td><td class=\"wide\">"
             "<div class=\"bar\"><i class=\"total\" style=\"width:%.1f%%\"></i>"
             "<i class=\"c1\" style=\"width:%.1f%%\"></i></div></td>",
             name, html_text(to, words_process(&to->memory, process)),
             state_is_cut_short(process->state) && !followed ? "state bad" : "state",
             state_name(process->state), followed ? ", following" : "",
             100 * (double)process->peak_resident / full,
             100 * (double)process->heap.at_peak.bytes / full);
    if (has_heap)
        html_put(to, "<td class=\"n\">%s</td>", html_bytes(to, process->heap.at_peak.bytes));
    html_put(to, "<td class=\"n\">%s</td></tr>\n", html_bytes(to, process->peak_resident));
}

static void put_table(page *to, const process_usage *const *sorted, size_t count)
{
    const size_t listed = MIN(count, LISTED_PROCESSES);
    int64_t full = 1;
    for (size_t index = 0; index < count; index++)
        full = MAX(full, peak_of(sorted[index]));
    html_put(
        to,
        "<table id=\"processes\"><thead><tr><th>%s</th><th>State</th><th class=\"wide\"></th>%s"
        "<th class=\"n\"><i class=\"key total\"></i>Peak resident</th></tr></thead><tbody>\n",
        listed < count ? "Process, of the largest" : "Process",
        to->job->usage->heaps ? "<th class=\"n\"><i class=\"key c1\"></i>Peak heap</th>" : "");
    const process_usage *const first = usage_first_to_blame(to->job->usage);
    if (first)
        put_row(to, "", first, first, (double)full);
    for (size_t index = 0; index < listed; index++)
        if (!first || sorted[index] != first)
            put_row(to, "", sorted[index], first, (double)full);
    if (count / 2 >= listed)
        put_row(to, "the median: ", sorted[count / 2], first, (double)full);
    html_put(to, "</tbody></table>\n");
}

static const char *lead_of(page *to, const process_usage *const *sorted, size_t count)
{
    const usage *const all = to->job->usage;
    const double median = (double)peak_of(sorted[count / 2]);
    const double ratio = median > 0 ? (double)peak_of(sorted[0]) / median : 0;
    return html_format(
        to, "%s%s",
        ratio < 1.5 ? ""
                    : html_format(to, "The peak of %s is %.1f times %s. ",
                                  html_text(to, words_process(&to->memory, sorted[0])), ratio,
                                  count == 2 ? "the other&#39;s" : "the median"),
        !all->heaps    ? "<code>haft run --heap</code> adds the lines that hold the memory."
        : all->sampled ? "The heap&#39;s figures are estimates, from a sample of its blocks."
                       : "");
}

static int fullest_first(const void *left, const void *right)
{
    return ORDER((*(host_usage *const *)right)->peak_bytes,
                 (*(host_usage *const *)left)->peak_bytes);
}

static void put_hosts(page *to, const usage *all)
{
    ARRAY(const host_usage *) hosts = {0};
    FOR_EACH (host, all->hosts)
        ARRAY_ADD(&to->memory, hosts, host);
    ARRAY_SORT(hosts, fullest_first);
    html_put(to, "<div class=\"card\" id=\"hosts\"><h3>The fullest hosts, with shared pages "
                 "once</h3><ol class=\"holders\">\n");
    FOR_FIRST (host, hosts, LISTED_PROCESSES)
        html_holder(to,
                    html_format(to, "%s &ensp;<small>%s</small>", html_text(to, host->name),
                                html_counted(to, host->processes.count, "process")),
                    BY_BYTES, host->peak_bytes, MAX(hosts.items[0]->peak_bytes, 1));
    html_put(to, "</ol>\n");
    html_left_out(to, LISTED_PROCESSES, hosts.count);
    html_put(to, "</div>\n");
}

static void put_one(page *to, const process_usage *process, const char *remark)
{
    html_put(to, "<div class=\"card\">\n");
    put_over_time(
        to, html_format(to, "%s%s", html_text(to, words_process(&to->memory, process)), remark),
        &process, 1);
    html_put(to, "</div>\n");
}

void html_memory(page *to)
{
    const usage *const all = to->job->usage;
    const size_t count = all->processes.count;
    const process_usage **const sorted =
        arena_copy(&to->memory, all->processes.items, count * sizeof(void *));
    qsort(sorted, count, sizeof(void *), highest_first);

    html_section(to, "memory", "Memory", lead_of(to, sorted, count));
    html_put(to, "<div class=\"pair\">\n");
    const process_usage *const first = usage_first_to_blame(all);
    if (first)
        put_one(to, first,
                html_format(to, ", %s",
                            usage_is_out_of_memory(first) ? "out of memory"
                                                          : state_name(first->state)));
    if (!first || first != sorted[0])
        put_one(to, sorted[0], count > 1 ? ", the largest" : "");
    if (count > 1) {
        html_put(to, "<div class=\"card\">\n");
        put_over_time(to, html_format(to, "All %s", html_counted(to, count, "process")), sorted,
                      count);
        html_put(
            to, "<p class=\"aside\">Added up by the clock, so peaks at different times do not add. "
                "A page that processes share counts once for each.</p></div>\n");
    }
    html_put(to, "</div><div class=\"card\">\n");
    if (to->ranks.count > LISTED_PROCESSES)
        put_over_ranks(to, all);
    put_table(to, sorted, count);
    html_put(to, "</div>\n");
    if (all->hosts.count > 1)
        put_hosts(to, all);
}
