/* Streams one event log: its definitions as they come, and the events of all threads in one order.
 * Memory depends on the number of threads, and never on the number of events. */
#ifndef HAFT_CLI_TIMELINE_LOG_READER_H
#define HAFT_CLI_TIMELINE_LOG_READER_H

#include "cli/timeline/log_visitor.h"

#include <stdio.h>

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
log_outcome log_read(FILE *file, uint64_t size, const log_visitor *visitor);

#endif
