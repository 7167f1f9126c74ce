/* What was live over time, in a fixed amount of memory.
 *
 * A history is what growth and rates are judged by: of resident memory, of the heap, or of one
 * line. A series is what a chart of an event log draws. It has even steps, so that those of several
 * processes can be added, and a step keeps the most that was live in it, so no spike is lost. */
#ifndef HAFT_CLI_TIMELINE_SERIES_H
#define HAFT_CLI_TIMELINE_SERIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct level {
    int64_t objects;
    int64_t bytes;
} level;

/* A run peaks twice: when most objects are live, and when most bytes are. */
typedef enum measure {
    BY_OBJECTS,
    BY_BYTES,
    MEASURES
} measure;

static inline int64_t level_by(level amount, measure by)
{
    return by == BY_OBJECTS ? amount.objects : amount.bytes;
}

/* Wraps around, since a damaged log may hold any size. */
static inline level level_sum(level one, level other)
{
    return (level){(int64_t)((uint64_t)one.objects + (uint64_t)other.objects),
                   (int64_t)((uint64_t)one.bytes + (uint64_t)other.bytes)};
}

static inline level level_max(level one, level other)
{
    return (level){one.objects > other.objects ? one.objects : other.objects,
                   one.bytes > other.bytes ? one.bytes : other.bytes};
}

enum {
    SERIES_STEPS = 512,
    HISTORY_POINTS = 64,
};

/* All zero is empty. */
typedef struct series {
    unsigned shift; /* a step is 2^shift nanoseconds */
    size_t count;
    level now;
    level steps[SERIES_STEPS];
} series;

/* Lets time pass up to @p ns, which must not fall from call to call. */
void series_reach(series *line, uint64_t ns);

static inline void series_change(series *line, uint64_t ns, level change)
{
    if (ns >> line->shift >= line->count)
        series_reach(line, ns);
    line->now = level_sum(line->now, change);
    line->steps[line->count - 1] = level_max(line->steps[line->count - 1], line->now);
}

/* The most objects and the most bytes, which need not be of one moment. */
level series_peak(const series *line);

/* Lengthens the steps to 2^shift nanoseconds if they are shorter. */
void series_widen(series *line, unsigned shift);

/* Adds @p part, which keeps its final level after its last step and may be widened. */
void series_add(series *sum, series *part);

/* Bytes or objects at some moments, by rising time. All zero is empty. */
typedef struct history {
    size_t count;
    struct history_point {
        uint64_t ns;
        int64_t amount;
    } points[HISTORY_POINTS];
} history;

/* Adds a point, for which there must be room, and returns its place. */
size_t history_insert(history *line, uint64_t ns, int64_t amount);

/* The amount and the time of the last point; 0 if there is none. */
int64_t history_latest(const history *line);
uint64_t history_end_ns(const history *line);

/* The amount at any time, on straight lines from 0 through the points, and level after the last. */
int64_t history_at(const history *line, uint64_t ns);

/* The change in a second between two points. */
double history_slope(const history *line, size_t first, size_t last);

/* The rise in a second over the last quarter of the time, above all earlier heights. 0 unless it
 * went on in the last eighth. */
double history_rate(const history *line);

#endif
