/* The formats of a report. */
#ifndef HAFT_CLI_RENDER_RENDER_H
#define HAFT_CLI_RENDER_RENDER_H

#include "cli/report/report.h"

/* In colour if @p out is a terminal. */
report_renderer render_text;
report_renderer render_json;
report_renderer render_sarif;
/* The first lines of the text: how the job ended, or what it is doing. */
report_renderer render_state;
/* One page that needs no network, and reads in full without its script. */
report_renderer render_html;
/* The report must have been loaded with its usage's `keeps_shares` set. */
report_renderer render_pprof;
/* The rules that would hide the report's findings. */
report_renderer render_suppressions;

/* The last lines of a recorded job, whose command ended with @p status. A report that is not of the
 * whole job gives only the explanation of a failure. */
void render_closing(const report *job, const char *folder, int status, bool is_whole_job,
                    FILE *out);

/* Explains a failure in a recorded job that has not ended. Returns false if there is none. */
bool render_failure_so_far(const report *job, const char *folder, FILE *out);

/* One finding as text. */
void render_finding(const report_finding *finding, FILE *out);

/* The report's errors, and its notes if @p with_notes, on standard error. */
void render_messages(const report *job, bool with_notes);

/* The report's first lines, if the job still runs or was killed: who held most, and where. These
 * and the next hold users' text as it is. */
text_list memory_state_lines(arena *from, const report *job);

/* Lines on growth and the peaks; none without --heap or --log. */
text_list memory_peak_lines(arena *from, const report *job);

#endif
