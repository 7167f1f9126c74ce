/* The latest copies and streams, in two small tables. The driver may not be called under a lock, so
 * a thread claims the entry that it works on, and passes over one that another has claimed. */
#include "audit/gpu/queued.h"

#include "base/io.h"
#include "finding/record/store.h"

#include <time.h>

enum {
    COPY_LIMIT = 64,
    STREAM_LIMIT = 64,
    POLL_NS = 50000,
    WAIT_NS = 200000000,       /* for one buffer */
    ALL_WAITS_NS = 2000000000, /* in the process's life */
};

typedef struct entry {
    atomic_bool claimed;
    _Atomic haft_site_id site; /* unknown if the entry is free */
    void *_Atomic handle;      /* a copy's marker, or the stream */
    audit_rows destination;
} entry;

atomic_bool audit_any_queued;
static const audit_queue_driver *driver;
static entry copies[COPY_LIMIT], streams[STREAM_LIMIT];
static atomic_bool may_wait_for_host;
static HAFT_THREAD_LOCAL bool has_queued;

static bool claim(entry *each)
{
    return !atomic_exchange(&each->claimed, true);
}

void audit_queued_use_driver(const audit_queue_driver *chosen)
{
    driver = chosen;
}

void audit_queued_may_wait_for_host(void)
{
    may_wait_for_host = true;
}

void audit_queued_launch(void *stream, haft_site_id site)
{
    static atomic_uint oldest;
    has_queued = true;
    entry *each = streams;
    while (each < streams + STREAM_LIMIT && !(each->site && each->handle == stream))
        each++;
    if (each == streams + STREAM_LIMIT)
        each = &streams[oldest++ % STREAM_LIMIT];
    if (!claim(each))
        return;
    each->handle = stream;
    each->site = site;
    each->claimed = false;
    haft_poke(&audit_any_queued, true);
}

void audit_queued_copy(audit_rows destination, void *stream, haft_site_id site)
{
    static atomic_uint oldest;
    entry *const each = &copies[oldest++ % COPY_LIMIT];
    if (may_wait_for_host || !driver->may_be_asked() || !claim(each))
        return;
    if (each->site)
        driver->drop(each->handle);
    each->destination = destination;
    each->handle = driver->mark(stream);
    each->site = each->handle ? site : HAFT_SITE_UNKNOWN;
    each->claimed = false;
}

/* A claim is held only for a question that does not wait. */
static void forget(entry *each)
{
    while (!claim(each))
        haft_sleep(POLL_NS);
    each->site = HAFT_SITE_UNKNOWN;
    each->claimed = false;
}

void audit_queued_forget_stream(const void *stream)
{
    for (entry *each = streams; each < streams + STREAM_LIMIT; each++)
        if (each->site && each->handle == stream)
            forget(each);
}

void audit_queued_forget_all(void)
{
    for (entry *each = streams; each < streams + STREAM_LIMIT; each++)
        forget(each);
    for (entry *each = copies; each < copies + COPY_LIMIT; each++)
        forget(each);
}

haft_site_id audit_queued_copy_into(bool (*matters)(audit_rows destination, const void *argument),
                                    const void *argument)
{
    haft_site_id found = HAFT_SITE_UNKNOWN;
    if (may_wait_for_host || !driver->may_be_asked())
        return found;
    for (entry *each = copies; each < copies + COPY_LIMIT && !found; each++) {
        if (!haft_peek(&each->site) || !claim(each))
            continue;
        if (each->site && matters(each->destination, argument)) {
            if (driver->is_ahead(each->handle)) {
                found = each->site;
            } else {
                driver->drop(each->handle);
                each->site = HAFT_SITE_UNKNOWN;
            }
        }
        each->claimed = false;
    }
    return found;
}

/* ---- Kernels ---- */

static bool is_busy(entry *stream)
{
    if (!haft_peek(&stream->site) || !driver->may_be_asked() || !claim(stream))
        return false;
    const bool busy = stream->site && driver->is_busy(stream->handle);
    stream->claimed = false;
    return busy;
}

static bool pause_before(uint64_t deadline)
{
    haft_sleep(POLL_NS);
    return haft_nanoseconds(CLOCK_MONOTONIC) < deadline;
}

/* A hash of the bytes, or 0 if they cannot be had in time. A copy that is late could spoil the next
 * one, so after that there is no other. */
static uint64_t read_bytes(uintptr_t start, size_t bytes, bool is_pinned)
{
    static bool is_stuck;
    const uint64_t deadline = haft_nanoseconds(CLOCK_MONOTONIC) + WAIT_NS;
    void *marker = NULL;
    const void *copy = is_pinned                             ? (const void *)start
                       : is_stuck || !driver->may_be_asked() ? NULL
                                                             : driver->fetch(start, bytes, &marker);
    while (marker && !is_stuck && driver->is_ahead(marker))
        is_stuck = !pause_before(deadline);
    if (marker)
        driver->drop(marker);
    return copy && !(marker && is_stuck) ? haft_hash_bytes(0, copy, bytes) | 1 : 0;
}

static haft_site_id wait_for_change(uintptr_t start, size_t bytes, bool is_pinned, uint64_t busy)
{
    const uint64_t deadline = haft_nanoseconds(CLOCK_MONOTONIC) + WAIT_NS;
    const uint64_t before = read_bytes(start, bytes, is_pinned);
    while (before && busy) {
        const bool is_last_look = !pause_before(deadline);
        for (size_t i = 0; i < STREAM_LIMIT; i++) {
            if (!(busy >> i & 1) || (is_busy(&streams[i]) && !is_last_look))
                continue;
            busy &= ~(UINT64_C(1) << i);
            const uint64_t now = read_bytes(start, bytes, is_pinned);
            if (now != before)
                return now ? streams[i].site : HAFT_SITE_UNKNOWN;
        }
    }
    return HAFT_SITE_UNKNOWN;
}

haft_site_id audit_queued_change_of(uintptr_t start, size_t bytes, bool *held)
{
    static atomic_bool is_waiting;
    static uint64_t waited_ns;
    haft_region block;
    /* A stream's function on the host may call MPI, but not the driver. */
    if ((may_wait_for_host && !has_queued) || !audit_space_find(&audit_gpu_blocks, start, &block) ||
        atomic_exchange(&is_waiting, true))
        return HAFT_SITE_UNKNOWN;
    uint64_t busy = 0;
    for (size_t i = 0; i < STREAM_LIMIT && waited_ns < ALL_WAITS_NS; i++)
        busy |= (uint64_t)is_busy(&streams[i]) << i;
    haft_site_id site = HAFT_SITE_UNKNOWN;
    if (busy) {
        const uint64_t began = haft_nanoseconds(CLOCK_MONOTONIC);
        site = wait_for_change(start,
                               haft_min(haft_min(bytes, block.end - start), AUDIT_QUEUED_SAMPLE),
                               block.kind == audit_gpu_kinds[HAFT_PINNED_MEMORY], busy);
        waited_ns += haft_nanoseconds(CLOCK_MONOTONIC) - began;
        if (waited_ns >= ALL_WAITS_NS)
            haft_store_unchecked(HAFT_GAP_PARTIAL, "some buffers that a queued kernel may write",
                                 "haft had already waited 2 seconds for the GPU's streams");
    }
    *held = busy;
    is_waiting = false;
    return site;
}
