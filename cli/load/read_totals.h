/* The reader of a findings file's totals by stack; see finding/record/totals_format.h. */
#ifndef HAFT_CLI_LOAD_READ_TOTALS_H
#define HAFT_CLI_LOAD_READ_TOTALS_H

#include "cli/support/input.h"
#include "cli/timeline/usage.h"
#include "finding/record/totals_format.h"

/* All zero, but for the two fields that find a site by its number, is a file with no totals yet. */
typedef struct totals_reader {
    const source_site *(*site_number)(void *context, uint64_t number); /* NULL for a bad number */
    void *context;
    ARRAY(struct stored_total) totals;
    ARRAY(cursor) pending;
    cursor heap;
} totals_reader;

/* Takes a record, if its type is one of the totals'. Returns false if it is damaged. */
bool totals_take(totals_reader *in, uint32_t type, cursor body);

/* Adds the heap of --heap to the report's usage. Totals of another kind of run become unfinished
 * objects, if @p unfinished. Frees the reader, and returns false if a record is damaged. */
bool totals_finish(totals_reader *in, report *job, const report_file *file, bool unfinished);

#endif
