/* The values that several JSON formats share. */
#ifndef HAFT_CLI_RENDER_JSON_VALUES_H
#define HAFT_CLI_RENDER_JSON_VALUES_H

#include "cli/report/report.h"
#include "cli/support/json.h"

/* A frame, with only the keys that are known. */
json_t *json_of_frame(const source_frame *frame);

/* A finding's ranks, as an array. */
json_t *json_of_ranks(const report_finding *finding);

#endif
