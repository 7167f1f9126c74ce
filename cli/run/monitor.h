/* haft run keeps the vitals of its processes on this host: it samples their memory while they run,
 * and records how each ended. A process cannot do either while it waits, or when it is killed. */
#ifndef HAFT_CLI_RUN_MONITOR_H
#define HAFT_CLI_RUN_MONITOR_H

#include "cli/run/folder.h"

#include <sys/resource.h>
#include <time.h>

/* Set the first two fields, and leave the rest zero. */
typedef struct monitor {
    const run_folder *folder;
    pid_t child; /* the command */
    uint64_t started_ns;
    uint64_t sample_due_ns; /* these two count from the start */
    uint64_t search_due_ns;
    map known_files;
    ARRAY(struct monitored) processes;
} monitor;

/* Does what is due, and returns how long the caller may then sleep. */
struct timespec monitor_tick(monitor *all);

/* Records the end of the child and of the others that have ended, and frees the monitor. */
void monitor_end(monitor *all, int wait_status, const struct rusage *used);

#endif
