/* The log's reader, on the kept file and on logs built here byte by byte from the manual. */
#include "cli/timeline/log_reader.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_EVENTS = 4096,
    MOST_BYTES = 1 << 16,
};

typedef struct bytes {
    size_t size;
    uint8_t data[MOST_BYTES];
} bytes;

typedef struct heard {
    log_outcome outcome;
    size_t count;
    log_event events[MOST_EVENTS];
} heard;

static const char *on_event(void *context, const log_event *event)
{
    heard *into = context;
    if (event->tag < HAFT_LOG_ALLOC)
        return NULL;
    if (into->count == MOST_EVENTS)
        return "too many for this test";
    into->events[into->count++] = *event;
    return NULL;
}

static bytes file;
static heard whole, part;

static void hear(heard *into, size_t size)
{
    FILE *stream = fmemopen(file.data, sizeof file.data, "rb");
    into->count = 0;
    into->outcome = log_read(stream, size, on_event, into);
    fclose(stream);
}

static void put(bytes *into, const void *data, size_t size)
{
    memcpy(into->data + into->size, data, size);
    into->size += size;
}

static void put_number(bytes *into, uint64_t number)
{
    into->size = (size_t)(haft_log_put_number(into->data + into->size, number) - into->data);
}

#define PUT(literal) put(&file, literal, sizeof(literal) - 1)
#define HEAD    \
    "haftlog\1" \
    "\1\2\0\0"
#define CLOSED "\5\1\0"
/* A round at tick 9 and 90 ns, in which thread 0 allocates 7 bytes at tick 1. */
#define ONE_ALLOCATION \
    "\4\12\11\132\0\6" \
    "\0\1\0\0\7\0"

static void load_kept_file(void)
{
    FILE *kept = fopen(getenv("KEPT_LOG"), "rb");
    cr_assert_not_null(kept);
    file.size = fread(file.data, 1, sizeof file.data, kept);
    fclose(kept);
    hear(&whole, file.size);
    cr_assert_eq(whole.outcome.state, LOG_COMPLETE);
    cr_assert_gt(whole.count, 100);
}

static bool same(const log_event *one, const log_event *other)
{
    return one->tag == other->tag && one->kind == other->kind && one->site == other->site &&
           one->bytes == other->bytes && one->ns == other->ns;
}

Test(log_reader, a_log_cut_at_any_length_gives_its_first_events_and_says_it_was_cut)
{
    load_kept_file();
    size_t before = 0;
    for (size_t size = 0; size < file.size; size++) {
        hear(&part, size);
        const bool closed_here = size >= 3 && memcmp(file.data + size - 3, CLOSED, 3) == 0;
        cr_assert(part.outcome.state == LOG_CUT || (closed_here && !part.outcome.reason), "at %zu",
                  size);
        cr_assert_geq(part.count, before);
        size_t equal = 0;
        while (equal < part.count && same(&part.events[equal], &whole.events[equal]))
            equal++;
        cr_assert_eq(equal, part.count, "at %zu", size);
        before = part.count;
    }
    cr_assert_eq(before, whole.count, "only the last record, which ends the log, was missing");
}

Test(log_reader, a_changed_byte_never_makes_time_run_backwards_or_stalls_the_reader)
{
    load_kept_file();
    size_t refused = 0;
    for (size_t at = 0; at < file.size; at += 3) {
        file.data[at] ^= 0x80;
        hear(&part, file.size);
        file.data[at] ^= 0x80;
        refused += part.outcome.state != LOG_COMPLETE;
        bool rising = true;
        for (size_t index = 1; index < part.count; index++)
            rising &= part.events[index].ns >= part.events[index - 1].ns;
        cr_assert(rising, "at %zu", at);
    }
    cr_assert_gt(refused, 0);
}

