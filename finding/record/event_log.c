/* The event log's writer. Each thread appends to a buffer of its own, and stamps each event with
 * the clock, so threads share nothing and a reader can still put their events in one order.
 *
 * Whoever needs to write does so for all threads, as one round. A buffer only grows until its
 * owner empties it under the lock, so the others need not stop for that. A round starts with the
 * time up to which it is complete, which lets a reader merge threads while it streams, and makes
 * every log that is cut between rounds a true picture of an earlier moment. */
#include "finding/record/event_log.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/thread.h"
#include "finding/record/event_log_file.h"
#include "finding/record/store.h"

#include <endian.h>
#include <errno.h>
#include <time.h>

enum {
    BUFFER_SIZE = 128 << 10, /* stays in the second-level cache, yet makes system calls rare */
    LONGEST_EVENT = 1 + 2 * HAFT_LOG_NUMBER_MAX + HAFT_LOG_LABEL_LIMIT,
    /* A crash loses what is buffered, so a buffer holds at most this fraction of the log. */
    BUFFERED_SHARE = 8,
    /* The clock is most of an event's cost. While one thread logs, it decides no order, so far
     * into a burst only every fourth event reads it. */
    BURST_EVENTS = 64,
    BURST_STRIDE = 4,
    BURST_PAUSE_TICKS = 1024,
};

/* An event this long after the last round starts one: 20 to 70 ms, by the clock's rate. */
#define ROUND_TICKS (UINT64_C(1) << 26)

typedef struct buffer {
    _Atomic uint32_t used;
    uint32_t round_at; /* the owner starts a round when `used` reaches this */
    uint64_t ticks;    /* of the last event */
    uint64_t clock;    /* as last read; in a burst, `ticks` may trail it */
    uint64_t subject;  /* the kind, site and bytes of the last short event */
    uint64_t burst;    /* short events since the last pause */
    const char *kind;  /* the last that fitted a short event */
    uint64_t kind_bits;

    /* Under the lock. A buffer passes to a later thread, which goes on where the last ended. */
    uint32_t written;
    uint32_t writing; /* `used` as the present round saw it */
    uint32_t number;
    bool listed;
    struct buffer *next;

    uint8_t events[];
} buffer;

#define BUFFER_ROOM (BUFFER_SIZE - sizeof(buffer) - LONGEST_EVENT)

static struct {
    /* Read by every event. Sites below `short_sites` may take the fast path; 0 closes it. */
    _Alignas(128) _Atomic uint32_t short_sites;
    _Atomic uint32_t defined_sites;
    _Atomic uint32_t defined_kinds;
    _Atomic uint32_t buffer_count;
    atomic_bool started;
    atomic_bool exiting;
    bool counts_cycles;
    bool forked;

    _Alignas(128) _Atomic uint64_t next_round_ticks;
    uint64_t start_ticks;
    uint64_t start_nanoseconds;
    uint64_t event_bytes; /* written so far */
    buffer *buffers;
} shared;

static haft_intern_table kinds; /* numbers the addresses of their names */
static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_FINDING);
static const haft_part buffer_part = {.id = HAFT_PART_LOG, .size = BUFFER_SIZE};

/* Linux takes the cycle counter off this list if it ever sees two cores disagree. */
static bool kernel_trusts_cycles(void)
{
    char sources[256] = "";
    const int list =
        haft_open("/sys/devices/system/clocksource/clocksource0/available_clocksource", O_RDONLY);
    haft_read(list, sources, sizeof sources - 1, HAFT_IN_SEQUENCE);
    haft_close(list);
    return strncmp(sources, "tsc ", 4) == 0 || strstr(sources, " tsc ");
}

/* The cycle counter, which the processor may read a few dozen nanoseconds early; else 0. */
static inline uint64_t quick_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* Later than every tick taken by what happened before this call, on any thread. A counter that all
 * threads share would cost more than tracing itself, so the cycle counter serves where the kernel
 * trusts it. Elsewhere a tick is a nanosecond, made unique through one shared word: the clock may
 * be too coarse to tell a hand-over between threads from a tie. */
