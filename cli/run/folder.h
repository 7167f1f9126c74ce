/* One haft run's use of its folder, which other runs may have used or be using. */
#ifndef HAFT_CLI_RUN_FOLDER_H
#define HAFT_CLI_RUN_FOLDER_H

#include "cli/load/run_record.h"
#include "cli/run/child.h"

typedef struct run_folder {
    arena *memory;
    const char *path; /* absolute, if the folder could be made */
    run_record record;
    FILE *record_file;   /* locked for as long as the run lasts */
    map older;           /* around a launcher: the names that were there when the run began */
    const char *trouble; /* why the run's files cannot be relied on, or NULL */
    helper sweeper;      /* removes a temporary folder if haft is killed */
    bool is_temporary;
} run_folder;

/* Makes the folder @p out, or a temporary one if that is NULL. Then writes the start of `record`,
 * and removes the runs that this one replaces. Returns false, with `trouble` set, if the command
 * should not start. A full disk is trouble too, but no reason to keep a job from running. */
bool folder_begin(run_folder *folder, const char *out);

/* For a rank of haft record that keeps no record: only makes the folder. Fails in the same way. */
bool folder_join(run_folder *folder, const char *out);

/* Writes the end of `record`, or sets `trouble`. Call it after reading the run's files. */
void folder_end(run_folder *folder);

/* Removes the record of a run that has no files, and the folder if that is then empty. */
void folder_withdraw(const run_folder *folder);

/* Gives the other ranks of this job some time to end. A launcher ends every rank as soon as one
 * fails, which would cut short those that still work after MPI_Finalize, or are in Memcheck's leak
 * check. */
void folder_wait_for_other_ranks(const run_folder *folder);

/* Unlocks the record, and removes a temporary folder. */
void folder_close(run_folder *folder);

#endif
