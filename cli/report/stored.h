/* Reads a JSON report back, of this release or an earlier one, as a baseline and haft diff do. */
#ifndef HAFT_CLI_REPORT_STORED_H
#define HAFT_CLI_REPORT_STORED_H

#include "cli/report/report.h"

#include <jansson.h>

#define STORED_REPORT_LIMIT (256 * MEBIBYTE)

/* The caller frees the result. It is NULL after the cause has been added to @p job's errors, which
 * call the file @p what, as in "the baseline". */
json_t *stored_parse(report *job, const char *what, const char *path, const char *text,
                     size_t size);

/* A member that is a count; -1 if it is missing or anything else. */
int64_t stored_number(const json_t *object, const char *key);

/* A copy of a member that is text; "" if it is missing or anything else. */
const char *stored_text(arena *memory, const json_t *object, const char *key);

source_frame stored_frame(arena *memory, const json_t *object);

/* A finding, or a line that holds memory, with only what it is known by and its count. */
report_finding *stored_line(arena *memory, const json_t *object);

#endif
