/* Running the user's command as a shell would. */
#ifndef HAFT_CLI_RUN_CHILD_H
#define HAFT_CLI_RUN_CHILD_H

#include "cli/run/monitor.h"

/* Looks for a program as execvp will. Returns NULL if there is none. */
const char *child_path(arena *memory, const char *name);

/* The same, but returns 0, or a shell's status after saying what is wrong. */
int child_find(arena *memory, const char *name);

/* From now on the signals that would end haft wait, to be passed on to the child. */
void child_hold_signals(void);

/* Runs the command to its end, and returns its status as a shell gives it. Meanwhile each SIGIO
 * calls @p on_input. */
int child_run(char *const *arguments, monitor *vitals, void (*on_input)(void *context),
              void *context);

/* Lets signals end haft again. */
void child_release_signals(void);

#endif
