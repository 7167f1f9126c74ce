/* The heap as a profile for pprof and the viewers that read its format: a gzipped protocol buffer,
 * after profile.proto. Its repeated fields may come in any order, so each string, function and
 * location is written when it is first met, and a large job's profile is never held in memory. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

/* Field numbers. Fields 1 and 2 of most messages are written by `pair`: a type's name and unit, a
 * label's key and text, a function's id and name, a location's id and mapping, and a line's
 * function and number. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    MAPPING_FILE = 5,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_LINE = 4,
    FUNCTION_FILE = 4,
};

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2
};

/* The last four are there only if a device was followed. Its memory is not added to the heap's. */
static const char *const types[][2] = {
    {"inuse_objects", "count"},      {"inuse_space", "bytes"},
    {"peak_objects", "count"},       {"peak_space", "bytes"},
    {"device_inuse_space", "bytes"}, {"device_peak_space", "bytes"},
    {"pinned_inuse_space", "bytes"}, {"pinned_peak_space", "bytes"},
};
enum {
    FIRST_DEVICE_TYPE = 4,
    FIRST_PINNED_TYPE = 6
};

/* An ARRAY of bytes. */
typedef struct message {
    arena *memory;
    unsigned char *items;
    size_t count;
    size_t capacity;
} message;

typedef struct profile {
    gzFile out;
    size_t type_count;
    map strings;
    map locations;
    map stacks; /* a site to the start of its samples: a message with its locations */
    arena memory;
    arena scratch; /* for one sample */
} profile;

static void put_varint(message *into, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        ARRAY_ADD(into->memory, *into, (unsigned char)(value | 0x80));
    ARRAY_ADD(into->memory, *into, (unsigned char)value);
}

static void put_number(message *into, unsigned field, uint64_t value)
{
    put_varint(into, field << 3 | WIRE_NUMBER);
    put_varint(into, value);
}

static void put_raw(message *into, const void *bytes, size_t size)
{
    for (size_t index = 0; index < size; index++)
        ARRAY_ADD(into->memory, *into, ((const unsigned char *)bytes)[index]);
}

static void put_message(message *into, unsigned field, message inner)
{
    put_varint(into, field << 3 | WIRE_BYTES);
    put_varint(into, inner.count);
    put_raw(into, inner.items, inner.count);
}

/* A message whose first two fields are numbers. */
static message pair(profile *to, uint64_t first, uint64_t second)
{
    message both = {.memory = &to->scratch};
    put_number(&both, 1, first);
    put_number(&both, 2, second);
    return both;
}

static void write_field(profile *to, unsigned field, message inner)
{
    message outer = {.memory = &to->scratch};
    put_message(&outer, field, inner);
    gzfwrite(outer.items, 1, outer.count, to->out);
}

static uint64_t string_of(profile *to, const char *text)
{
    size_t number;
    if (map_number(&to->memory, &to->strings, text, strlen(text) + 1, &number)) {
        const char *const valid = text_as_utf8(&to->memory, text);
        write_field(to, PROFILE_STRING, (message){.items = (void *)valid, .count = strlen(valid)});
    }
    return number;
}

/* A location has a function of its own, with the same id; viewers merge those of one name. */
static uint64_t location_of(profile *to, const char *name, const char *file, uint32_t line)
{
    const uint64_t place[] = {string_of(to, name), string_of(to, file), line};
    size_t number;
    const bool is_new = map_number(&to->memory, &to->locations, place, sizeof place, &number);
    const uint64_t id = number + 1;
    if (is_new) {
        message function = pair(to, id, place[0]);
        put_number(&function, FUNCTION_FILE, place[1]);
        write_field(to, PROFILE_FUNCTION, function);
        message location = pair(to, id, 1);
        put_message(&location, LOCATION_LINE, pair(to, id, line));
        write_field(to, PROFILE_LOCATION, location);
    }
    return id;
}

static uint64_t frame_location(profile *to, const source_frame *frame)
{
    const char *const name = *frame->function ? frame->function : words_place(&to->memory, frame);
    return location_of(to, name, frame->path, frame->line);
}

