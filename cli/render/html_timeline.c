/* The sections on growth, and on what the event logs say. */
#include "cli/render/html_page.h"

enum {
    SHOWN_HOLDERS = 10,
    SHOWN_KINDS = 24,
    OPEN_GROWTH = 1,
    SPARK_STEPS = 64,
};

static const char *amount(page *to, level held, measure by)
{
    return html_amount(to, by, level_by(held, by));
}

/* The first kinds have a colour of their own, and a curve in the charts. */
static const char *colour_of(page *to, size_t kind)
{
    return html_format(to, "c%zu", kind + 1 < CHART_CURVES ? kind + 1 : CHART_CURVES);
}

/* @p line in at most @p most steps, over the length of the whole job. */
static curve curve_of(const timeline *job, const series *line, measure by, size_t most)
{
    const size_t joined = (job->line.count + most - 1) / most;
    curve drawn = {.count = (job->line.count + joined - 1) / joined};
    for (size_t step = 0; step < line->count; step++)
        drawn.values[step / joined] =
            MAX(drawn.values[step / joined], level_by(line->steps[step], by));
    drawn.last = level_by(line->now, by);
    for (size_t step = (line->count + joined - 1) / joined; step < drawn.count; step++)
        drawn.values[step] = drawn.last;
    return drawn;
}

static void put_chart(page *to, const timeline *job, measure by)
{
    chart drawn = {.title = by == BY_OBJECTS ? "Live objects" : "Live bytes",
                   .by = by,
                   .step = UINT64_C(1) << job->line.shift,
                   .marks = job};
    for (; drawn.count < CHART_CURVES && drawn.count <= job->kinds.count; drawn.count++) {
        const timeline_kind *const kind = drawn.count ? job->kinds.items[drawn.count - 1] : NULL;
        curve *const each = &drawn.curves[drawn.count];
        *each = curve_of(job, kind ? &kind->line : &job->line, by, SERIES_STEPS);
        each->name = kind ? kind->name : "all";
        each->style = kind ? colour_of(to, drawn.count - 1) : "total";
        each->filled = !kind;
    }
    html_chart(to, &drawn);
}

static void put_kinds(page *to, const timeline *job)
{
    const bool has_bytes = job->peak.bytes > 0;
    html_put(to,
             "<div class=\"card\"><table id=\"kinds\"><thead><tr><th>Kind</th>"
             "<th class=\"wide\">Objects over time</th><th class=\"n\">At its peak</th>"
             "<th class=\"n\">At the end</th>%s</tr></thead><tbody>\n",
             has_bytes ? "<th class=\"n\">Peak bytes</th><th class=\"n\">Bytes at the end</th>"
                       : "");
    for (size_t index = 0; index < job->kinds.count && index < SHOWN_KINDS; index++) {
        const timeline_kind *const kind = job->kinds.items[index];
        curve spark = curve_of(job, &kind->line, BY_OBJECTS, SPARK_STEPS);
        spark.style = colour_of(to, index);
        spark.filled = true;
        html_put(to, "<tr><th scope=\"row\"><i class=\"key %s\"></i>%s</th><td class=\"wide\">",
                 spark.style, html_text(to, kind->name));
        html_spark(to, &spark);
        html_put(to, "</td>");
        for (measure by = 0; by < (has_bytes ? MEASURES : BY_BYTES); by++)
            html_put(to, "<td class=\"n\">%s</td><td class=\"n\">%s</td>",
                     amount(to, kind->peak, by), amount(to, kind->line.now, by));
        html_put(to, "</tr>\n");
    }
    html_put(to, "</tbody></table>\n");
    html_left_out(to, SHOWN_KINDS, job->kinds.count);
    html_put(to, "</div>\n");
}

static void put_holders(page *to, const timeline *job, measure by)
{
    const source_list *const holders = &job->holders[by];
    if (holders->count == 0 || level_by(job->peak, by) <= 0)
        return;
    const char *const noun = by == BY_OBJECTS ? "objects" : "bytes";
    html_put(to, "<div class=\"card\" id=\"peak-%s\"><h3>Who holds the peak of %s%s</h3>", noun,
             amount(to, job->peak, by), by == BY_OBJECTS ? " objects" : "");
    html_put(to, "<ol class=\"holders\">\n");
    FOR_FIRST (source, *holders, SHOWN_HOLDERS)
        html_holder(to,
                    html_format(to, "<b>%s</b> %s", html_text(to, source->kind->name),
                                html_frame(to, &source->site->at)),
                    by, level_by(source->at_peak[by], by), level_by(job->peak, by));
    html_put(to, "</ol></div>\n");
}

