/* Series of live objects and bytes. Step lengths are powers of two from one origin, so any two
 * series can be brought to the same steps without splitting one. */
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
        sum->steps[sum->count++] = (level){0};
    for (size_t step = 0; step < part->count; step++)
        sum->steps[step] = level_sum(sum->steps[step], part->steps[step]);
    sum->now = level_sum(sum->now, part->now);
}
