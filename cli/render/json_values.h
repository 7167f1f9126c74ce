/* The values that several JSON formats share. */
#ifndef HAFT_CLI_RENDER_JSON_VALUES_H
#define HAFT_CLI_RENDER_JSON_VALUES_H

#include "cli/report/report.h"
#include "cli/support/json.h"

/* A frame, with only the keys that are known. */
json_t *json_of_frame(const source_frame *frame);

/* A site's frames, from its line outwards. */
json_t *json_of_stack(const source_site *site);

/* Sets "site", "stack", and where they are known "call" and "inside". */
void json_set_site(json_t *object, const source_site *site);

#endif
