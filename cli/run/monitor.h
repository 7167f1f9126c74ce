/* haft run keeps the vitals of its processes on this host: it samples their memory while they run,
 * and records how each ended. A process cannot do either while it waits, or when it is killed. */
#ifndef HAFT_CLI_RUN_MONITOR_H
#define HAFT_CLI_RUN_MONITOR_H

#include "cli/run/folder.h"

/* Waits for the command, and returns its wait status. Calls @p on_input after each SIGIO. */
int monitor_wait(const run_folder *folder, pid_t child, void (*on_input)(void *context),
                 void *context);

#endif