static void put_marks(page *to, const mark_list *marks, const char *title)
{
    if (marks->count == 0)
        return;
    html_put(to,
             "<details class=\"card\"><summary>%s</summary><table><thead><tr><th>Label</th>"
             "<th class=\"n\">Time</th><th class=\"n\">Live objects</th>"
             "<th class=\"n\">Live bytes</th></tr></thead><tbody>\n",
             title);
    FOR_EACH_AT (mark, *marks)
        html_put(to,
                 "<tr><td>%s</td><td class=\"n\">%s</td><td class=\"n\">%s</td>"
                 "<td class=\"n\">%s</td></tr>\n",
                 html_text(to, mark->label), units_time(&to->memory, mark->ns),
                 amount(to, mark->live, BY_OBJECTS), amount(to, mark->live, BY_BYTES));
    html_put(to, "</tbody></table></details>\n");
}

void html_timeline(page *to)
{
    const timeline *const job = to->job->timeline;
    if (!job) {
        html_section(to, "timeline", "Timeline", "");
        html_put(to, "<p class=\"card empty\">This run kept no event log. Run it with "
                     "<code>haft run --log</code> or <code>HAFT_LOG=1</code> to see live objects "
                     "and bytes over time, who held "
                     "them at the peak, and which lines keep growing.</p>\n");
        return;
    }
    const bool several = job->logs.count > 1;
    html_section(
        to, "timeline", "Timeline",
        html_format(to, "%s and %s in %s.%s", html_counted(to, job->allocations, "allocation"),
                    html_counted(to, job->frees, "free"), units_time(&to->memory, job->end_ns),
                    several ? html_format(to,
                                          " The charts add up %s by the clock, and keep what one "
                                          "left live at its end; the "
                                          "tables take each at its own peak.",
                                          html_counted(to, job->logs.count, "log"))
                            : ""));
    if (job->peak.objects > 0) {
        html_put(to, "<div class=\"card\">\n");
        put_chart(to, job, BY_OBJECTS);
        put_chart(to, job, BY_BYTES);
        html_put(to, "<p class=\"aside keys\">%s%s</p>",
                 job->marks.count ? "<i class=\"mark\"></i>marks" : "",
                 job->phases.count ? "<i class=\"mark phase\"></i>phases" : "");
        html_put(to, "</div>\n<div class=\"pair\">\n");
        put_holders(to, job, BY_OBJECTS);
        put_holders(to, job, BY_BYTES);
        html_put(to, "</div>\n");
        put_kinds(to, job);
    }
    put_marks(to, &job->marks, several ? "Marks of the first process that made any" : "Marks");
    put_marks(to, &job->phases, several ? "Phases of the first process" : "Phases");
}

static void put_growth(page *to, const growing_line *line, size_t number)
{
    const report_finding *const growth = &line->finding;
    const char *const bytes = html_bytes(to, growth->bytes);
    const char *const most =
        line->by == BY_BYTES
            ? html_format(to, "%s</b> %s", bytes, words_rate(&to->memory, line->bytes_per_second))
            : html_format(to, "%s</b>%s%s", html_counted(to, growth->count, "object"),
                          growth->bytes ? ", " : "", growth->bytes ? bytes : "");
    html_put(to, "<details class=\"finding grows\" id=\"growth-%zu\"%s><summary>", number,
             number <= OPEN_GROWTH ? " open" : "");
    curve spark = {.style = "c2", .filled = true, .count = line->most.count};
    for (size_t step = 0; step < spark.count; step++)
        spark.last = spark.values[step] = line->most.points[step].amount;
    html_spark(to, &spark);
    html_put(to,
             "<span class=\"what\"><b>%s</b> %s <small>%s</small></span>"
             "<span class=\"amount\"><b>%s &rarr; %s <small>%s</small></span>"
             "</summary>\n<div class=\"body\">",
             html_text(to, growth->kind),
             line->by == BY_BYTES ? html_line(to, growth->site) : html_frame(to, &growth->site->at),
             line->final == 0
                 ? "all freed by the end"
                 : html_format(to, "%s live %s", html_amount(to, line->by, line->final),
                               to->job->running ? "now" : "at the end"),
             html_amount(to, line->by, line->from), most, html_ranks(to, growth->shares));
    html_clue(to, &(report_clue){.role = "created", .site = growth->site}, true, true);
    html_put(to, "</div></details>\n");
}

void html_growth(page *to)
{
    const growth_list *const growth = &to->job->usage->growth;
    html_section(to, "growth", "Growth",
                 "What these lines hold kept rising. Even if all is freed at the end, a longer run "
                 "needs more.");
    for (size_t index = 0; index < growth->count && index < HTML_ROWS; index++)
        put_growth(to, growth->items[index], index + 1);
    html_left_out(to, HTML_ROWS, growth->count);
}
