/* The environment in which haft run starts its command. */
#ifndef HAFT_CLI_RUN_ENVIRONMENT_H
#define HAFT_CLI_RUN_ENVIRONMENT_H

#include "cli/load/run_record.h"

/* What the flags of haft run ask for, beside the audit itself. */
typedef struct run_checks {
    const char *mpi;  /* or NULL */
    const char *heap; /* "exact", "sample" or NULL */
    bool buffers;
    bool valgrind;
    bool log;
} run_checks;

/* Finds and sets what is preloaded. Returns false after saying what is wrong. */
bool environment_preload(arena *memory, const run_checks *asked);

/* Sets where findings go. @p folder is absolute. */
void environment_direct(arena *memory, const run_checks *asked, const char *folder,
                        const run_record *record);

/* The path of a program that is installed with haft's libraries, or NULL. */
const char *environment_find_helper(arena *memory, const char *name);

#endif
