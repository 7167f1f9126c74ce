/* Draws series. Kinds are lines and not stacked, because each step holds a kind's own highest
 * level, and those need not have come at one moment. */
#include "cli/render/html_chart.h"

#include "cli/support/units.h"

#include <inttypes.h>

enum {
    HEIGHT = 400, /* of the drawing's own units; a step is one unit wide */
    SPARK_STEPS = 64,
    SHOWN_MARKS = 40,
};

typedef struct curve {
    size_t count;
    int64_t values[SERIES_STEPS];
    int64_t last; /* where it ends, which the last step's highest level would hide */
} curve;

/* @p line in at most @p most steps, over the length of the whole job. */
static curve curve_of(const timeline *job, const series *line, measure by, size_t most)
{
    const size_t joined = (job->line.count + most - 1) / most;
    curve drawn = {.count = (job->line.count + joined - 1) / joined};
    for (size_t step = 0; step < line->count; step++) {
        const int64_t value = level_by(line->steps[step], by);
        int64_t *const into = &drawn.values[step / joined];
        *into = value > *into ? value : *into;
    }
    /* Processes that ended earlier still count in `now`. */
    const int64_t now = level_by(line->now, by);
    drawn.last = now < drawn.values[drawn.count - 1] ? now : drawn.values[drawn.count - 1];
    return drawn;
}

static int64_t highest(const curve *drawn)
{
    int64_t most = 0;
    for (size_t step = 0; step < drawn->count; step++)
        most = drawn->values[step] > most ? drawn->values[step] : most;
    return most;
}

static int height_of(int64_t value, double top)
{
    const double share = value <= 0 ? 0 : (double)value < top ? (double)value / top : 1;
    return HEIGHT - (int)(share * HEIGHT + 0.5);
}

/* A point in the middle of each step, but none inside a level stretch. */
static void put_path(page *to, const curve *drawn, double top, const char *style, bool filled)
{
    html_put(to, "<path class=\"%s\" d=\"M0 %d", style, HEIGHT);
    for (size_t step = 0; step < drawn->count; step++) {
        const int y = height_of(drawn->values[step], top);
        if (step == 0 || step + 1 == drawn->count || y != height_of(drawn->values[step - 1], top) ||
            y != height_of(drawn->values[step + 1], top))
            html_put(to, " %zu.5 %d", step, y);
    }
    html_put(to, " %zu %d%s\"/>", drawn->count, height_of(drawn->last, top), filled ? "V400" : "");
}

static void open_svg(page *to, const char *style, size_t width)
{
    html_put(to,
             "<svg class=\"%s\" viewBox=\"0 0 %zu %d\" preserveAspectRatio=\"none\" "
             "aria-hidden=\"true\">",
             style, width, HEIGHT);
}

static void put_spark(page *to, const curve *drawn, size_t colour)
{
    open_svg(to, arena_format(&to->memory, "spark c%zu", colour), drawn->count);
    put_path(to, drawn, (double)highest(drawn), "area", true);
    put_path(to, drawn, (double)highest(drawn), "line", false);
    html_put(to, "</svg>");
}

void html_kind_spark(page *to, const timeline_kind *kind, size_t colour)
{
    const curve drawn = curve_of(to->job->timeline, &kind->line, BY_OBJECTS, SPARK_STEPS);
    put_spark(to, &drawn, colour);
}

void html_growth_spark(page *to, const timeline_source *source)
{
    curve drawn = {.count = source->floor_count, .last = source->floors[source->floor_count - 1]};
    for (size_t step = 0; step < drawn.count; step++)
        drawn.values[step] = source->floors[step];
    put_spark(to, &drawn, 2);
}

/* The least of 1, 2, 5, 10, ... times @p unit that is at least @p least. */
static double round_step(double least, double unit)
{
    while (5 * unit < least)
        unit *= 10;
    return unit >= least ? unit : 2 * unit >= least ? 2 * unit : 5 * unit;
}

