/* The page's charts, as SVG that stretches; their labels are HTML, so that text does not. Curves
 * are not stacked, since each holds its own highest value in a step, and those need not have come
 * at one moment. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    HEIGHT = 400, /* of the drawing's own units; a step is one unit wide */
    SHOWN_MARKS = 40,
    LIMIT_REACH = 4, /* a limit above this many times the highest value would flatten the curves */
};

static int64_t highest(const curve *drawn)
{
    int64_t most = 0;
    for (size_t step = 0; step < drawn->count; step++)
        most = MAX(drawn->values[step], most);
    return most;
}

static int height_of(int64_t value, double top)
{
    const double share = value <= 0 ? 0 : (double)value < top ? (double)value / top : 1;
    return HEIGHT - (int)(share * HEIGHT + 0.5);
}

/* A point in the middle of each step, or at both ends of a column; none inside a level stretch. The
 * path returns to the ground beyond the right edge, where that is not seen as a fall. */
static void put_curve(page *to, const curve *drawn, double top, bool columns)
{
    html_put(to, "<path class=\"line %s%s\" d=\"M0 %d", drawn->filled ? "area " : "", drawn->style,
             HEIGHT);
    for (size_t step = 0; step < drawn->count; step++) {
        const int y = height_of(drawn->values[step], top);
        const bool turns = step == 0 || y != height_of(drawn->values[step - 1], top);
        if (columns && turns)
            html_put(to, "H%zuV%d", step, y);
        else if (!columns && (turns || step + 1 == drawn->count ||
                              y != height_of(drawn->values[step + 1], top)))
            html_put(to, " %zu.5 %d", step, y);
    }
    if (!columns)
        html_put(to, " %zu %d", drawn->count, height_of(drawn->last, top));
    html_put(to, "H%zuV%d\"/>", 2 * drawn->count, HEIGHT);
}

static void open_svg(page *to, const char *style, size_t width)
{
    html_put(to,
             "<svg class=\"%s\" viewBox=\"0 0 %zu %d\" preserveAspectRatio=\"none\" "
             "aria-hidden=\"true\">",
             style, width, HEIGHT);
}

void html_spark(page *to, const curve *drawn)
{
    open_svg(to, "spark", drawn->count);
    put_curve(to, drawn, (double)highest(drawn), false);
    html_put(to, "</svg>");
}

/* The least of 1, 2, 5, 10, ... times @p unit that is at least @p least. */
static double round_step(double least, double unit)
{
    while (5 * unit < least)
        unit *= 10;
    return unit >= least ? unit : 2 * unit >= least ? 2 * unit : 5 * unit;
}

/* Steps whose multiples are round in minutes and hours too. */
static double time_step(double least_ns)
{
    static const double seconds[] = {10, 30, 60, 120, 300, 900, 1800};
    if (least_ns <= 5e9)
        return round_step(least_ns, 1);
    for (size_t row = 0; row < COUNT_OF(seconds); row++)
        if (least_ns <= 1e9 * seconds[row])
            return 1e9 * seconds[row];
    return round_step(least_ns, 3600e9);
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
                 100 * tick * step / top, html_amount(to, by, tick * step));
    return top;
}

static void put_lower_axis(page *to, double span, bool of_ranks)
{
    const double least = span / 7;
    const double step = of_ranks ? round_step(least, 1) : time_step(least);
    for (int tick = 0; tick * step < 0.97 * span && tick * step < 0x1p63; tick++)
        html_put(to, "<span class=\"tick\" style=\"left:%.1f%%\">%s</span>",
                 100 * tick * step / span,
                 tick == 0 || of_ranks ? html_count(to, tick * step)
                                       : units_time(&to->memory, (uint64_t)(tick * step)));
}

static void put_marks(page *to, const mark_list *marks, double span, const char *style)
{
    const size_t stride = (marks->count + SHOWN_MARKS - 1) / SHOWN_MARKS;
    for (size_t index = 0; index < marks->count; index += stride)
        html_put(to, "<i class=\"%s\" style=\"left:%.2f%%\" title=\"%s\"></i>", style,
                 100 * (double)marks->items[index].ns / span,
                 html_text(to, marks->items[index].label));
}

/* Shows the curve's own highest value. The script reads the values under the cursor from here. */
static void put_legend_entry(page *to, const curve *drawn, measure by)
{
    html_put(to, "<li data-values=\"");
    for (size_t step = 0; step < drawn->count; step++) {
        if (step > 0)
            fputc(',', to->out);
        if (step == 0 || drawn->values[step] != drawn->values[step - 1])
            html_put(to, "%" PRId64, drawn->values[step]);
    }
    html_put(to, "\"><i class=\"key %s\"></i>%s <b>%s</b></li>", drawn->style,
             html_text(to, drawn->name), html_amount(to, by, highest(drawn)));
}

void html_chart(page *to, const chart *drawn)
{
    int64_t most = 0;
    for (size_t index = 0; index < drawn->count; index++)
        most = MAX(highest(&drawn->curves[index]), most);
    if (most == 0)
        return;
    const bool shows_limit = drawn->limit > 0 && drawn->limit / LIMIT_REACH <= most;
    const size_t steps = drawn->curves[0].count;
    const double span = (double)steps * (double)drawn->step;

    html_put(to,
             "<figure class=\"chart\" data-unit=\"%s\" data-over=\"%s\" data-step=\"%" PRIu64 "\">"
             "<figcaption><h3>%s</h3><ul class=\"legend\"><li class=\"when\">highest of each</li>",
             drawn->by == BY_OBJECTS ? "objects" : "bytes", drawn->over_ranks ? "ranks" : "time",
             drawn->step, drawn->title);
    for (size_t index = 0; index < drawn->count; index++)
        if (highest(&drawn->curves[index]) > 0)
            put_legend_entry(to, &drawn->curves[index], drawn->by);
    html_put(to, "</ul></figcaption>\n<div class=\"plot\" role=\"img\" aria-label=\"%s\">",
             drawn->title);

    const double top =
        put_value_axis(to, drawn->by, shows_limit && drawn->limit > most ? drawn->limit : most);
    put_lower_axis(to, span, drawn->over_ranks);
    if (shows_limit)
        html_put(to,
                 "<div class=\"limit\" style=\"bottom:%.1f%%\">the cgroup&#39;s limit, %s</div>",
                 100 * (double)drawn->limit / top, html_bytes(to, drawn->limit));
    open_svg(to, "curves", steps);
    for (size_t index = 0; index < drawn->count; index++)
        if (highest(&drawn->curves[index]) > 0)
            put_curve(to, &drawn->curves[index], top, drawn->over_ranks);
    html_put(to, "</svg>");
    if (drawn->marks) {
        put_marks(to, &drawn->marks->marks, span, "mark");
        put_marks(to, &drawn->marks->phases, span, "mark phase");
    }
    html_put(to, "<i class=\"cursor\" hidden></i></div></figure>\n");
}
