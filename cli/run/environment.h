/* The environment in which haft run starts its command. */
#ifndef HAFT_CLI_RUN_ENVIRONMENT_H
#define HAFT_CLI_RUN_ENVIRONMENT_H

#include "cli/load/run_record.h"
#include "cli/request.h"

/* Finds and sets what is preloaded. Returns false after saying what is wrong. */
bool environment_preload(arena *memory, const request *asked);

/* Sets where findings go. @p folder is absolute. */
void environment_direct(const request *asked, const char *folder, const run_record *record);

#endif
