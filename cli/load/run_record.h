/* The file that each haft run leaves in its folder. It tells one job's files from another's, and
 * shows a rank that ran and saved nothing. */
#ifndef HAFT_CLI_LOAD_RUN_RECORD_H
#define HAFT_CLI_LOAD_RUN_RECORD_H

#include "cli/support/memory.h"

#include <stdint.h>
#include <stdio.h>

#define RECORD_SUFFIX ".haftrun"
#define MEMCHECK_SUFFIX ".haftxml"
/* With a record's `attempt`, the name of the subfolder that keeps it once its job is requeued. */
#define ATTEMPT_PREFIX "attempt-"

/* A run id is this many digits of a digest of the job's name and size, then random ones. */
#define RUN_ID_JOB_DIGITS 8

typedef struct run_record {
    /* Known at the start. */
    const char *path;
    const char *id;      /* the HAFT_RUN_ID of its processes */
    const char *job;     /* the launcher's name for the job, or "" */
    const char *batch;   /* the Slurm job of which this is a step, or "" */
    const char *attempt; /* "JOB-RESTARTS" within a Slurm job, or "" */
    const char *command;
    uint64_t started_ns;
    int32_t rank; /* NO_RANK around a launcher, or without one */
    int32_t size;
    uint64_t host; /* these three identify the process of haft run; see vitals.h. 0 if unknown */
    int32_t pid;
    uint64_t start_ticks;
    bool spawned;
    bool observes; /* it is a haft record; with a `size`, that of rank 0, which writes for all */
    bool scripted; /* by a batch script; this one is not stored */
    bool shared;   /* another run was using the folder when this one began */
    bool may_be_empty; /* it checks the heap, of which a script of small tools has none to check */

    /* Known at the end. */
    text_list files;       /* names in the folder */
    const char *unaudited; /* from earlier releases only: why no process was audited */
    bool ended;
    int status;    /* the command's */
    bool replaced; /* by a later run, as runs_choose finds */
} run_record;

/* Whether haft gives such a name to a process's file. */
bool is_process_file(const char *name);

/* Returns NULL, or what is wrong in a few words. */
const char *record_read(arena *memory, const char *path, run_record *record);
const char *record_parse(arena *memory, const char *text, size_t size, run_record *record);

/* These append a record's lines, in this order. Each returns false with errno set. */
bool record_write_start(FILE *file, const run_record *record);
bool record_write_shared(FILE *file);
bool record_write_end(FILE *file, const run_record *record);

/* Whether the two are steps, or ranks of steps, of one Slurm job. */
bool record_same_batch(const run_record *one, const run_record *other);

/* Whether the two are ranks that one launcher started together. */
bool record_same_launch(const run_record *one, const run_record *other);

/* Whether @p attempt is of @p record's Slurm job, but from before or after a requeue. */
bool record_is_other_attempt(const run_record *record, const char *attempt);

#endif
