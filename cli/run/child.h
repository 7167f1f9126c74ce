/* Runs the user's command as a shell would. */
#ifndef HAFT_CLI_RUN_CHILD_H
#define HAFT_CLI_RUN_CHILD_H

#include "cli/run/watch.h"

/* Looks for a program as execvp will. Returns 0, or a shell's status after saying what is wrong. */
int child_find(const char *name);

/* Runs the command to its end, and returns its status as a shell gives it. Meanwhile it monitors
 * the processes of @p rank's run, and prints what they ask to be printed. Hold signals first. */
int child_run(char *const *arguments, watch *rank);

#endif
