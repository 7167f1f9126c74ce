/* Tells an amount that keeps growing from one that sets up, churns or fills a cache. Growth means
 * that a longer run would need more. */
#ifndef HAFT_CLI_TIMELINE_TREND_H
#define HAFT_CLI_TIMELINE_TREND_H

#include "cli/timeline/series.h"

/* What is known of the process. */
typedef struct trend_rules {
    /* BY_OBJECTS, from an event log, whose history has the least that was held in each window. Or
     * BY_BYTES, from the heap's totals, whose history has what was live as each window ended. */
    measure by;
    int64_t least_rise;
    int64_t large;      /* an amount that is much of all that the process held; 0 for none */
    uint64_t end_ns;    /* of the process, or when it began to free everything */
    uint64_t ending_ns; /* how long it may take to get there once its work is done */
} trend_rules;

typedef struct trend {
    history floors;
    int64_t from, height;
    double per_second; /* over the last part of the rise */
} trend;

/* Whether @p held grew. If so, @p found says how. */
bool trend_is_growth(const history *held, const trend_rules *rules, trend *found);

#endif
