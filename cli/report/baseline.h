/* Comparing a report with an earlier one, whose lines may have moved since. */
#ifndef HAFT_CLI_REPORT_BASELINE_H
#define HAFT_CLI_REPORT_BASELINE_H

#include "cli/report/report.h"

typedef struct baseline baseline;

/* Reads a JSON report into @p job's memory. Returns NULL after adding the cause to its errors. */
baseline *baseline_load(report *job, const char *path);

/* The same for the text of the file named @p path. */
baseline *baseline_parse(report *job, const char *path, const char *text, size_t size);

/* Sets each finding's line_hash in a closed report. Then, unless @p earlier is NULL, marks the
 * findings, and moves those that are neither new nor grown to `known`. */
void baseline_compare(baseline *earlier, report *job);

/* The second step alone, which opens no source file. */
void baseline_apply(baseline *earlier, report *job);

#endif
