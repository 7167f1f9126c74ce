/* The file that each haft run leaves in its folder. It tells one job's files from an earlier job's,
 * and shows a rank that ran and saved nothing. */
#ifndef HAFT_CLI_LOAD_RUN_RECORD_H
#define HAFT_CLI_LOAD_RUN_RECORD_H

#include "cli/support/input.h"

#define RECORD_SUFFIX ".haftrun"
#define MEMCHECK_SUFFIX ".haftxml"

/* A run id is this many digits of a digest of the job's name and size, then random ones. */
#define RUN_ID_JOB_DIGITS 8

typedef struct run_record {
    const char *path;
    const char *id;  /* the HAFT_RUN_ID of its processes */
    const char *job; /* the launcher's name for the job, or "" */
    const char *command;
    uint64_t started_ns;
    int32_t rank; /* NO_RANK around a launcher, or without one */
    int32_t size;
    bool spawned;
    bool ended;
    const char **files; /* names in the folder */
    size_t file_count;
} run_record;

/* Lists a folder, with numbers in names in their order. Returns false with errno set. */
bool folder_list(arena *memory, const char *folder, text_list *names);

/* Whether haft gives such a name to a process's file. */
bool is_process_file(const char *name);

/* Returns NULL, or what is wrong in a few words. @p buffer is for reuse between calls. */
const char *record_read(arena *memory, input *buffer, const char *path, run_record *record);
const char *record_parse(arena *memory, const char *text, size_t size, run_record *record);

/* Removes the earlier run's files, as far as they are this haft run's to remove, and starts its
 * record, setting `path`. Returns false with errno set. */
bool record_begin(arena *memory, const char *folder, run_record *record);

/* Ends the record with the command's status. Returns false with errno set. */
bool record_end(arena *memory, const char *folder, const run_record *record, int status);

/* Whether the haft run of @p rank in the job of @p own has yet to end. */
bool record_is_pending(const char *folder, const run_record *own, int32_t rank);

#endif
