/* The event log's file: records, the size bound, and what happens when a write fails. Only one
 * thread may be in here at a time. Once the log has stopped, these functions do nothing. */
#ifndef HAFT_FINDING_RECORD_EVENT_LOG_FILE_H
#define HAFT_FINDING_RECORD_EVENT_LOG_FILE_H

#include "finding/record/event_log_format.h"
#include "finding/site/site.h"

/* Creates the file beside the findings file. If that fails, the log has stopped. */
void haft_log_file_open(uint64_t flags);

/* Lets go of the file without writing, as a forked child must. */
void haft_log_file_abandon(void);

bool haft_log_file_is_open(void); /* any thread may ask */

/* Starts a record with its first number; @p further_size bytes must then be added. If they would
 * pass HAFT_LOG_LIMIT, the log ends here instead. */
void haft_log_file_begin(haft_log_record type, uint64_t first_number, uint64_t further_size);
void haft_log_file_add(const void *bytes, size_t size);
void haft_log_file_add_number(uint64_t number);
void haft_log_file_add_site(haft_site_id id);

/* Hands what is waiting to the kernel. */
void haft_log_file_write(void);

#endif
