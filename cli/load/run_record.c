/* Run records: JSON, one object a line, only ever appended to. run_record.h explains the keys.
 *
 *   first line     haft-run, which is the version, and all that is known at the start
 *   further lines  one of: file, shared, unaudited
 *   last line      status; it is missing if haft run was killed */
#include "cli/load/run_record.h"

#include "cli/load/host_file.h"
#include "cli/report/report.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/text.h"
#include "finding/record/notice.h"
#include "finding/record/store.h"

#define RECORD_VERSION 1
#define RECORD_LIMIT (256 * MEBIBYTE)

bool is_process_file(const char *name)
{
    return !strchr(name, '/') &&
           (text_ends_with(name, HAFT_STORE_SUFFIX) || text_ends_with(name, HAFT_LOG_SUFFIX) ||
            text_ends_with(name, HOST_SUFFIX) || text_ends_with(name, MEMCHECK_SUFFIX) ||
            text_ends_with(name, HAFT_NOTICE_SUFFIX));
}

static const char *parse_first_line(arena *memory, json_t *line, run_record *record)
{
    int version, spawned;
    /* Earlier releases wrote `unaudited` instead, wherever a run with no process was not to pass.
     */
    int may_be_empty = true;
    json_int_t started, host = 0, ticks = 0;
    run_record read = {.batch = "", .attempt = ""};
    if (json_unpack(line, "{si}", "haft-run", &version) != 0)
        return "it is not a record of haft run's, or is cut short";
    if (version != RECORD_VERSION)
        return "its format version is not 1, so it needs a later haft";
    if (json_unpack(line, "{ss ss ss sI si si sb s?s s?s s?I s?i s?I s?b}", "id", &read.id, "job",
                    &read.job, "command", &read.command, "started_ns", &started, "rank", &read.rank,
                    "size", &read.size, "spawned", &spawned, "batch", &read.batch, "attempt",
                    &read.attempt, "host", &host, "pid", &read.pid, "start_ticks", &ticks,
                    "may_be_empty", &may_be_empty) != 0)
        return "its first line lacks a key";
    *record =
        (run_record){.id = arena_text(memory, read.id),
                     .job = arena_text(memory, read.job),
                     .batch = arena_text(memory, read.batch),
                     .attempt = strchr(read.attempt, '/') ? "" : arena_text(memory, read.attempt),
                     .command = arena_text(memory, read.command),
                     .started_ns = (uint64_t)started,
                     .rank = MAX(read.rank, NO_RANK),
                     .size = MAX(read.size, 0),
                     .host = (uint64_t)host,
                     .pid = read.pid,
                     .start_ticks = (uint64_t)ticks,
                     .spawned = spawned,
                     .observes = json_is_true(json_object_get(line, "observes")),
                     .may_be_empty = may_be_empty};
    return NULL;
}

const char *record_parse(arena *memory, const char *text, size_t size, run_record *record)
{
    const char *trouble = size ? NULL : "it is empty";
    for (const char *at = text; !trouble && at < text + size;) {
        const char *end = memchr(at, '\n', (size_t)(text + size - at));
        json_t *line = end ? json_loadb(at, (size_t)(end - at), 0, NULL) : NULL;
        const char *name = json_string_value(json_object_get(line, "file"));
        const char *unaudited = json_string_value(json_object_get(line, "unaudited"));
        if (at == text)
            trouble = parse_first_line(memory, line, record);
        else if (!line)
            trouble = end ? "a line is damaged" : "it is cut short";
        else if (name && is_process_file(name))
            ARRAY_ADD(memory, record->files, arena_text(memory, name));
        else if (json_is_true(json_object_get(line, "shared")))
            record->shared = true;
        else if (unaudited)
            record->unaudited = arena_text(memory, unaudited);
        else if (json_unpack(line, "{si}", "status", &record->status) == 0)
            record->ended = true;
        json_decref(line);
        at = end ? end + 1 : text + size;
    }
    return trouble;
}

const char *record_read(arena *memory, const char *path, run_record *record)
{
    *record = (run_record){0};
    input file = {0};
    const char *trouble = input_read(&file, path, RECORD_LIMIT);
    trouble =
        trouble ? arena_text(memory, trouble) : record_parse(memory, file.bytes, file.size, record);
    memory_free(file.bytes);
    record->path = path;
    return trouble;
}

/* A failed write leaves the stream's error set, so only a last line needs @p flush. */
static bool write_line(FILE *file, json_t *line, bool flush)
{
    json_write(file, line);
    fputc('\n', file);
    return (!flush || fflush(file) == 0) && !ferror(file);
}

bool record_write_start(FILE *file, const run_record *record)
{
    json_t *line = json_pack(
        "{si ss so so sI si si sb sI si sI sb}", "haft-run", RECORD_VERSION, "id", record->id,
        "job", json_of_text(record->job), "command", json_of_text(record->command), "started_ns",
        (json_int_t)record->started_ns, "rank", record->rank, "size", record->size, "spawned",
        record->spawned, "host", (json_int_t)record->host, "pid", record->pid, "start_ticks",
        (json_int_t)record->start_ticks, "may_be_empty", record->may_be_empty);
    if (record->observes)
        json_object_set_new(line, "observes", json_true());
    json_set_text(line, "batch", record->batch);
    json_set_text(line, "attempt", record->attempt);
    return write_line(file, line, true);
}

bool record_write_shared(FILE *file)
{
    return write_line(file, json_pack("{sb}", "shared", true), true);
}

bool record_write_end(FILE *file, const run_record *record)
{
    FOR_EACH (name, record->files)
        write_line(file, json_pack("{so}", "file", json_of_text(name)), false);
    return write_line(file, json_pack("{si}", "status", record->status), true);
}

bool record_same_batch(const run_record *one, const run_record *other)
{
    return *one->batch && strcmp(one->batch, other->batch) == 0;
}

bool record_same_launch(const run_record *one, const run_record *other)
{
    return one->rank != NO_RANK && other->rank != NO_RANK && !one->spawned && !other->spawned &&
           one->size == other->size && strcmp(one->job, other->job) == 0 &&
           !record_is_other_attempt(one, other->attempt);
}

bool record_is_other_attempt(const run_record *record, const char *attempt)
{
    return strncmp(record->attempt, attempt, strcspn(attempt, "-") + 1) == 0 &&
           strcmp(record->attempt, attempt) != 0;
}
