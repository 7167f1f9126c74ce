/* Describes a haft run that is about to start, and its place in its job. */
#ifndef HAFT_CLI_RUN_DESCRIBE_H
#define HAFT_CLI_RUN_DESCRIBE_H

#include "cli/load/run_record.h"

/* The record of this process's run of the command @p arguments. */
run_record describe_run(arena *memory, char *const *arguments);

#endif
