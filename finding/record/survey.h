/* Surveys: what a process's resident memory is made of. A process surveys itself, and haft run
 * surveys it from outside. Nothing here allocates or takes a lock, and little stack is needed. */
#ifndef HAFT_FINDING_RECORD_SURVEY_H
#define HAFT_FINDING_RECORD_SURVEY_H

#include "finding/record/resident_format.h"

#include <stdbool.h>

typedef enum haft_survey_reason {
    HAFT_SURVEY_ROUTINE, /* the process might be killed at any time */
    HAFT_SURVEY_FALL,    /* it is about to give much memory back */
    HAFT_SURVEY_LAST,    /* there will be no other chance */
} haft_survey_reason;

/* Surveys the process whose folder in /proc is open as @p process, if it is @p now clearly above
 * the latest survey. That is rationed, unless it is the last. */
void haft_survey_if_due(haft_resident *resident, int process, haft_resident_sample now,
                        haft_survey_reason reason);

/* Finds out how much of the watched blocks is resident, if the process has gained enough for that.
 * It is rationed too. Only one thread may call it. */
void haft_survey_blocks(haft_resident *resident, int process, haft_resident_sample now);

/* For a forked child, since another thread may have been surveying. */
void haft_survey_reset(void);

/* Whether another thread is making a survey; and a short wait for its end. */
bool haft_survey_is_under_way(void);
void haft_survey_await(void);

#endif
