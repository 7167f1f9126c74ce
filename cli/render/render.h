/* The formats of a report. */
#ifndef HAFT_CLI_RENDER_RENDER_H
#define HAFT_CLI_RENDER_RENDER_H

#include "cli/report/report.h"

/* In colour if @p out is a terminal. */
report_renderer render_text;
report_renderer render_json;
report_renderer render_sarif;
/* The rules that would hide the report's findings. */
report_renderer render_suppressions;

/* One finding as text. */
void render_finding(const report_finding *finding, FILE *out);

/* The report's errors, and its notes if @p with_notes, on standard error. */
void render_messages(const report *job, bool with_notes);

#endif
