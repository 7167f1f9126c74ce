/* Processes, the heap, growth and the timeline in the text and JSON reports. */
#ifndef HAFT_CLI_RENDER_MEMORY_REPORT_H
#define HAFT_CLI_RENDER_MEMORY_REPORT_H

#include "cli/report/report.h"

/* The report's first lines, if the job still runs or was killed: who held most, and where. */
void memory_print_state(const report *job, FILE *out);

/* Growth and the peaks; nothing without --heap or --log. */
void memory_print(const report *job, FILE *out);

/* Writes the members "ranks", "heap", "growth" and "timeline", each after a comma. */
void memory_write_json(const report *job, FILE *out);

#endif