static const message *stack_of(profile *to, const source_site *site)
{
    message *const stack =
        map_record(&to->memory, &to->stacks, &site, sizeof(void *), sizeof *stack);
    if (stack->count)
        return stack;
    stack->memory = &to->memory;
    if (usage_is_in_call(site))
        put_number(stack, SAMPLE_LOCATION, location_of(to, site->call, "", 0));
    put_number(stack, SAMPLE_LOCATION, frame_location(to, &site->at));
    FOR_EACH_AT (caller, site->callers)
        put_number(stack, SAMPLE_LOCATION, frame_location(to, caller));
    return stack;
}

static void write_sample(profile *to, const heap_share *share, size_t first_type)
{
    const holding *const held = &share->stack.held;
    if (!held->live.bytes && !held->at_peak.bytes)
        return;
    const message *const stack = stack_of(to, share->stack.site);
    message sample = {.memory = &to->scratch};
    put_raw(&sample, stack->items, stack->count);
    int64_t values[COUNT_OF(types)] = {held->live.objects, held->live.bytes, held->at_peak.objects,
                                       held->at_peak.bytes};
    if (first_type) {
        memset(values, 0, sizeof values);
        values[first_type] = held->live.bytes;
        values[first_type + 1] = held->at_peak.bytes;
    }
    for (size_t index = 0; index < to->type_count; index++)
        put_number(&sample, SAMPLE_VALUE, (uint64_t)values[index]);
    /* As text, since pprof drops a label whose number is 0. */
    char rank[16];
    snprintf(rank, sizeof rank, "%d", (int)share->process->rank);
    const char *const labels[][2] = {{"host", share->process->host}, {"rank", rank}};
    for (size_t index = 0; index < 1U + (share->process->rank != NO_RANK); index++) {
        const uint64_t key = string_of(to, labels[index][0]);
        put_message(&sample, SAMPLE_LABEL, pair(to, key, string_of(to, labels[index][1])));
    }
    write_field(to, PROFILE_SAMPLE, sample);
    arena_free(&to->scratch);
}

static void write_heading(profile *to, const report *job)
{
    string_of(to, "");
    for (size_t row = 0; row < to->type_count; row++) {
        const uint64_t name = string_of(to, types[row][0]);
        write_field(to, PROFILE_SAMPLE_TYPE, pair(to, name, string_of(to, types[row][1])));
    }
    /* One mapping that has its names already keeps pprof from looking for binaries. */
    const process_usage *const first = usage_highest_peak(job->usage);
    message mapping = pair(to, 1, 0);
    put_number(&mapping, MAPPING_FILE, string_of(to, first ? first->program : ""));
    put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
    write_field(to, PROFILE_MAPPING, mapping);

    message rest = {.memory = &to->scratch};
    put_number(&rest, PROFILE_TIME, first ? first->started_ns : 0);
    put_number(&rest, PROFILE_DEFAULT_TYPE,
               string_of(to, job->gpu && !job->usage->heaps ? "device_peak_space" : "peak_space"));
    if (job->usage->sampled)
        put_number(&rest, PROFILE_COMMENT, string_of(to, "Estimated from a sample of the blocks."));
    const crash_list crashes = crashes_of(&to->scratch, job);
    FOR_EACH_AT (crash, crashes)
        put_number(&rest, PROFILE_COMMENT, string_of(to, words_whole_crash(&to->scratch, crash)));
    FOR_EACH (gap, job->unchecked)
        put_number(&rest, PROFILE_COMMENT, string_of(to, words_gap(&to->scratch, gap)));
    gzfwrite(rest.items, 1, rest.count, to->out);
}

void render_pprof(const report *job, FILE *out)
{
    profile to = {.out = gzdopen(dup(fileno(out)), "wb1"),
                  .type_count = job->gpu ? COUNT_OF(types) : FIRST_DEVICE_TYPE};
    write_heading(&to, job);
    FOR_EACH_AT (share, job->usage->shares)
        write_sample(&to, share, 0);
    if (job->gpu)
        FOR_EACH_AT (share, job->gpu->sum.shares)
            write_sample(&to, share,
                         device_of(share->process)->number == HAFT_NO_DEVICE ? FIRST_PINNED_TYPE
                                                                             : FIRST_DEVICE_TYPE);
    if (gzclose(to.out) != Z_OK) {
        complain("cannot write the report: %s", strerror(errno));
        exit(REPORT_INCOMPLETE);
    }
    arena_free(&to.scratch);
    arena_free(&to.memory);
}
