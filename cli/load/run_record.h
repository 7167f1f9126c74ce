/* The file that each haft run leaves in its folder. It tells one job's files from another's, and
 * shows a rank that ran and saved nothing. */
#ifndef HAFT_CLI_LOAD_RUN_RECORD_H
#define HAFT_CLI_LOAD_RUN_RECORD_H

#include "cli/support/memory.h"

#include <stdint.h>
#include <stdio.h>

#define RECORD_SUFFIX ".haftrun"
#define MEMCHECK_SUFFIX ".haftxml"

/* A run id is this many digits of a digest of the job's name and size, then random ones. */
#define RUN_ID_JOB_DIGITS 8

typedef struct run_record {
    /* Known at the start. */
    const char *path;
    const char *id;    /* the HAFT_RUN_ID of its processes */
    const char *job;   /* the launcher's name for the job, or "" */
    const char *batch; /* the Slurm job of which this is a step, or "" */
    const char *command;
    uint64_t started_ns;
    int32_t rank; /* NO_RANK around a launcher, or without one */
    int32_t size;
    bool spawned;
    bool scripted; /* by a batch script; this one is not stored */
    bool shared;   /* another run was using the folder when this one began */

    /* Known at the end. */
    text_list files;       /* names in the folder */
    const char *unaudited; /* why no process was audited, or NULL */
    bool ended;
} run_record;

/* Whether haft gives such a name to a process's file. */
bool is_process_file(const char *name);

/* Returns NULL, or what is wrong in a few words. */
const char *record_read(arena *memory, const char *path, run_record *record);
const char *record_parse(arena *memory, const char *text, size_t size, run_record *record);

/* These append a record's lines, in this order. Each returns false with errno set. */
bool record_write_start(FILE *file, const run_record *record);
bool record_write_shared(FILE *file);
bool record_write_end(FILE *file, const run_record *record, int status);

/* Whether the two are steps, or ranks of steps, of one Slurm job. */
bool record_same_batch(const run_record *one, const run_record *other);

/* Whether the two are ranks that one launcher started together. */
bool record_same_launch(const run_record *one, const run_record *other);

#endif
