/* Tells a line that keeps growing from one that sets up, churns or fills a cache.
 *
 * A run is split into windows in which the program allocated, so waiting counts for nothing, and
 * neither does freeing everything at the end. A line is judged by its floor, the least that it
 * held in each window, which short-lived objects do not raise. Event logs count objects, and the
 * heap's history counts bytes. */
#ifndef HAFT_CLI_TIMELINE_GROWTH_H
#define HAFT_CLI_TIMELINE_GROWTH_H

#include "cli/report/report.h"
#include "cli/timeline/series.h"

enum {
    GROWTH_WINDOWS = 64
};

/* One line in one process. All zero is a line that has held nothing. */
typedef struct growth_track {
    size_t count; /* of windows */
    uint64_t live;
    uint64_t peak;
    level at_peak;
    uint64_t first_ns; /* of the first allocation */
    uint64_t peak_ns;
    uint64_t fell_ns; /* of the first free after the peak; 0 if there was none */
    uint64_t floors[GROWTH_WINDOWS];
} growth_track;

/* A kind and a line, summed over the processes in which it grew. */
typedef struct growing_line {
    report_finding finding; /* `count` and `bytes` are the most that it held */
    measure by;
    uint64_t from; /* these two count in that measure */
    uint64_t final;
    double bytes_per_second; /* if it grew BY_BYTES */
    growth_track most;       /* of the process in which it grew most */
} growing_line;

/* An ARRAY of them. */
typedef struct growth_list {
    growing_line **items;
    size_t count;
    size_t capacity;
    map by_place;
    arena *memory;
} growth_list;

/* The process whose tracks are judged. */
typedef struct growth_run {
    measure by;
    int32_t rank;
    size_t windows;
    uint64_t end_ns;
    /* For BY_BYTES: */
    int64_t heap_peak;
    const uint64_t *window_ns; /* when each window ended */
} growth_run;

/* Records what the line now holds, in a window no earlier than the last. */
void growth_record(growth_track *track, measure by, size_t window, uint64_t ns, level now);

/* Joins the windows in pairs. */
void growth_widen(growth_track *track);

/* Ends the track with its run, and adds it to @p list if it kept rising. @p kind must outlive the
 * list. A line that is listed in one measure is not listed in the other. */
void growth_judge(growth_list *list, const growth_run *run, growth_track *track, const char *kind,
                  const source_site *site);

/* Drops the lines that @p job's suppressions hide, and sorts the rest, largest first. */
void growth_close(growth_list *list, report *job);

#endif