static uint64_t ordered_ticks(void)
{
    static _Atomic uint64_t last_tick;
#ifdef __x86_64__
    if (shared.counts_cycles) {
        __builtin_ia32_lfence();
        return quick_ticks();
    }
#endif
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    uint64_t last = atomic_load(&last_tick);
    while (!atomic_compare_exchange_weak(&last_tick, &last, haft_max(now, last + 1)))
        continue;
    return haft_max(now, last + 1);
}

/* NULL if this thread has none yet. */
HAFT_INLINE buffer *own_buffer(void)
{
    return haft_this_thread ? haft_peek(&haft_this_thread->parts[HAFT_PART_LOG]) : NULL;
}

/* Takes the lock, and returns the caller's errno for leave. */
static int enter(void)
{
    const int error = errno;
    haft_lock_take(&lock);
    return error;
}

static void leave(int error)
{
    const bool fast = shared.counts_cycles && haft_log_file_is_open() && !shared.exiting;
    const uint32_t defined = shared.defined_sites;
    const uint32_t short_sites = !fast ? 0 : defined < UINT16_MAX ? defined + 1 : UINT16_MAX + 1;
    if (shared.short_sites != short_sites)
        shared.short_sites = short_sites;
    haft_lock_drop(&lock);
    errno = error;
}

static void add_round(void)
{
    const uint64_t now = ordered_ticks();
    const uint64_t ticks = now > shared.start_ticks ? now - shared.start_ticks : 0;
    const uint64_t nanoseconds = haft_nanoseconds(CLOCK_MONOTONIC) - shared.start_nanoseconds;
    shared.next_round_ticks = now + ROUND_TICKS;

    uint64_t size = haft_log_number_size(nanoseconds);
    for (buffer *each = shared.buffers; each; each = each->next) {
        /* Pairs with the release that ends each event. */
        each->writing = atomic_load_explicit(&each->used, memory_order_acquire);
        const uint32_t length = each->writing - each->written;
        if (length > 0)
            size += haft_log_number_size(each->number) + haft_log_number_size(length) + length;
    }

    haft_log_file_begin(HAFT_LOG_ROUND, ticks, size);
    haft_log_file_add_number(nanoseconds);
    for (buffer *each = shared.buffers; each; each = each->next) {
        if (each->writing == each->written)
            continue;
        haft_log_file_add_number(each->number);
        haft_log_file_add_number(each->writing - each->written);
        haft_log_file_add(each->events + each->written, each->writing - each->written);
        shared.event_bytes += each->writing - each->written;
        each->written = each->writing;
    }
}

/* Writes a round, and with @p end marks the log as complete. */
static void write_round(bool end)
{
    const int error = enter();
    add_round();
    if (end || shared.exiting) {
        haft_log_file_begin(HAFT_LOG_END, HAFT_LOG_CLOSED, 0);
        /* The next event takes that back at once, in case the process then dies. */
        shared.next_round_ticks = 0;
    }
    haft_log_file_write();
    buffer *const mine = own_buffer();
    if (mine && mine->listed) {
        mine->round_at = (uint32_t)haft_min(shared.event_bytes / BUFFERED_SHARE, BUFFER_ROOM);
        mine->written = 0;
        mine->used = 0;
    }
    leave(error);
}

static void restart_in_child(void)
{
    haft_log_file_abandon();
    for (buffer *each = shared.buffers, *next; each; each = next) {
        next = each->next;
        memset(each, 0, sizeof *each);
    }
    memset(&shared, 0, sizeof shared);
    shared.forked = true;
}

static void open_log(void)
{
    shared.counts_cycles = quick_ticks() != 0 && kernel_trusts_cycles();
    haft_log_file_open(shared.forked ? HAFT_LOG_FORKED : 0);
    shared.start_ticks = ordered_ticks();
    shared.start_nanoseconds = haft_nanoseconds(CLOCK_MONOTONIC);
    shared.started = true;
}

