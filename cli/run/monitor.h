/* haft run, and the watcher of haft record, keep the vitals of the job's processes on their host:
 * they sample their memory while they run, and record how each ended. A process cannot do either
 * while it waits, or when it is killed. */
#ifndef HAFT_CLI_RUN_MONITOR_H
#define HAFT_CLI_RUN_MONITOR_H

#include "cli/run/folder.h"
#include "cli/run/host_meter.h"
#include "finding/record/vitals.h"

#include <sys/resource.h>

/* Set `memory`, and leave the rest zero. */
typedef struct monitor {
    arena *memory;
    pid_t child; /* the command, if this process is its parent */
    ARRAY(struct monitored) processes;
    host_meter meter;
    pid_list starters;           /* whose descendants count for the host too */
    bool leaves_host_to_another; /* the haft run of another rank measures it */
} monitor;

/* Follows the process that writes the findings file @p descriptor, which the caller keeps. Returns
 * false if the file is so new that it must be tried again. */
bool monitor_adopt(monitor *all, int descriptor);

/* Stops following the files whose header has this token in `process`. */
void monitor_forget(monitor *all, uint64_t process);

/* Samples the host and every process, and lets go of those that have ended. */
void monitor_sample(monitor *all);

/* A descriptor that can be read once the process has ended; -1 where the kernel has none. */
int monitor_open_pidfd(pid_t process);

/* The most that a child held, by what wait4 gave; 0 if that does not tell. */
uint64_t monitor_peak_of_child(const struct rusage *used);

/* Records what only a process's parent learns. */
void monitor_record_end(haft_store_start *start, int wait_status, uint64_t peak);

/* Waits for the command of haft run, and returns its wait status. Calls @p on_input after each
 * SIGIO. */
int monitor_wait(const run_folder *folder, pid_t child, void (*on_input)(void *context),
                 void *context);

#endif
