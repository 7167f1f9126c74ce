/* Walks the records of a findings file, and reads its vitals and its totals. */
#ifndef HAFT_CLI_LOAD_RECORDS_H
#define HAFT_CLI_LOAD_RECORDS_H

#include "base/common.h"
#include "cli/support/input.h"
#include "cli/timeline/usage.h"
#include "finding/record/store.h"
#include "finding/record/totals_format.h"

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
