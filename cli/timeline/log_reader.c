/* Reads an event log's records. A record is used only if all of it is in the file: half a round
 * would hold one thread's allocations without another's frees, and show a peak that never was.
 *
 * Threads are merged by tick. A round holds every event up to its own tick, and may hold a few
 * later ones, whose predecessors on other threads are still to come. Those wait for the next round.
 * A function that can fail returns a sentence on why, or else NULL. */
#include "cli/timeline/log_reader.h"

#include "cli/support/memory.h"
#include "finding/site/intern.h"
#include "finding/site/site.h"

static const char bad_record[] = "a record is damaged";
static const char bad_event[] = "an event is damaged";
static const char read_failed[] = "reading failed";

/* Times stay far enough below 2^64 to be added. This is the year 2262, or 292 years. */
#define NS_LIMIT (UINT64_C(1) << 63)

/* What one thread logged in one round. */
typedef struct log_chunk {
    struct log_chunk *later;
    size_t next; /* where the first event not yet decoded starts */
    size_t size;
    uint8_t bytes[];
} log_chunk;

typedef struct log_thread {
    log_chunk *first; /* NULL if no event waits */
    log_chunk *last;
    log_event event; /* the first that waits, but for its time */
    uint64_t due;    /* its tick */
    uint8_t last_short[HAFT_LOG_SHORT_SIZE];
} log_thread;

/* One moment on both of a log's clocks. */
typedef struct log_moment {
    uint64_t ticks;
    uint64_t ns;
} log_moment;

typedef struct reader {
    FILE *file;
    uint64_t offset;
    bool started;
    log_state state; /* if the file were to end here */
    log_visitor *visit;
    void *context;
    arena memory;
    uint32_t kinds; /* defined so far, like the sites */
    uint32_t sites;
    log_moment reached;
    uint64_t waiting_bytes;
    ARRAY(log_thread *) threads; /* by number */
    ARRAY(log_thread *) due;     /* those with events, as a heap by the tick of the next */
} reader;

/* Decodes the thread's next event. Returns false if it is damaged. */
static bool decode_next(log_thread *thread)
{
    log_chunk *const chunk = thread->first;
    const uint8_t *const end = chunk->bytes + chunk->size;
    const uint8_t *at = chunk->bytes + chunk->next;
    log_event *const event = &thread->event;
    uint64_t waited, kind = 0, site = 0;
    if (*at < HAFT_LOG_ALLOC) {
        const bool repeats = *at >> 1 == HAFT_LOG_REPEAT;
        const ptrdiff_t size = repeats ? HAFT_LOG_REPEAT_SIZE : HAFT_LOG_SHORT_SIZE;
        if (size > end - at)
            return false;
        if (!repeats)
            memcpy(thread->last_short, at, HAFT_LOG_SHORT_SIZE);
        const uint8_t *const fields = thread->last_short;
        event->tag = at[0] & 1 ? HAFT_LOG_FREE : HAFT_LOG_ALLOC;
        waited = at[1];
        kind = fields[0] >> 1;
        site = fields[2] | (uint64_t)fields[3] << 8;
        event->bytes = fields[4] | (uint64_t)fields[5] << 8;
        at += size;
    } else {
        event->tag = *at++;
        const bool labelled = event->tag >= HAFT_LOG_MARK;
        if (!haft_log_take_number(&at, end, &waited) ||
            (!labelled &&
             !(haft_log_take_number(&at, end, &kind) && haft_log_take_number(&at, end, &site))) ||
            !haft_log_take_number(&at, end, &event->bytes) ||
            (labelled && event->bytes > (uint64_t)MIN(end - at, HAFT_LOG_LABEL_LIMIT)))
            return false;
        event->label = (const char *)at;
        at += labelled ? event->bytes : 0;
    }
    event->kind = (uint32_t)kind;
    event->site = (uint32_t)site;
    chunk->next = (size_t)(at - chunk->bytes);
    return (kind | site) <= UINT32_MAX &&
           !__builtin_add_overflow(thread->due, waited, &thread->due);
}

static void heap_add(reader *in, log_thread *thread)
{
    ARRAY_ADD(&in->memory, in->due, thread);
    log_thread **const heap = in->due.items;
    size_t at = in->due.count - 1;
    for (; at > 0 && heap[(at - 1) / 2]->due > thread->due; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = thread;
}

static void heap_replace_top(reader *in, log_thread *thread)
{
    log_thread **const heap = in->due.items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < in->due.count; at = child) {
        child += child + 1 < in->due.count && heap[child + 1]->due < heap[child]->due;
        if (heap[child]->due >= thread->due)
            break;
        heap[at] = heap[child];
    }
    heap[at] = thread;
}

