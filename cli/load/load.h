/* From a folder of files to a closed report. */
#ifndef HAFT_CLI_LOAD_LOAD_H
#define HAFT_CLI_LOAD_LOAD_H

#include "cli/report/report.h"

/* Reads the latest job in @p folder. What is missing or unreadable goes to the report's errors. */
void load_job(report *job, const char *folder);

/* Reads only the files that one rank's record lists. */
void load_rank(report *job, const char *folder, const char *record_path);

/* Frees a report with all that was loaded into it. */
void load_free(report *job);

#endif
