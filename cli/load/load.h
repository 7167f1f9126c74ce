/* Makes a report, ready to be rendered, of the files that haft run leaves in a folder. */
#ifndef HAFT_CLI_LOAD_LOAD_H
#define HAFT_CLI_LOAD_LOAD_H

#include "cli/load/run_record.h"
#include "cli/report/report.h"

/* Reads the latest job in @p folder, with the other steps of its Slurm job and any job that ran
 * beside it. What is missing or unreadable goes to the report's errors.
 * A glance, for haft top, skips event logs and prints no progress. */
void load_job(report *job, const char *folder, bool is_glance);

/* Reads only the files of one run around a launcher, and sets its record's list of them. The names
 * in @p older were there before it began. */
void load_run(report *job, const char *folder, const map *older, run_record *record);

/* Reads only the file of one host of a recorded job, which is called @p name. */
void load_host(report *job, const char *folder, const char *name, const run_record *record);

/* Reads only the files that the processes of one rank have added to its stored record. */
void load_rank(report *job, const char *folder, const run_record *record);

#endif
