/* The findings file as a growing shared mapping. The caller serialises these calls. */
#ifndef HAFT_FINDING_RECORD_STORE_FILE_H
#define HAFT_FINDING_RECORD_STORE_FILE_H

#include "base/io.h"
#include "finding/record/store_format.h"

/* The file's header, or NULL while there is no file. The first call with @p create makes it, for
 * @p rank. A failure is said once on standard error. */
haft_store_header *haft_store_file_header(bool create, int32_t rank);

/* Appends a record, which never moves. The body of this loop runs twice, first to measure the
 * record and then to write it; afterwards `bytes` is the record, or NULL if there was no room.
 *
 *     haft_packer record = {0};
 *     while (haft_store_file_pass(&record, type))
 *         haft_pack(&record, ...);
 */
bool haft_store_file_pass(haft_packer *record, haft_record_type type);

/* Brings the vitals up to date, and with them an open file that could not be mapped. */
void haft_store_file_flush(void);

/* Creates the event log's file, if the findings file exists. Once that has been tried, this call
 * needs no serialising. */
bool haft_store_file_create_log(haft_kept_file *log);

/* For a forked child: what pointed into the file now points to private memory. */
void haft_store_file_disown(void);

#endif