/* Event n has n bytes and happens at tick n. Each round also takes some from past its own tick. */
Test(log_reader, threads_are_merged_by_tick_even_where_a_round_runs_ahead)
{
    enum {
        THREADS = 7,
        EVENTS = 3000
    };
    static bytes round, segment;
    static uint8_t owner[EVENTS + 1];
    unsigned seed = 8;
    for (size_t tick = 1; tick <= EVENTS; tick++)
        owner[tick] = (uint8_t)(rand_r(&seed) % THREADS);

    PUT(HEAD);
    uint64_t last[THREADS] = {0};
    for (uint64_t until = 50; until <= EVENTS; until += 50) {
        round.size = 0;
        put_number(&round, until);
        put_number(&round, 10 * until);
        for (unsigned thread = 0; thread < THREADS; thread++) {
            const uint64_t reach = until + (uint64_t)rand_r(&seed) % 120;
            segment.size = 0;
            for (uint64_t tick = last[thread] + 1; tick <= reach && tick <= EVENTS; tick++) {
                if (owner[tick] != thread)
                    continue;
                put(&segment, "\x80", 1);
                put_number(&segment, tick - last[thread]);
                put(&segment, "\0\0", 2);
                put_number(&segment, last[thread] = tick);
            }
            put_number(&round, thread);
            put_number(&round, segment.size);
            put(&round, segment.data, segment.size);
        }
        put_number(&file, HAFT_LOG_ROUND);
        put_number(&file, round.size);
        put(&file, round.data, round.size);
    }
    PUT(CLOSED);

    hear(&whole, file.size);
    cr_assert_eq(whole.count, EVENTS);
    size_t right = 0;
    while (right < EVENTS && whole.events[right].bytes == right + 1 &&
           whole.events[right].ns == 10 * (right + 1))
        right++;
    cr_assert_eq(right, EVENTS);
}

Test(log_reader, what_a_later_release_may_add_is_skipped)
{
    PUT("haftlog\1"
        "\1\4\0\0\1\2"
        "\77\3abc" ONE_ALLOCATION "\4\12\12\144\0\6"
        "\xf0\1\3xyz"
        "\5\2\0\1"
        "\77\0");
    hear(&whole, file.size);
    cr_assert_eq(whole.outcome.state, LOG_COMPLETE);
    cr_assert_eq(whole.count, 1);
    cr_assert_eq(whole.events[0].bytes, 7);
    cr_assert_eq(whole.events[0].ns, 10);
}

Test(log_reader, a_tail_of_zeros_is_a_cut)
{
    PUT(HEAD ONE_ALLOCATION);
    hear(&whole, file.size + 4096);
    cr_assert_eq(whole.outcome.state, LOG_CUT);
    cr_assert_eq(whole.count, 1);
}

Test(log_reader, each_fault_is_named)
{
#define FAULT(literal, reason)               \
    {                                        \
        literal, sizeof(literal) - 1, reason \
    }
    static const struct {
        const char *bytes;
        size_t size;
        const char *reason;
    } faults[] = {
        FAULT("GIF89a..", "not an event log"),
        FAULT("haftlog\2", "format version"),
        FAULT("haftlog\1" ONE_ALLOCATION, "record is damaged"),
        FAULT(HEAD "\1\2\0\0", "record is damaged"),
        FAULT(HEAD "\2\2\2k", "record is damaged"),
        FAULT(HEAD "\4\4\11\132\0\6", "record is damaged"),
        FAULT(HEAD "\4\12\11\132\0\6"
                   "\2\1\0\0\7\0",
              "event is damaged"),
        FAULT(HEAD "\4\12\11\132\0\6"
                   "\0\1\1\0\7\0",
              "event is damaged"),
        FAULT(HEAD "\4\11\11\132\0\5"
                   "\0\1\0\0\7",
              "event is damaged"),
        FAULT(HEAD "\4\10\11\132\0\4"
                   "\x82\1\2x",
              "event is damaged"),
        FAULT(HEAD "\4\6\11\132\x80\x80\4\0", "65536 threads"),
    };
    for (size_t index = 0; index < sizeof faults / sizeof *faults; index++) {
        file.size = 0;
        put(&file, faults[index].bytes, faults[index].size);
        hear(&whole, file.size);
        cr_expect(whole.outcome.state == LOG_UNREADABLE &&
                      strstr(whole.outcome.reason, faults[index].reason),
                  "fault %zu", index);
    }
}

/* The sizes are only claimed, so these also show that nothing is read or allocated first. */
Test(log_reader, sizes_past_the_limits_are_refused_at_once)
{
    PUT(HEAD "\3\x81\x80\x40");
    hear(&whole, SIZE_MAX);
    cr_assert_str_eq(whole.outcome.reason, "a record is longer than 1 MiB");

    file.size = 0;
    PUT(HEAD "\4\xff\xff\xff\xff\7"
             "\1\1\0\x81\x80\x80\x80\4");
    hear(&whole, SIZE_MAX);
    cr_assert_str_eq(whole.outcome.reason, "more than 1 GiB of events wait to be put in order");
}
