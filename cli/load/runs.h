/* Which of the runs in a folder belong in its report, and what is missing of them. */
#ifndef HAFT_CLI_LOAD_RUNS_H
#define HAFT_CLI_LOAD_RUNS_H

#include "cli/load/run_record.h"
#include "cli/report/report.h"

/* All zero is empty. Add every record, then call runs_choose. */
typedef struct run_set {
    arena memory;
    ARRAY(run_record) records;
    const run_record *latest;        /* NULL if there is no record */
    ARRAY(struct launch *) launches; /* those that belong in the report */
    map launches_by_id;              /* with the ids of replaced runs too */
    map launches_by_job;
    map ended;       /* the ids of the runs that have */
    map succeeded;   /* of those, the ones whose whole command gave status 0 */
    size_t left_out; /* files that were not admitted */
} run_set;

void runs_choose(run_set *runs);

/* Whether the report is to have the file of a process with this HAFT_RUN_ID and rank. */
bool runs_admit(run_set *runs, const char *run_id, int32_t rank);

/* Says that a run must not pass with no process audited, since some may have run out of sight. */
void runs_expect_processes(run_set *runs, const char *run_id);

/* Adds an error to a closed report for each launch in which nothing was audited, and, unless the
 * report @p is_one_rank, for each that lacks the files of some ranks. */
void runs_check(run_set *runs, report *job, bool is_one_rank);

#endif
