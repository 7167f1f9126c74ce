/* The one process on each host of a recorded job that samples its processes, and keeps the host's
 * file. finding/record/handover.h says how it is started and reached. */
#ifndef HAFT_CLI_RUN_WATCHER_H
#define HAFT_CLI_RUN_WATCHER_H

/* Serves the socket that is standard input until the run has ended here. Returns an exit status. */
int watcher_run(const char *folder, const char *run_id);

#endif
