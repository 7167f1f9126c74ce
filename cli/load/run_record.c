/* Run records: JSON, one object a line, only ever appended to. The keys are:
 *
 *   first line     haft-run (the version), id, job, command, started_ns, rank, size, spawned and,
 *                  in a Slurm step, batch; run_record.h says what each means
 *   further lines  one of: file, shared, unaudited
 *   last line      status, the command's; it is missing if haft run was killed */
#include "cli/load/run_record.h"

#include "cli/report/report.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/text.h"
#include "finding/record/store.h"
#include "finding/record/store_format.h"

#define RECORD_VERSION 1
#define RECORD_LIMIT (256 * MEBIBYTE)

bool is_process_file(const char *name)
{
    return !strchr(name, '/') &&
           (text_ends_with(name, HAFT_STORE_SUFFIX) || text_ends_with(name, HAFT_LOG_SUFFIX) ||
            text_ends_with(name, MEMCHECK_SUFFIX));
}

static const char *parse_first_line(arena *memory, json_t *line, run_record *record)
{
    int version;
    json_int_t started;
    int spawned;
    run_record read = {.batch = ""};
    if (json_unpack(line, "{si}", "haft-run", &version) != 0)
        return "it is not a record of haft run's, or is cut short";
    if (version != RECORD_VERSION)
        return "its format version is not 1, so it needs a later haft";
    if (json_unpack(line, "{sssssssIsisisb}", "id", &read.id, "job", &read.job, "command",
                    &read.command, "started_ns", &started, "rank", &read.rank, "size", &read.size,
                    "spawned", &spawned) != 0)
        return "its first line lacks a key";
    json_unpack(line, "{ss}", "batch", &read.batch);
    *record = (run_record){.id = arena_text(memory, read.id),
                           .job = arena_text(memory, read.job),
                           .batch = arena_text(memory, read.batch),
                           .command = arena_text(memory, read.command),
                           .started_ns = (uint64_t)started,
                           .rank = MAX(read.rank, NO_RANK),
                           .size = MAX(read.size, 0),
                           .spawned = spawned};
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
        else if (json_object_get(line, "status"))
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

static void write_line(FILE *file, json_t *line)
{
    json_write(file, line);
    fputc('\n', file);
}

static bool write_last_line(FILE *file, json_t *line)
{
    write_line(file, line);
    return fflush(file) == 0 && !ferror(file);
}

bool record_write_start(FILE *file, const run_record *record)
{
    json_t *line =
        json_pack("{sisssososIsisisb}", "haft-run", RECORD_VERSION, "id", record->id, "job",
                  json_of_text(record->job), "command", json_of_text(record->command), "started_ns",
                  (json_int_t)record->started_ns, "rank", record->rank, "size", record->size,
                  "spawned", record->spawned);
    json_set_text(line, "batch", record->batch);
    return write_last_line(file, line);
}

bool record_write_shared(FILE *file)
{
    return write_last_line(file, json_pack("{sb}", "shared", true));
}

bool record_write_end(FILE *file, const run_record *record, int status)
{
    FOR_EACH (name, record->files)
        write_line(file, json_pack("{so}", "file", json_of_text(name)));
    if (record->unaudited)
        write_line(file, json_pack("{so}", "unaudited", json_of_text(record->unaudited)));
    return write_last_line(file, json_pack("{si}", "status", status));
}

bool record_same_batch(const run_record *one, const run_record *other)
{
    return *one->batch && strcmp(one->batch, other->batch) == 0;
}

bool record_same_launch(const run_record *one, const run_record *other)
{
    return one->rank != NO_RANK && other->rank != NO_RANK && !one->spawned && !other->spawned &&
           one->size == other->size && strcmp(one->job, other->job) == 0;
}
