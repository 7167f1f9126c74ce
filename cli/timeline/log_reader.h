/* Streams one event log: its definitions as they come, and the events of all threads in one order.
 * Memory depends on the number of threads, and never on the number of events. */
#ifndef HAFT_CLI_TIMELINE_LOG_READER_H
#define HAFT_CLI_TIMELINE_LOG_READER_H

#include "finding/record/event_log_format.h"

#include <stdbool.h>
#include <stdio.h>

/* The most bytes of events that may wait to be merged, and the longest record of another type. */
#define LOG_WAITING_LIMIT (UINT64_C(1) << 30)
#define LOG_RECORD_LIMIT (UINT64_C(1) << 20)

/* An event, or one of the records HAFT_LOG_START, HAFT_LOG_KIND and HAFT_LOG_SITE. Kinds and sites
 * are numbered from 1 in the order in which they come. */
typedef struct log_event {
    uint8_t tag;       /* a haft_log_tag or a haft_log_record */
    uint32_t kind;     /* 0 or a defined one, like the site; for the start, its flags */
    uint32_t site;     /* of the allocation, for a free too */
    uint64_t ns;       /* since the log's start, and never falls; for the start, since 1970 */
    uint64_t bytes;    /* or the length of the label */
    const char *label; /* or a kind's name, or a stored site; valid during the call */
} log_event;

/* If it returns a sentence, the reading ends with that as the reason. */
typedef const char *log_visitor(void *context, const log_event *event);

typedef enum log_state {
    LOG_COMPLETE,
    LOG_AT_LIMIT,   /* the writer stopped at HAFT_LOG_LIMIT */
    LOG_CUT,        /* by a crash or a full disk */
    LOG_UNREADABLE, /* from some point on: damaged, of another version, or past a limit */
} log_state;

typedef struct log_outcome {
    log_state state;
    const char *reason; /* why it is LOG_UNREADABLE */
    uint64_t offset;    /* of the first record that was not read in full */
    uint64_t ns;        /* up to which the events are complete */
} log_outcome;

/* Reads the first @p size bytes of @p file, which may be any bytes. */
log_outcome log_read(FILE *file, uint64_t size, log_visitor *visit, void *context);

#endif
