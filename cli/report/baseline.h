/* Comparing a report with an earlier one, whose lines may have moved since. */
#ifndef HAFT_CLI_REPORT_BASELINE_H
#define HAFT_CLI_REPORT_BASELINE_H

#include "cli/report/report.h"

/* The findings of the earlier report, with only what they are known by. */
typedef finding_list baseline;

/* Reads a JSON report, which came from @p path, into @p job's memory. Returns NULL after adding the
 * cause to its errors. */
baseline *baseline_parse(report *job, const char *path, const char *text, size_t size);

/* A digest of the source line at @p frame; 0 if that cannot be read. */
uint64_t baseline_line_hash(const report *job, const source_frame *frame);

/* Sets the `partner` of those in either list that the other has too. Sorts both by position. */
void baseline_pair(finding_list earlier, finding_list present);

/* Sets each finding's line_hash in a closed report. Then, unless @p earlier is NULL, marks the
 * findings, and moves those that are neither new nor grown to `known`. */
void baseline_compare(baseline *earlier, report *job);

#endif
