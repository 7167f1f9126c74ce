/* The environment that haft run finds, and the one in which it starts its command. */
#ifndef HAFT_CLI_RUN_ENVIRONMENT_H
#define HAFT_CLI_RUN_ENVIRONMENT_H

#include "cli/load/run_record.h"

/* What the flags of haft run ask for, beside the audit itself. */
typedef struct run_checks {
    const char *mpi;  /* or NULL */
    const char *heap; /* "exact", "sample" or NULL */
    bool buffers;
    bool gpu;
    bool valgrind;
    bool log;
} run_checks;

/* The record of this process's run of the command @p arguments, with its place in its job. */
run_record environment_describe_run(arena *memory, char *const *arguments);

/* Finds and sets what is preloaded. Returns false after saying what is wrong. */
bool environment_preload(arena *memory, const run_checks *asked);

/* Sets where findings go. @p folder is absolute. */
void environment_direct(arena *memory, const run_checks *asked, const char *folder,
                        const run_record *record);

/* Makes @p record one of haft record's. That is the same for every rank of a job, and has no rank.
 */
void environment_share_record(arena *memory, run_record *record);

/* Sets all that a recorded command needs. Returns false after saying what is wrong. */
bool environment_observe(arena *memory, const char *folder, const run_record *record,
                         bool is_around);

/* Takes that out again, for a haft run below a haft record. */
void environment_stop_observing(arena *memory);

/* Takes the folders out of PATH in which @p name leads to the running command. */
void environment_leave_path(arena *memory, const char *name);

/* The absolute path of the running command, or NULL. */
const char *environment_own_path(arena *memory);

/* The path of a program that is installed with haft's libraries, or NULL. */
const char *environment_find_helper(arena *memory, const char *name);

#endif
