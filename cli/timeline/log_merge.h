/* Puts the events of a log's threads in one order. Private to the reader. Each function that can
 * fail returns a sentence on why, and NULL otherwise. */
#ifndef HAFT_CLI_TIMELINE_LOG_MERGE_H
#define HAFT_CLI_TIMELINE_LOG_MERGE_H

#include "cli/support/memory.h"
#include "cli/timeline/log_visitor.h"

#include <stdio.h>

typedef struct log_thread log_thread;

/* One moment on both of a log's clocks. */
typedef struct log_moment {
    uint64_t ticks;
    uint64_t ns;
} log_moment;

/* All zero but for the visitor is empty. */
typedef struct log_merge {
    const log_visitor *visitor;
    arena memory;
    uint32_t kinds; /* defined so far, like the sites */
    uint32_t sites;
    log_moment reached;
    uint64_t waiting_bytes;
    ARRAY(log_thread *) threads; /* by number */
    ARRAY(log_thread *) due;     /* those with events, as a heap by the tick of the next */
} log_merge;

/* Takes a LEB128 number off the front of [*at, end). */
static inline bool log_take_number(const uint8_t **at, const uint8_t *end, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        const uint8_t byte = *(*at)++;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Reads @p length bytes of thread @p number's events from @p file. */
const char *log_merge_add(log_merge *merge, uint64_t number, uint64_t length, FILE *file);

/* Passes on every event up to @p until, and keeps the later ones. */
const char *log_merge_advance(log_merge *merge, log_moment until);

#endif
