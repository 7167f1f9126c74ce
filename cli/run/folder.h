/* One haft run's use of its folder, which other runs may have used or be using. */
#ifndef HAFT_CLI_RUN_FOLDER_H
#define HAFT_CLI_RUN_FOLDER_H

#include "cli/load/run_record.h"

typedef struct run_folder {
    arena *memory;
    const char *path; /* absolute */
    run_record record;
    FILE *record_file; /* locked for as long as the run lasts */
    map older;         /* around a launcher: the names that were there when the run began */
} run_folder;

/* Makes the folder @p out, or a temporary one if that is NULL, and sets `path`. Returns false after
 * saying what is wrong. */
bool folder_make(run_folder *folder, const char *out);

/* Writes the start of `record`, setting its path, and removes the runs that this one replaces.
 * Returns false with errno set. */
bool folder_begin(run_folder *folder);

/* Writes the end of `record`. Call it after reading the run's files. Returns NULL, or a sentence on
 * why they cannot be relied on. */
const char *folder_end(run_folder *folder, int status);

/* Whether the haft run of another rank of this job has yet to end. */
bool folder_rank_is_running(const run_folder *folder, int32_t rank);

void folder_close(run_folder *folder);

#endif
