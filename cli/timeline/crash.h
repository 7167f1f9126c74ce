/* The crashes of a job. Processes that died of one signal at one line share one. */
#ifndef HAFT_CLI_TIMELINE_CRASH_H
#define HAFT_CLI_TIMELINE_CRASH_H

#include "cli/timeline/usage.h"

typedef struct job_crash {
    const process_usage *first; /* its `crash` and `signal` stand for all */
    size_t processes;
    share_list shares; /* by rising rank */
    /* The bad access that it was; NULL for any other crash, or if that finding is hidden. */
    const report_finding *finding;
} job_crash;

typedef ARRAY(job_crash) crash_list;

/* Those of a closed report, the commonest first. */
crash_list crashes_of(arena *from, const report *job);

/* Takes a record of HAFT_CRASH from the file of @p process. If it is a finding too, adds that. */
void crash_add(report *job, process_usage *process, report_finding record);

#endif
