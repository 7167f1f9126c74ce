/* Makes a haft run without --out lose nothing, and leave nothing, when a launcher kills it. */
#ifndef HAFT_CLI_RUN_WATCH_H
#define HAFT_CLI_RUN_WATCH_H

#include "cli/report/baseline.h"
#include "cli/run/folder.h"

/* Starts a process that removes @p folder if haft is killed. */
void sweeper_start(const char *folder);

/* Removes the folder now, and ends that process. */
void sweeper_finish(const char *folder);

/* Prints a rank's misuse while its process waits; see finding/record/store.c. */
typedef struct watch {
    report *job; /* the final report */
    baseline *baseline;
    const run_folder *folder;
    int fifo;
    map printed; /* each finding to the count that it had when it was printed */
} watch;

/* From now on SIGIO says that a process waits. If that cannot be had, all is printed at the end. */
void watch_start(watch *rank);

/* Prints what is new, and lets the process go on. */
void watch_answer(watch *rank);

/* Marks the findings of the final report that have been printed as they are. */
void watch_end(watch *rank);

#endif
