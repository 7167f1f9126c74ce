/* The reader of the vitals at the start of a findings file; see finding/record/vitals.h. Both
 * functions take the bytes of a file that findings_identify has accepted. */
#ifndef HAFT_CLI_LOAD_READ_VITALS_H
#define HAFT_CLI_LOAD_READ_VITALS_H

#include "cli/report/report.h"

/* The process's state, from what its file records and from what live_read has @p seen. */
process_state vitals_state(const char *bytes, process_state seen);

/* Adds the process to the report's usage. */
void vitals_read(report *job, const report_file *file, const char *bytes);

#endif
