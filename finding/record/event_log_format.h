/* The event log's format, for its writer and its reader.  Numbers are unsigned.
 *
 *   file    = magic, version byte, record...
 *   record  = type, length, payload           numbers are LEB128 unless a width is given
 *   ROUND   = ticks, nanoseconds, (thread, length, event...)...
 *   event   = tag byte, ticks since the thread's last event, ...
 *
 * START is first, and comes once. A round completes the log up to its own tick, and may hold later
 * events, which a reader keeps for the next. Ticks and nanoseconds count from the start. Kinds and
 * sites are numbered from 1, and 0 is an unknown one. A free repeats the site and size of its
 * allocation.
 *
 * A reader skips records and labelled events that it does not know, and bytes past the last field
 * that it knows of START and END. Any other change needs a new version. */
#ifndef HAFT_FINDING_RECORD_EVENT_LOG_FORMAT_H
#define HAFT_FINDING_RECORD_EVENT_LOG_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HAFT_LOG_MAGIC "haftlog"
#define HAFT_LOG_MAGIC_SIZE (sizeof HAFT_LOG_MAGIC - 1)
#define HAFT_LOG_VERSION 1

/* No type is 0, so a tail that a dying file system filled with zeros is never taken for one. */
typedef enum haft_log_record {
    HAFT_LOG_START = 1, /* nanoseconds since 1970, flags */
    HAFT_LOG_KIND = 2,  /* number, name */
    HAFT_LOG_SITE = 3,  /* number, the site as store_format.h lays it out */
    HAFT_LOG_ROUND = 4, /* what every thread has logged since the last round */
    HAFT_LOG_END = 5,   /* a haft_log_end */
} haft_log_record;

/* A flag of START: the process was forked, and may free what its parent allocated. */
#define HAFT_LOG_FORKED 1U

typedef enum haft_log_end {
    HAFT_LOG_CLOSED = 0, /* more records may follow */
    HAFT_LOG_AT_LIMIT = 1,
} haft_log_end;

/* A tag below HAFT_LOG_ALLOC starts a short event, which is one little-endian word:
 * free 1 bit, kind 6, zero 1, ticks 8, site 16, bytes 16. With the kind HAFT_LOG_REPEAT it ends
 * after the ticks, and has the kind, site and bytes of the thread's last short event. */
typedef enum haft_log_tag {
    HAFT_LOG_ALLOC = 0x80, /* ticks, kind, site, bytes */
    HAFT_LOG_FREE = 0x81,  /* the same */
    HAFT_LOG_MARK = 0x82,  /* ticks, length, label; so is every later tag */
    HAFT_LOG_PHASE = 0x83,
} haft_log_tag;

enum {
    HAFT_LOG_SHORT_SIZE = 6,
    HAFT_LOG_REPEAT_SIZE = 2,
    HAFT_LOG_REPEAT = 63,
    HAFT_LOG_NUMBER_MAX = 10, /* bytes */
    HAFT_LOG_LABEL_LIMIT = 255,
    HAFT_LOG_KIND_LIMIT = 2048, /* they count from 1; further kinds are all 0 */
    HAFT_LOG_THREAD_LIMIT = 65536,
};

static inline uint8_t *haft_log_put_number(uint8_t *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

/* Takes a LEB128 number off the front of [*at, end). */
static inline bool haft_log_take_number(const uint8_t **at, const uint8_t *end, uint64_t *number)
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

static inline size_t haft_log_number_size(uint64_t number)
{
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

#endif
