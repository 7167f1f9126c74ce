/* The readers of a process's files, and of the parts of a findings file. None trusts a length or
 * a number that it reads. */
#ifndef HAFT_CLI_LOAD_READERS_H
#define HAFT_CLI_LOAD_READERS_H

#include "base/common.h"
#include "cli/support/input.h"
#include "cli/timeline/usage.h"
#include "finding/record/store.h"
#include "finding/record/totals_format.h"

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

/* Takes one record. Returns false at the end, and sets `failed` if that is within a record. */
static inline bool next_record(cursor *records, uint32_t *type, cursor *body)
{
    haft_record_head head;
    if (!records->left)
        return false;
    cursor_take(records, &head, sizeof head);
    const size_t padded = haft_round_up(head.size, HAFT_STORE_ALIGNMENT);
    records->failed |= MAX(padded, head.size) > records->left;
    if (records->failed)
        return false;
    *type = head.type;
    *body = (cursor){.at = records->at, .left = head.size};
    records->at += padded;
    records->left -= padded;
    return true;
}

/* The process's state, from what its file records and from what live_read has @p seen. */
process_state vitals_state(const haft_store_start *start, process_state seen);

/* Whether a process that was cut short can have ended because it was asked to. */
bool vitals_fit_a_dismissal(const haft_vitals *vitals, process_state state);

/* Adds the process to the report's usage; see finding/record/vitals.h. */
void vitals_read(report *job, const report_file *file, const haft_vitals *vitals);

/* A file's totals by stack. Set the first three fields, and leave the rest zero. */
typedef struct totals_reader {
    const source_site *(*site_number)(void *context, uint64_t number); /* NULL for a bad number */
    void *context;
    arena *scratch;
    ARRAY(struct stored_total) totals;
    ARRAY(cursor) pending;
    cursor heap;
} totals_reader;

/* Takes a record, if its type is one of the totals'. Returns false if it is damaged. */
bool totals_take(totals_reader *in, uint32_t type, cursor body);

/* Adds the heap of --heap to the report's usage. Totals of another kind of run become unfinished
 * objects, if @p unfinished. Returns false if a record is damaged. */
bool totals_finish(totals_reader *in, report *job, const report_file *file, bool unfinished);

#endif