/* Returns the value at the top of the chart. */
static double put_value_axis(page *to, measure by, int64_t most)
{
    const double least = (double)most / 4;
    double step = 1;
    if (by == BY_OBJECTS)
        step = round_step(least, 1);
    while (step < least)
        step *= 2;
    const double top = (double)most * 1.08;
    for (int tick = 0; tick * step <= top && tick * step < 0x1p63; tick++)
        html_put(to, "<div class=\"rule\" style=\"bottom:%.1f%%\"><span>%s</span></div>",
                 100 * tick * step / top,
                 (by == BY_BYTES ? units_bytes : units_count)(&to->memory, (int64_t)(tick * step)));
    return top;
}

static void put_time_axis(page *to, double span)
{
    const double least = span / 7;
    const double step = round_step(least, least > 1800e9 ? 3600e9 : least > 30e9 ? 60e9 : 1);
    for (int tick = 0; tick * step < 0.97 * span; tick++)
        html_put(to, "<span class=\"tick\" style=\"left:%.1f%%\">%s</span>",
                 100 * tick * step / span,
                 tick == 0 ? "0" : units_time(&to->memory, (uint64_t)(tick * step)));
}

static void put_marks(page *to, const mark_list *marks, double span, const char *style)
{
    const size_t stride = (marks->count + SHOWN_MARKS - 1) / SHOWN_MARKS;
    for (size_t index = 0; index < marks->count; index += stride)
        html_put(to, "<i class=\"%s\" style=\"left:%.2f%%\" title=\"%s\"></i>", style,
                 100 * (double)marks->items[index].ns / span,
                 html_text(to, marks->items[index].label));
}

/* The script reads the values under the cursor from here. */
static void put_legend_entry(page *to, const curve *drawn, const char *name, const char *style)
{
    html_put(to, "<li data-values=\"");
    for (size_t step = 0; step < drawn->count; step++) {
        if (step > 0)
            fputc(',', to->out);
        if (step == 0 || drawn->values[step] != drawn->values[step - 1])
            html_put(to, "%" PRId64, drawn->values[step]);
    }
    html_put(to, "\"><i class=\"key %s\"></i>%s <b></b></li>", style, html_text(to, name));
}

void html_chart(page *to, measure by)
{
    const timeline *const job = to->job->timeline;
    const curve total = curve_of(job, &job->line, by, SERIES_STEPS);
    if (highest(&total) == 0)
        return;
    const char *const title = by == BY_OBJECTS ? "Live objects" : "Live bytes";
    const uint64_t step_ns = UINT64_C(1) << job->line.shift;
    const double span = (double)total.count * (double)step_ns;

    /* A kind keeps its colour in both charts. */
    curve kinds[CHART_KINDS];
    size_t kind_count = 0;
    for (; kind_count < CHART_KINDS && kind_count < job->kinds.count; kind_count++)
        kinds[kind_count] = curve_of(job, &job->kinds.items[kind_count]->line, by, SERIES_STEPS);

    html_put(to,
             "<figure class=\"chart\" data-unit=\"%s\" data-step=\"%" PRIu64 "\">"
             "<figcaption><h3>%s</h3><ul class=\"legend\"><li class=\"when\"></li>",
             by == BY_OBJECTS ? "objects" : "bytes", step_ns, title);
    put_legend_entry(to, &total, "all", "total");
    for (size_t kind = 0; kind < kind_count; kind++)
        if (highest(&kinds[kind]) > 0)
            put_legend_entry(to, &kinds[kind], job->kinds.items[kind]->name,
                             arena_format(&to->memory, "c%zu", kind + 1));
    html_put(to,
             "</ul></figcaption>\n<div class=\"plot\" role=\"img\" aria-label=\"%s over time\">",
             title);

    const double top = put_value_axis(to, by, highest(&total));
    put_time_axis(to, span);
    open_svg(to, "curves", total.count);
    put_path(to, &total, top, "area total", true);
    put_path(to, &total, top, "line total", false);
    for (size_t kind = kind_count; kind-- > 0;)
        if (highest(&kinds[kind]) > 0)
            put_path(to, &kinds[kind], top, arena_format(&to->memory, "line c%zu", kind + 1),
                     false);
    html_put(to, "</svg>");
    put_marks(to, &job->marks, span, "mark");
    put_marks(to, &job->phases, span, "mark phase");
    html_put(to, "<i class=\"cursor\" hidden></i></div></figure>\n");
}
