/* Merges threads by tick. A round holds every event up to its own tick and may hold a few later
 * ones, whose predecessors on other threads are still to come; those wait here for the next. */
#include "cli/timeline/log_merge.h"

#include <string.h>

static const char bad_event[] = "an event is damaged";

struct log_thread {
    uint8_t *bytes;
    size_t next; /* where the first event not yet passed on starts */
    size_t size;
    size_t capacity;
    uint64_t ticks; /* of the event before that */
    uint64_t due;   /* of that event */
    uint8_t last_short[HAFT_LOG_SHORT_SIZE];
};

static size_t short_size(uint8_t tag)
{
    return tag >> 1 == HAFT_LOG_REPEAT ? HAFT_LOG_REPEAT_SIZE : HAFT_LOG_SHORT_SIZE;
}

static bool find_due(log_thread *thread)
{
    const uint8_t *at = thread->bytes + thread->next;
    const uint8_t *const end = thread->bytes + thread->size;
    uint64_t waited;
    const uint8_t tag = *at++;
    if (tag < HAFT_LOG_ALLOC) {
        if ((size_t)(end - at) < short_size(tag) - 1)
            return false;
        waited = *at;
    } else if (!log_take_number(&at, end, &waited)) {
        return false;
    }
    return !__builtin_add_overflow(thread->ticks, waited, &thread->due);
}

/* Takes the event that find_due has looked at. */
static bool take_event(const log_merge *merge, log_thread *thread, log_event *event)
{
    const uint8_t *at = thread->bytes + thread->next;
    const uint8_t *const end = thread->bytes + thread->size;
    uint64_t kind = 0;
    uint64_t site = 0;
    if (*at < HAFT_LOG_ALLOC) {
        event->tag = at[0] & 1 ? HAFT_LOG_FREE : HAFT_LOG_ALLOC;
        if (short_size(*at) == HAFT_LOG_SHORT_SIZE)
            memcpy(thread->last_short, at, HAFT_LOG_SHORT_SIZE);
        const uint8_t *const fields = thread->last_short;
        kind = fields[0] >> 1;
        site = fields[2] | (uint64_t)fields[3] << 8;
        event->bytes = fields[4] | (uint64_t)fields[5] << 8;
        at += short_size(*at);
    } else {
        event->tag = *at++;
        const bool labelled = event->tag >= HAFT_LOG_MARK;
        uint64_t waited;
        if (!log_take_number(&at, end, &waited) ||
            (!labelled &&
             !(log_take_number(&at, end, &kind) && log_take_number(&at, end, &site))) ||
            !log_take_number(&at, end, &event->bytes))
            return false;
        if (labelled) {
            if (event->bytes > (uint64_t)(end - at) || event->bytes > HAFT_LOG_LABEL_LIMIT)
                return false;
            event->label = (const char *)at;
            at += event->bytes;
        }
    }
    event->kind = (uint32_t)kind;
    event->site = (uint32_t)site;
    thread->next = (size_t)(at - thread->bytes);
    thread->ticks = thread->due;
    return kind <= merge->kinds && site <= merge->sites;
}

static void heap_add(log_merge *merge, log_thread *thread)
{
    ARRAY_ADD(&merge->memory, merge->due, thread);
    log_thread **const heap = merge->due.items;
    size_t at = merge->due.count - 1;
    for (; at > 0 && heap[(at - 1) / 2]->due > thread->due; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = thread;
}

static void heap_replace_top(log_merge *merge, log_thread *thread)
{
    log_thread **const heap = merge->due.items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merge->due.count; at = child) {
        child += child + 1 < merge->due.count && heap[child + 1]->due < heap[child]->due;
        if (heap[child]->due >= thread->due)
            break;
        heap[at] = heap[child];
    }
    heap[at] = thread;
}

static const char *make_room(log_merge *merge, log_thread *thread, uint64_t length)
{
    if (length <= thread->capacity - thread->size)
        return NULL;
    /* Twice what is kept, so that a thread that is always behind is not copied at every round. */
    const size_t kept = thread->size - thread->next;
    const uint64_t others = merge->waiting_bytes - thread->capacity;
    if (length > LOG_WAITING_LIMIT || others + 2 * kept + length > LOG_WAITING_LIMIT)
        return "more than 1 GiB of events wait to be put in order";
    thread->capacity = 2 * kept + (size_t)length;
    merge->waiting_bytes = others + thread->capacity;
    if (kept > 0)
        memmove(thread->bytes, thread->bytes + thread->next, kept);
    thread->bytes = arena_resize(&merge->memory, thread->bytes, thread->capacity);
    thread->next = 0;
    thread->size = kept;
    return NULL;
}

const char *log_merge_add(log_merge *merge, uint64_t number, uint64_t length, FILE *file)
{
    if (number >= HAFT_LOG_THREAD_LIMIT)
        return "it has more than 65536 threads";
    if (length == 0)
        return NULL;
    while (merge->threads.count <= number)
        ARRAY_ADD(&merge->memory, merge->threads, NULL);
    if (!merge->threads.items[number])
        merge->threads.items[number] = arena_new(&merge->memory, sizeof(log_thread));
    log_thread *const thread = merge->threads.items[number];

    const bool was_idle = thread->next == thread->size;
    const char *const no_room = make_room(merge, thread, length);
    if (no_room)
        return no_room;
    if (fread(thread->bytes + thread->size, (size_t)length, 1, file) != 1)
        return "reading failed";
    thread->size += (size_t)length;
    if (was_idle) {
        if (!find_due(thread))
            return bad_event;
        heap_add(merge, thread);
    }
    return NULL;
}

static void retire_top(log_merge *merge)
{
    log_thread *const thread = merge->due.items[0];
    merge->waiting_bytes -= thread->capacity;
    arena_release(thread->bytes);
    thread->bytes = NULL;
    thread->next = thread->size = thread->capacity = 0;
    heap_replace_top(merge, merge->due.items[--merge->due.count]);
}

const char *log_merge_advance(log_merge *merge, log_moment until)
{
    const log_moment from = merge->reached;
    until.ticks = MAX(until.ticks, from.ticks);
    until.ns = MAX(until.ns, from.ns);
    /* Between two rounds, time is taken to pass evenly with the ticks. */
    const uint64_t span = until.ns - from.ns;
    const double rate =
        until.ticks > from.ticks ? (double)span / (double)(until.ticks - from.ticks) : 0;

    log_event event = {0};
    while (merge->due.count > 0 && merge->due.items[0]->due <= until.ticks) {
        log_thread *const thread = merge->due.items[0];
        if (!take_event(merge, thread, &event))
            return bad_event;
        const double passed =
            thread->ticks > from.ticks ? (double)(thread->ticks - from.ticks) * rate : 0;
        event.ns = from.ns + (passed < (double)span ? (uint64_t)passed : span);
        merge->reached.ns = event.ns;
        if (event.tag <= HAFT_LOG_PHASE) {
            const char *const refusal = merge->visitor->event(merge->visitor->context, &event);
            if (refusal)
                return refusal;
        }
        if (thread->next == thread->size)
            retire_top(merge);
        else if (!find_due(thread))
            return bad_event;
        else if (merge->due.count > 1)
            heap_replace_top(merge, thread);
    }
    merge->reached = until;
    return NULL;
}
