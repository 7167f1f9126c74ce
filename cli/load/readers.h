/* The readers of a process's files, which load.c calls in this order. None trusts a length or a
 * number that it reads. */
#ifndef HAFT_CLI_LOAD_READERS_H
#define HAFT_CLI_LOAD_READERS_H

#include "cli/report/report.h"
#include "cli/support/input.h"

/* As input_read, for a findings file that may still be written: nothing in the copy is half
 * written. Sets @p seen to what can be told of the process from outside its file: STATE_RUNNING,
 * STATE_UNKNOWN, STATE_KILLED if it went with its haft run, or STATE_ENDED. Takes no lock, and
 * writes nothing. */
const char *live_read(input *into, const char *path, process_state *seen);

/* Whether the file system of @p device shows the locks of other hosts. */
bool live_shares_locks(dev_t device);

/* The name of the event log that would go with the findings file called @p name. */
const char *log_name_beside(arena *memory, const char *name);

/* Fills @p file, but for its paths, from the start of a file's bytes; its strings point into them.
 * Returns NULL, or what is wrong in a few words, and then there is nothing more to read. */
const char *findings_identify(const char *bytes, size_t size, process_state seen,
                              report_file *file);

/* Adds the findings of an identified file to @p job. Returns NULL, or what is wrong; all that came
 * before the fault has been added. */
const char *findings_read(report *job, const report_file *identity, const char *bytes, size_t size);

typedef struct memcheck_file {
    /* Asked before any error is added; if it says no, reading ends. */
    bool (*wanted)(void *context, const char *run_id, int32_t rank);
    void *context;
    /* The reader sets the rest. */
    const char *run_id; /* NULL unless the file is wanted */
    const char *program;
    int32_t rank;
    bool cut_short; /* Memcheck did not get to its end */
    bool left_by_exec;
} memcheck_file;

/* Adds the errors in Memcheck's XML to @p job. Returns NULL, or what is wrong in a few words. */
const char *memcheck_read(report *job, const char *bytes, size_t size, memcheck_file *file);

#endif