/* This thread's buffer, or NULL if the log has stopped. */
static buffer *join(void)
{
    static haft_fork_hooks fork_hooks = {.rank = HAFT_RANK_FINDING, .in_child = restart_in_child};
    buffer *mine = own_buffer();
    if (haft_likely(mine && mine->listed && haft_log_file_is_open()))
        return mine;
    if (shared.started && !haft_log_file_is_open())
        return NULL;

    const int error = errno;
    haft_fork_watch(&fork_hooks);
    haft_store_header_get(true); /* the log is named after that file */
    mine = haft_thread_part(&buffer_part);
    haft_lock_take(&lock);
    if (!shared.started)
        open_log();
    if (mine && !mine->listed && shared.buffer_count < HAFT_LOG_THREAD_LIMIT) {
        mine->listed = true;
        mine->clock = mine->ticks = shared.start_ticks;
        mine->number = shared.buffer_count++;
        mine->next = shared.buffers;
        shared.buffers = mine;
    } else if (!mine || !mine->listed) {
        /* Without this thread's events all later counts would be wrong, so the log is cut here. */
        add_round();
        haft_log_file_write();
        haft_log_file_abandon();
    }
    leave(error);
    return haft_log_file_is_open() ? mine : NULL;
}

/* Defines @p kind and @p site in the log unless that is done, and returns the kind's number. */
static uint32_t define(const char *kind, haft_site_id site)
{
    const uint32_t number = kinds.count < HAFT_LOG_KIND_LIMIT
                                ? haft_number_of(&kinds, &kind, sizeof kind)
                                : haft_entry_find(&kinds, &kind, sizeof kind, sizeof kind);
    if (number <= shared.defined_kinds && site <= shared.defined_sites)
        return number;

    const int error = enter();
    /* Numbers have no gaps, so one comparison can tell the fast path what is defined. */
    while (shared.defined_sites < site)
        haft_log_file_add_site(++shared.defined_sites);
    while (shared.defined_kinds < haft_min(number, HAFT_LOG_KIND_LIMIT)) {
        const char *const *const name = haft_numbered(&kinds, ++shared.defined_kinds, sizeof kind);
        haft_log_file_begin(HAFT_LOG_KIND, shared.defined_kinds, strlen(*name));
        haft_log_file_add(*name, strlen(*name));
    }
    leave(error);
    return number <= HAFT_LOG_KIND_LIMIT ? number : 0;
}

static uint8_t *begin_long_event(buffer *mine, haft_log_tag tag)
{
    /* A pause is where a thread is handed work by another, so this is where order is paid for. */
    const bool alone = shared.counts_cycles && shared.buffer_count == 1;
    const uint64_t now = alone ? quick_ticks() : ordered_ticks();
    const uint64_t waited = now > mine->ticks ? now - mine->ticks : 0;
    mine->ticks += waited;
    mine->clock = mine->ticks;
    if (waited > BURST_PAUSE_TICKS)
        mine->burst = 0;
    uint8_t *out = mine->events + mine->used;
    *out = (uint8_t)tag;
    return haft_log_put_number(out + 1, waited);
}

static void end_long_event(buffer *mine, const uint8_t *end)
{
    const uint32_t used = (uint32_t)(end - mine->events);
    /* Pairs with the acquire in add_round. */
    atomic_store_explicit(&mine->used, used, memory_order_release);
    if (used >= mine->round_at || mine->ticks >= shared.next_round_ticks)
        write_round(false);
}

__attribute__((noinline)) static void log_long(const char *kind, haft_site_id site, uint64_t bytes,
                                               haft_log_tag tag)
{
    buffer *const mine = join();
    if (!mine)
        return;
    const uint32_t number = define(kind, site);
    uint8_t *out = begin_long_event(mine, tag);
    out = haft_log_put_number(out, number);
    out = haft_log_put_number(out, site);
    end_long_event(mine, haft_log_put_number(out, bytes));
}

