/* The formats of a report. */
#ifndef HAFT_CLI_RENDER_RENDER_H
#define HAFT_CLI_RENDER_RENDER_H

#include "cli/report/report.h"

#include <jansson.h>

/* In colour if @p out is a terminal. */
report_renderer render_text;
report_renderer render_json;
report_renderer render_sarif;

/* One finding as text. */
void render_finding(const report_finding *finding, FILE *out);

/* The report's errors, and its notes if @p with_notes, on standard error. */
void render_messages(const report *job, bool with_notes);

/* Call this before any use of Jansson, which then never runs out of memory; see memory.h. */
void json_use_command_memory(void);

/* A JSON string of any bytes. */
json_t *json_of_text(const char *text);

/* A frame, with only the keys that are known. */
json_t *json_of_frame(const source_frame *frame);

/* A finding's ranks, as an array. */
json_t *json_of_ranks(const report_finding *finding);

/* Writes a value on one line and in ASCII, so that it is safe in a terminal too, and frees it. */
void json_write(FILE *out, json_t *value);

#endif
