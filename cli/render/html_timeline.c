/* The sections that need event logs: memory over time, and growth. */
#include "cli/render/html_chart.h"

#include "cli/support/units.h"

enum {
    SHOWN_HOLDERS = 10,
    SHOWN_KINDS = 24,
    OPEN_GROWTH = 1,
};

static const char *amount(page *to, level held, measure by)
{
    return by == BY_OBJECTS ? units_count(&to->memory, held.objects)
                            : units_bytes(&to->memory, held.bytes);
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
        const size_t colour = index < CHART_KINDS ? index + 1 : CHART_KINDS + 1;
        html_put(to, "<tr><th scope=\"row\"><i class=\"key c%zu\"></i>%s</th><td class=\"wide\">",
                 colour, html_text(to, kind->name));
        html_kind_spark(to, kind, colour);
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
    for (size_t index = 0; index < holders->count && index < SHOWN_HOLDERS; index++) {
        const timeline_source *const source = holders->items[index];
        const level held = source->at_peak[by];
        html_put(to, "<li style=\"--share:%.1f%%\"><span><b>%s</b> %s</span><b>%s</b></li>\n",
                 100 * (double)level_by(held, by) / (double)level_by(job->peak, by),
                 html_text(to, source->kind->name), html_frame(to, &source->site->at),
                 amount(to, held, by));
    }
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
    for (size_t index = 0; index < marks->count; index++) {
        const timeline_mark *const mark = &marks->items[index];
        html_put(to,
                 "<tr><td>%s</td><td class=\"n\">%s</td><td class=\"n\">%s</td>"
                 "<td class=\"n\">%s</td></tr>\n",
                 html_text(to, mark->label), units_time(&to->memory, mark->ns),
                 amount(to, mark->live, BY_OBJECTS), amount(to, mark->live, BY_BYTES));
    }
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
                     "them at the peak, and which lines keep growing.</p></section>\n");
        return;
    }
    const bool several = job->logs.count > 1;
    html_section(to, "timeline", "Timeline",
                 arena_format(&to->memory, "%s and %s in %s.%s",
                              html_counted(to, job->allocations, "allocation"),
                              html_counted(to, job->frees, "free"),
                              units_time(&to->memory, job->end_ns),
                              several ? arena_format(&to->memory,
                                                     " The charts add up %s by the clock; the "
                                                     "tables take each at its own peak.",
                                                     html_counted(to, job->logs.count, "log"))
                                      : ""));
    if (job->peak.objects > 0) {
        html_put(to, "<div class=\"card\">\n");
        html_chart(to, BY_OBJECTS);
        html_chart(to, BY_BYTES);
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
    html_put(to, "</section>\n");
}

void html_growth(page *to)
{
    const timeline *const job = to->job->timeline;
    if (!job || job->growth.count == 0)
        return;
    html_section(to, "growth", "Growth",
                 "The live count of these lines kept rising. Even if all is freed at the end, a "
                 "longer run needs more.");
    for (size_t index = 0; index < job->growth.count && index < HTML_ROWS; index++) {
        const timeline_source *const source = job->growth.items[index];
        const report_finding *const growth = &source->growth;
        const char *const ranks = html_ranks(to, growth->shares.items, growth->shares.count);
        html_put(to, "<details class=\"finding grows\" id=\"growth-%zu\"%s><summary>", index + 1,
                 index < OPEN_GROWTH ? " open" : "");
        html_growth_spark(to, source);
        html_put(to,
                 "<span class=\"what\"><b>%s</b> %s <small>%s</small></span>"
                 "<span class=\"amount\"><b>%s &rarr; %s</b>%s%s <small>%s</small></span>"
                 "</summary>\n<div class=\"body\"><div class=\"clue\"><p><b>created</b> at %s</p>",
                 html_text(to, growth->kind), html_frame(to, &growth->site->at),
                 source->grew_final == 0
                     ? "all freed by the end"
                     : arena_format(&to->memory, "%s live at the end",
                                    units_count(&to->memory, (int64_t)source->grew_final)),
                 units_count(&to->memory, (int64_t)source->grew_from),
                 html_counted(to, growth->count, "object"), growth->bytes > 0 ? ", " : "",
                 growth->bytes > 0 ? units_bytes(&to->memory, (int64_t)growth->bytes) : "", ranks,
                 html_frame(to, &growth->site->at));
        html_source(to, &growth->site->at);
        html_stack(to, growth->site, true);
        html_put(to, "</div></div></details>\n");
    }
    html_left_out(to, HTML_ROWS, job->growth.count);
    html_put(to, "</section>\n");
}
