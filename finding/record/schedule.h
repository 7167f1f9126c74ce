/* When the steps of a history are taken, and where each is kept.
 *
 * Step n lies in place n modulo the number of places, which is odd. Each time that the places are
 * full, the stride of n and the time between steps double; the new steps then overwrite exactly
 * every other old one, so nothing is ever moved. Time in which nothing is allocated is skipped. */
#ifndef HAFT_FINDING_RECORD_SCHEDULE_H
#define HAFT_FINDING_RECORD_SCHEDULE_H

#include "finding/record/totals_format.h"

/* All zeros before the first step. */
typedef struct haft_schedule {
    uint64_t next_step, stride, pause_ns, last_step_ns;
    uint64_t gap_count, gap_logarithms; /* of the times between steps, since the stride doubled */
} haft_schedule;

static inline uint64_t haft_schedule_place(const haft_schedule *schedule)
{
    return schedule->next_step % HAFT_HISTORY_STEPS;
}

/* After a step at @p now_ns. Returns the least time until the next. */
uint64_t haft_schedule_advance(haft_schedule *schedule, uint64_t now_ns);

#endif