/* Reads @p length bytes of thread @p number's events. */
static const char *read_events(reader *in, uint64_t number, uint64_t length)
{
    if (number >= HAFT_LOG_THREAD_LIMIT)
        return "it has more than 65536 threads";
    if (length == 0)
        return NULL;
    while (in->threads.count <= number)
        ARRAY_ADD(&in->memory, in->threads, NULL);
    if (!in->threads.items[number])
        in->threads.items[number] = arena_new(&in->memory, sizeof(log_thread));
    log_thread *const thread = in->threads.items[number];

    if (length > LOG_WAITING_LIMIT ||
        (in->waiting_bytes += sizeof(log_chunk) + length) > LOG_WAITING_LIMIT)
        return "more than 1 GiB of events wait to be put in order";
    log_chunk *const chunk = arena_resize(&in->memory, NULL, sizeof *chunk + (size_t)length);
    *chunk = (log_chunk){.size = (size_t)length};
    if (fread(chunk->bytes, chunk->size, 1, in->file) != 1)
        return read_failed;
    *(thread->first ? &thread->last->later : &thread->first) = chunk;
    thread->last = chunk;
    if (thread->first != chunk)
        return NULL;
    if (!decode_next(thread))
        return bad_event;
    heap_add(in, thread);
    return NULL;
}

/* Passes on every event up to @p until, and keeps the later ones. */
static const char *advance(reader *in, log_moment until)
{
    const log_moment from = in->reached;
    until.ticks = MAX(until.ticks, from.ticks);
    until.ns = MAX(until.ns, from.ns);
    /* Between two rounds, time is taken to pass evenly with the ticks. */
    const uint64_t span = until.ns - from.ns;
    const double rate =
        until.ticks > from.ticks ? (double)span / (double)(until.ticks - from.ticks) : 0;

    while (in->due.count > 0 && in->due.items[0]->due <= until.ticks) {
        log_thread *const thread = in->due.items[0];
        log_event *const event = &thread->event;
        if (event->kind > in->kinds || event->site > in->sites)
            return bad_event;
        const double passed =
            thread->due > from.ticks ? (double)(thread->due - from.ticks) * rate : 0;
        in->reached.ns = event->ns = from.ns + (passed < (double)span ? (uint64_t)passed : span);
        const char *const refusal =
            event->tag <= HAFT_LOG_PHASE ? in->visit(in->context, event) : NULL;
        if (refusal)
            return refusal;
        log_chunk *const chunk = thread->first;
        if (chunk->next == chunk->size) {
            thread->first = chunk->later;
            in->waiting_bytes -= sizeof *chunk + chunk->size;
            arena_release(chunk);
        }
        if (!thread->first)
            heap_replace_top(in, in->due.items[--in->due.count]);
        else if (!decode_next(thread))
            return bad_event;
        else if (in->due.count > 1)
            heap_replace_top(in, thread);
    }
    in->reached = until;
    return NULL;
}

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
    return haft_log_take_number(&at, bytes + count, number);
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
        const char *const failure = read_events(in, thread, length);
        if (failure)
            return failure;
        in->offset += length;
    }
    return advance(in, moment);
}

/* Each of these records starts with a number. */
static const char *use_record(reader *in, uint64_t type, const uint8_t *at, const uint8_t *end)
{
    uint64_t first;
    uint64_t flags;
    if (!haft_log_take_number(&at, end, &first))
        return bad_record;
    log_event record = {
        .tag = (uint8_t)type, .bytes = (uint64_t)(end - at), .label = (const char *)at};
    bool sound;
    if (type == HAFT_LOG_START) {
        sound = in->started = haft_log_take_number(&at, end, &flags) && first < NS_LIMIT;
        record.ns = first;
        record.kind = (uint32_t)flags;
    } else if (type == HAFT_LOG_KIND) {
        sound =
            first == ++in->kinds && first <= HAFT_LOG_KIND_LIMIT && record.bytes <= HAFT_NAME_LIMIT;
    } else if (type == HAFT_LOG_SITE) {
        sound = first == ++in->sites && first <= HAFT_SITE_LIMIT;
    } else {
        in->state = first == HAFT_LOG_CLOSED     ? LOG_COMPLETE
                    : first == HAFT_LOG_AT_LIMIT ? LOG_AT_LIMIT
                                                 : LOG_CUT;
        return NULL;
    }
    return sound ? in->visit(in->context, &record) : bad_record;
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

log_outcome log_read(FILE *file, uint64_t size, log_visitor *visit, void *context)
{
    reader in = {.file = file, .state = LOG_CUT, .visit = visit, .context = context};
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
        outcome.reason = advance(&in, (log_moment){.ticks = UINT64_MAX});

    outcome.state = outcome.reason ? LOG_UNREADABLE : in.state;
    outcome.ns = in.reached.ns;
    arena_free(&in.memory);
    return outcome;
}
