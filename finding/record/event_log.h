/* The event log of HAFT_LOG. A free repeats its block's site and size, so that a reader needs no
 * memory of single blocks. */
#ifndef HAFT_FINDING_RECORD_EVENT_LOG_H
#define HAFT_FINDING_RECORD_EVENT_LOG_H

#include "finding/site/site.h"

/* Call these only if HAFT_OPTION_LOG is on, and hold no lock above HAFT_RANK_HEAP. @p kind is a
 * stored name or in static storage; @p created is the allocation's site for a free too. */
void haft_log_alloc(const char *kind, haft_site_id created, uint64_t bytes);
void haft_log_free(const char *kind, haft_site_id created, uint64_t bytes);

/* These do nothing without HAFT_LOG. */
void haft_log_mark(const char *label);
void haft_log_phase(const char *name);

/* Writes out every thread's events and ends the log as complete. Later events continue it. */
void haft_log_close(void);

#endif