/* The kind is the buffer's own. */
HAFT_INLINE void log_short(buffer *into, haft_site_id site, uint64_t bytes, haft_log_tag tag)
{
    const bool in_burst = haft_peek(&shared.buffer_count) == 1 && ++into->burst > BURST_EVENTS;
    const bool untimed = in_burst && into->burst % BURST_STRIDE != 0;
    const uint64_t now = untimed ? into->clock : quick_ticks();
    uint64_t waited = now - into->ticks;
    const uint32_t used = haft_peek(&into->used);
    if (haft_unlikely(waited > (in_burst ? BURST_PAUSE_TICKS : UINT8_MAX) ||
                      used >= into->round_at)) {
        log_long(into->kind, site, bytes, tag);
        return;
    }
    /* What a byte cannot hold is left to the untimed events that follow. */
    waited = haft_min(waited, UINT8_MAX);
    /* The kernel's share of the cost goes by the byte, and bursts mostly repeat themselves. */
    const uint64_t subject = into->kind_bits | (uint64_t)site << 16 | bytes << 32;
    const bool repeat = subject == into->subject;
    const uint64_t word =
        htole64((repeat ? HAFT_LOG_REPEAT << 1 : subject) | waited << 8 | (tag == HAFT_LOG_FREE));
    memcpy(into->events + used, &word, sizeof word);
    into->subject = subject;
    into->clock = now;
    into->ticks += waited;
    const uint32_t end = used + (repeat ? HAFT_LOG_REPEAT_SIZE : HAFT_LOG_SHORT_SIZE);
    /* Pairs with the acquire in add_round. */
    atomic_store_explicit(&into->used, end, memory_order_release);
}

__attribute__((noinline)) static void log_other_kind(const char *kind, haft_site_id site,
                                                     uint64_t bytes, haft_log_tag tag)
{
    const uint32_t number = haft_entry_find(&kinds, &kind, sizeof kind, sizeof kind);
    if (!number || number > haft_peek(&shared.defined_kinds) || number >= HAFT_LOG_REPEAT) {
        log_long(kind, site, bytes, tag);
        return;
    }
    buffer *const into = own_buffer();
    into->kind = kind;
    into->kind_bits = number << 1;
    log_short(into, site, bytes, tag);
}

HAFT_INLINE void log_event(const char *kind, haft_site_id site, uint64_t bytes, haft_log_tag tag)
{
    buffer *const into = own_buffer();
    if (haft_unlikely(!into || bytes > UINT16_MAX || site >= haft_peek(&shared.short_sites)))
        log_long(kind, site, bytes, tag);
    else if (haft_unlikely(kind != into->kind))
        log_other_kind(kind, site, bytes, tag);
    else
        log_short(into, site, bytes, tag);
}

void haft_log_alloc(const char *kind, haft_site_id created, uint64_t bytes)
{
    log_event(kind, created, bytes, HAFT_LOG_ALLOC);
}

void haft_log_free(const char *kind, haft_site_id created, uint64_t bytes)
{
    log_event(kind, created, bytes, HAFT_LOG_FREE);
}

static bool log_label(haft_log_tag tag, const char *label)
{
    buffer *const mine = haft_option_value(HAFT_OPTION_LOG) ? join() : NULL;
    if (!mine)
        return false;
    const char *const text = label ? label : "";
    const size_t length = strnlen(text, HAFT_LOG_LABEL_LIMIT);
    uint8_t *const out = haft_log_put_number(begin_long_event(mine, tag), length);
    end_long_event(mine, mempcpy(out, text, length));
    return true;
}

void haft_log_mark(const char *label)
{
    log_label(HAFT_LOG_MARK, label);
}

void haft_log_phase(const char *name)
{
    /* Teardown is where programs die, and the log should say how far it got. */
    if (log_label(HAFT_LOG_PHASE, name))
        write_round(false);
}

void haft_log_close(void)
{
    if (haft_log_file_is_open())
        write_round(true);
}

/* Other destructors may run later and free more; each such event is written at once. */
__attribute__((destructor(101))) static void close_at_exit(void)
{
    shared.exiting = true;
    haft_log_close();
}
