/* Which stacks kept growing, in one process and then in the job. */
#ifndef HAFT_CLI_TIMELINE_GROWTH_H
#define HAFT_CLI_TIMELINE_GROWTH_H

#include "cli/timeline/usage.h"

/* Judges the stacks of @p process, which are sorted by line. Sets the rate of each that grew, and
 * of the process's heap. */
void growth_judge_heap(usage *all, process_usage *process, heap_reading *stacks, size_t count);

/* One line of an event log. */
typedef struct logged_line {
    const char *kind; /* must outlive the usage */
    const source_site *site;
    int32_t rank;
    history floors; /* the fewest objects that it held in each window */
    level peak;
    int64_t final;
    uint64_t end_ns; /* of the process */
} logged_line;

void growth_judge_objects(usage *all, const logged_line *line);

/* Fills the list of growth, largest first, without what @p job's suppressions hide. A line that is
 * listed by its bytes is not listed by its objects. */
void growth_close(report *job, usage *all);

#endif
