/* Reads an event log's records. A record is used only if all of it is in the file: half a round
 * would hold one thread's allocations without another's frees, and show a peak that never was. */
#include "cli/timeline/log_reader.h"

#include "cli/timeline/log_merge.h"
#include "finding/site/intern.h"
#include "finding/site/site.h"

#include <string.h>

static const char bad_record[] = "a record is damaged";
static const char read_failed[] = "reading failed";

/* Times stay far enough below 2^64 to be added. This is the year 2262, or 292 years. */
#define NS_LIMIT (UINT64_C(1) << 63)

typedef struct reader {
    FILE *file;
    uint64_t offset;
    bool started;
    log_state state; /* if the file were to end here */
    log_merge merge;
} reader;

/* Reads a number that must end before @p end. */
static bool read_number(reader *in, uint64_t end, uint64_t *number)
{
    uint8_t bytes[HAFT_LOG_NUMBER_MAX];
    size_t count = 0;
    for (int byte = 0x80; byte >= 0x80 && count < sizeof bytes && in->offset < end; in->offset++) {
        if ((byte = getc_unlocked(in->file)) == EOF)
            break;
        bytes[count++] = (uint8_t)byte;
    }
    const uint8_t *at = bytes;
    return log_take_number(&at, bytes + count, number);
}

static const char *read_round(reader *in, uint64_t end)
{
    log_moment moment;
    if (!read_number(in, end, &moment.ticks) || !read_number(in, end, &moment.ns) ||
        moment.ns >= NS_LIMIT)
        return bad_record;
    while (in->offset < end) {
        uint64_t thread;
        uint64_t length;
        if (!read_number(in, end, &thread) || !read_number(in, end, &length) ||
            length > end - in->offset)
            return bad_record;
        const char *const failure = log_merge_add(&in->merge, thread, length, in->file);
        if (failure)
            return failure;
        in->offset += length;
    }
    return log_merge_advance(&in->merge, moment);
}

/* Each of these records starts with a number. */
static const char *use_record(reader *in, uint64_t type, const uint8_t *at, const uint8_t *end)
{
    const log_visitor *const visitor = in->merge.visitor;
    uint64_t first;
    uint64_t flags;
    if (!log_take_number(&at, end, &first))
        return bad_record;
    const size_t rest = (size_t)(end - at);

    switch (type) {
    case HAFT_LOG_START:
        if (!log_take_number(&at, end, &flags) || first >= NS_LIMIT)
            return bad_record;
        in->started = true;
        visitor->start(visitor->context, first, flags & HAFT_LOG_FORKED);
        return NULL;
    case HAFT_LOG_KIND:
        if (first != in->merge.kinds + 1 || first > HAFT_LOG_KIND_LIMIT || rest > HAFT_NAME_LIMIT)
            return bad_record;
        in->merge.kinds++;
        visitor->kind(visitor->context, (const char *)at, rest);
        return NULL;
    case HAFT_LOG_SITE:
        if (first != in->merge.sites + 1 || first > HAFT_SITE_LIMIT)
            return bad_record;
        in->merge.sites++;
        return visitor->site(visitor->context, at, rest);
    default:
        in->state = first == HAFT_LOG_CLOSED     ? LOG_COMPLETE
                    : first == HAFT_LOG_AT_LIMIT ? LOG_AT_LIMIT
                                                 : LOG_CUT;
        return NULL;
    }
}

static const char *read_record(reader *in, uint64_t type, uint64_t length)
{
    if (in->started == (type == HAFT_LOG_START))
        return bad_record;
    if (type <= HAFT_LOG_END)
        in->state = LOG_CUT;
    if (type == HAFT_LOG_ROUND)
        return read_round(in, in->offset + length);
    if (length > LOG_RECORD_LIMIT)
        return "a record is longer than 1 MiB";

    uint8_t *const payload = memory_new((size_t)length + 1, 1);
    const char *failure =
        fread(payload, 1, (size_t)length, in->file) == length ? NULL : read_failed;
    in->offset += length;
    if (!failure && type <= HAFT_LOG_END)
        failure = use_record(in, type, payload, payload + length);
    memory_free(payload);
    return failure;
}

static const char *read_magic(reader *in, uint64_t size)
{
    char head[HAFT_LOG_MAGIC_SIZE + 1];
    const size_t wanted = size < sizeof head ? (size_t)size : sizeof head;
    if (fread(head, 1, wanted, in->file) != wanted)
        return read_failed;
    if (memcmp(head, HAFT_LOG_MAGIC, wanted < sizeof head ? wanted : HAFT_LOG_MAGIC_SIZE) != 0)
        return "it is not an event log";
    if (wanted == sizeof head && head[HAFT_LOG_MAGIC_SIZE] != HAFT_LOG_VERSION)
        return "it has a format version that this haft does not know";
    in->offset = wanted;
    return NULL;
}

log_outcome log_read(FILE *file, uint64_t size, const log_visitor *visitor)
{
    reader in = {.file = file, .state = LOG_CUT, .merge.visitor = visitor};
    log_outcome outcome = {.reason = read_magic(&in, size)};

    while (!outcome.reason && (outcome.offset = in.offset) < size) {
        uint64_t type;
        uint64_t length;
        if (!read_number(&in, size, &type) || !read_number(&in, size, &length)) {
            outcome.reason = ferror(file) ? read_failed : in.offset < size ? bad_record : NULL;
        } else if (type != 0 && length <= size - in.offset) {
            outcome.reason = read_record(&in, type, length);
            continue;
        }
        in.state = LOG_CUT;
        break;
    }
    /* Threads that ran on while the log was closed. */
    if (!outcome.reason && in.state == LOG_COMPLETE)
        outcome.reason = log_merge_advance(&in.merge, (log_moment){.ticks = UINT64_MAX});

    outcome.state = outcome.reason ? LOG_UNREADABLE : in.state;
    outcome.ns = in.merge.reached.ns;
    arena_free(&in.merge.memory);
    return outcome;
}
