/* Tells a line that keeps growing from one that sets up, churns or fills a cache.
 *
 * A line is judged by its history, whose points end windows in which the program allocated. So
 * waiting counts for nothing, and neither does freeing everything at the end. What counts is its
 * floor, the least that it held in each window, which short-lived objects do not raise. */
#ifndef HAFT_CLI_TIMELINE_GROWTH_H
#define HAFT_CLI_TIMELINE_GROWTH_H

#include "cli/report/report.h"
#include "cli/timeline/series.h"

/* A kind and a line, summed over the processes in which it grew. */
typedef struct growing_line {
    report_finding finding; /* `count` and `bytes` are the most that it held */
    measure by;
    uint64_t from; /* these two count in that measure */
    uint64_t final;
    double bytes_per_second; /* if it grew BY_BYTES */
    int64_t highest;
    history most; /* the floors of the process in which it got that high */
} growing_line;

/* An ARRAY of them. */
typedef struct growth_list {
    growing_line **items;
    size_t count;
    size_t capacity;
    map by_place;
    arena *memory;
} growth_list;

/* One line in one process. */
typedef struct growth_subject {
    const char *kind; /* must outlive the list */
    const source_site *site;
    int32_t rank;
    /* BY_OBJECTS, from an event log, whose history has the floors. Or BY_BYTES, from the heap's
     * totals, whose history has what was live as each window ended. */
    measure by;
    const history *held;
    level peak;
    int64_t final;
    uint64_t end_ns;   /* of the process */
    int64_t heap_peak; /* of the process, for BY_BYTES */
} growth_subject;

/* Adds the line to @p list if it kept rising. A line that is listed in one measure is not listed in
 * the other. */
void growth_judge(growth_list *list, const growth_subject *subject);

/* Drops the lines that @p job's suppressions hide, and sorts the rest, largest first. */
void growth_close(growth_list *list, report *job);

#endif
