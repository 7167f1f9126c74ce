/* One haft run's use of its folder, which other runs may have used or be using. */
#ifndef HAFT_CLI_RUN_FOLDER_H
#define HAFT_CLI_RUN_FOLDER_H

#include "cli/load/run_record.h"

typedef struct run_folder {
    arena *memory;
    const char *path; /* absolute, if the folder could be made */
    run_record record;
    FILE *record_file;   /* locked for as long as the run lasts */
    map older;           /* around a launcher: the names that were there when the run began */
    const char *trouble; /* why the run's files cannot be relied on, or NULL */
} run_folder;

/* Makes the folder @p out, or a temporary one if that is NULL. Then writes the start of `record`,
 * and removes the runs that this one replaces. Returns false, with `trouble` set, if the command
 * should not start. A full disk is trouble too, but no reason to keep a job from running. */
bool folder_begin(run_folder *folder, const char *out);

/* Writes the end of `record`, or sets `trouble`. Call it after reading the run's files. */
void folder_end(run_folder *folder);

/* Whether the haft run of another rank of this job has yet to end. */
bool folder_rank_is_running(const run_folder *folder, int32_t rank);

#endif
