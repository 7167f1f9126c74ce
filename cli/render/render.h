/* The formats of a report. */
#ifndef HAFT_CLI_RENDER_RENDER_H
#define HAFT_CLI_RENDER_RENDER_H

#include "cli/report/report.h"

/* In colour if @p out is a terminal. */
report_renderer render_text;
report_renderer render_json;
report_renderer render_sarif;
/* One page that needs no network, and reads in full without its script. */
report_renderer render_html;
/* The report must have been loaded with its usage's `keeps_shares` set. */
report_renderer render_pprof;
/* The rules that would hide the report's findings. */
report_renderer render_suppressions;

/* One finding as text. */
void render_finding(const report_finding *finding, FILE *out);

/* The report's errors, and its notes if @p with_notes, on standard error. */
void render_messages(const report *job, bool with_notes);

/* The report's first lines, if the job still runs or was killed: who held most, and where. */
void memory_print_state(const report *job, FILE *out);

/* Growth and the peaks; nothing without --heap or --log. */
void memory_print(const report *job, FILE *out);

#endif
