/* Series and histories. The steps of a series double in length whenever time outruns them. Their
 * lengths are powers of two, so any two series can be given the same steps without splitting one.
 */
#include "cli/timeline/series.h"

void series_widen(series *line, unsigned shift)
{
    for (; line->shift < shift; line->shift++) {
        for (size_t step = 0; step < line->count; step++)
            line->steps[step / 2] =
                step % 2 ? level_max(line->steps[step / 2], line->steps[step]) : line->steps[step];
        line->count = (line->count + 1) / 2;
    }
}

void series_reach(series *line, uint64_t ns)
{
    while (ns >> line->shift >= SERIES_STEPS)
        series_widen(line, line->shift + 1);
    while (line->count <= ns >> line->shift)
        line->steps[line->count++] = line->now;
}

level series_peak(const series *line)
{
    level peak = {0};
    for (size_t step = 0; step < line->count; step++)
        peak = level_max(peak, line->steps[step]);
    return peak;
}

void series_add(series *sum, series *part)
{
    series_widen(sum, part->shift);
    series_widen(part, sum->shift);
    while (sum->count < part->count)
        sum->steps[sum->count++] = sum->now;
    for (size_t step = 0; step < sum->count; step++)
        sum->steps[step] =
            level_sum(sum->steps[step], step < part->count ? part->steps[step] : part->now);
    sum->now = level_sum(sum->now, part->now);
}

size_t history_insert(history *line, uint64_t ns, int64_t amount)
{
    size_t place = line->count++;
    for (; place > 0 && line->points[place - 1].ns > ns; place--)
        line->points[place] = line->points[place - 1];
    line->points[place] = (struct history_point){ns, amount};
    return place;
}

int64_t history_latest(const history *line)
{
    return line->count ? line->points[line->count - 1].amount : 0;
}

uint64_t history_end_ns(const history *line)
{
    return line->count ? line->points[line->count - 1].ns : 0;
}

int64_t history_at(const history *line, uint64_t ns)
{
    struct history_point before = {0};
    for (const struct history_point *next = line->points; next < line->points + line->count;
         before = *next++)
        if (next->ns > ns)
            return before.amount +
                   (int64_t)((double)(next->amount - before.amount) * (double)(ns - before.ns) /
                             (double)(next->ns - before.ns));
    return before.amount;
}

double history_slope(const history *line, size_t first, size_t last)
{
    const struct history_point from = line->points[first], to = line->points[last];
    return to.ns > from.ns ? 1e9 * (double)(to.amount - from.amount) / (double)(to.ns - from.ns)
                           : 0;
}

/* The most that was held up to @p ns. */
static int64_t highest_until(const history *line, uint64_t ns)
{
    int64_t highest = history_at(line, ns);
    for (size_t point = 0; point < line->count && line->points[point].ns <= ns; point++)
        highest = line->points[point].amount > highest ? line->points[point].amount : highest;
    return highest;
}

double history_rate(const history *line)
{
    const uint64_t end_ns = history_end_ns(line), quarter_ns = end_ns / 4;
    const int64_t now = history_latest(line), rise = now - highest_until(line, end_ns - quarter_ns);
    const bool goes_on = now - highest_until(line, end_ns - quarter_ns / 2) > rise / 16;
    return line->count > 2 && quarter_ns && rise > 0 && goes_on
               ? 1e9 * (double)rise / (double)quarter_ns
               : 0;
}
