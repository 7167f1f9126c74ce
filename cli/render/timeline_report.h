/* The timeline and growth in the text and JSON reports. Both do nothing without event logs. */
#ifndef HAFT_CLI_RENDER_TIMELINE_REPORT_H
#define HAFT_CLI_RENDER_TIMELINE_REPORT_H

#include "cli/report/report.h"

void timeline_print(const report *job, FILE *out);

/* Writes the members "growth" and "timeline", each after a comma. */
void timeline_write_json(const report *job, FILE *out);

#endif
