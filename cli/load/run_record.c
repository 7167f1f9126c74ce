/* Run records: JSON, one object a line, only ever appended to.
 *
 * Around a launcher there is one haft run, which owns the folder. Inside one there is one for each
 * rank, and they start in any order. So each replaces only its own rank's record, and the files
 * that this lists; rank 0 also removes what no rank of this job would. Whatever is left of an
 * earlier job, because a rank never started, the reader leaves out by the job's name. */
#include "cli/load/run_record.h"

#include "cli/report/report.h"
#include "cli/support/json.h"
#include "cli/support/text.h"
#include "finding/record/store.h"
#include "finding/record/store_format.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define RECORD_VERSION 1
#define RECORD_LIMIT (256 * MEBIBYTE)
#define FOLDER_LIMIT 10000000

static int by_name(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

bool folder_list(arena *memory, const char *folder, text_list *names)
{
    DIR *stream = opendir(folder);
    if (!stream)
        return false;
    const struct dirent *entry;
    while (errno = 0, names->count <= FOLDER_LIMIT && (entry = readdir(stream)))
        if (entry->d_name[0] != '.')
            ARRAY_ADD(*names, arena_text(memory, entry->d_name));
    const int error = names->count > FOLDER_LIMIT ? EOVERFLOW : errno;
    closedir(stream);
    ARRAY_SORT(*names, by_name);
    errno = error;
    return !error;
}

bool is_process_file(const char *name)
{
    return !strchr(name, '/') &&
           (text_ends_with(name, HAFT_STORE_SUFFIX) || text_ends_with(name, HAFT_LOG_SUFFIX) ||
            text_ends_with(name, MEMCHECK_SUFFIX));
}

static const char *parse_first_line(arena *memory, json_t *line, run_record *record)
{
    int version;
    int rank;
    int size;
    int spawned;
    json_int_t started;
    const char *id;
    const char *job;
    const char *command;
    if (json_unpack(line, "{si}", "haft-run", &version) != 0)
        return "it is not a record of haft run's, or is cut short";
    if (version != RECORD_VERSION)
        return "its format version is not 1, so it needs a later haft";
    if (json_unpack(line, "{sssssssIsisisb}", "id", &id, "job", &job, "command", &command,
                    "started_ns", &started, "rank", &rank, "size", &size, "spawned", &spawned) != 0)
        return "its first line lacks a key";
    *record = (run_record){.id = arena_text(memory, id),
                           .job = arena_text(memory, job),
                           .command = arena_text(memory, command),
                           .started_ns = (uint64_t)started,
                           .rank = rank < 0 ? NO_RANK : rank,
                           .size = size < 0 ? 0 : size,
                           .spawned = spawned};
    return NULL;
}

const char *record_parse(arena *memory, const char *text, size_t size, run_record *record)
{
    const char *trouble = size ? NULL : "it is empty";
    text_list files = {0};
    for (const char *at = text; !trouble && at < text + size;) {
        const char *end = memchr(at, '\n', (size_t)(text + size - at));
        json_t *line = end ? json_loadb(at, (size_t)(end - at), 0, NULL) : NULL;
        const char *name = json_string_value(json_object_get(line, "file"));
        if (at == text)
            trouble = parse_first_line(memory, line, record);
        else if (!line)
            trouble = end ? "a line is damaged" : "it is cut short";
        else if (name && is_process_file(name))
            ARRAY_ADD(files, arena_text(memory, name));
        else if (json_object_get(line, "status"))
            record->ended = true;
        json_decref(line);
        at = end ? end + 1 : text + size;
    }
    record->files = arena_copy(memory, files.items, files.count * sizeof *files.items);
    record->file_count = files.count;
    memory_free(files.items);
    return trouble;
}

const char *record_read(arena *memory, input *buffer, const char *path, run_record *record)
{
    *record = (run_record){0};
    const char *trouble = input_read(buffer, path, RECORD_LIMIT);
    if (!trouble)
        trouble = record_parse(memory, buffer->bytes, buffer->size, record);
    record->path = path;
    return trouble;
}

static bool remove_file(const char *path)
{
    return unlink(path) == 0 || errno == ENOENT;
}

static bool folder_clear(arena *memory, const char *folder)
{
    text_list names = {0};
    bool cleared = folder_list(memory, folder, &names);
    for (size_t index = 0; cleared && index < names.count; index++)
        if (is_process_file(names.items[index]) ||
            text_ends_with(names.items[index], RECORD_SUFFIX))
            cleared = remove_file(arena_format(memory, "%s/%s", folder, names.items[index]));
    memory_free(names.items);
    return cleared;
}

/* Removes the record at @p path and its files, unless it began after @p before_ns. */
static bool remove_run(arena *memory, const char *folder, const char *path, uint64_t before_ns)
{
    input buffer = {0};
    run_record earlier;
    const char *trouble = record_read(memory, &buffer, path, &earlier);
    memory_free(buffer.bytes);
    /* An unreadable record may be one that is being written. */
    if (before_ns != UINT64_MAX && (trouble || earlier.started_ns > before_ns))
        return true;
    for (size_t index = 0; index < earlier.file_count; index++)
        if (!remove_file(arena_format(memory, "%s/%s", folder, earlier.files[index])))
            return false;
    return remove_file(path);
}

static bool remove_unclaimed_runs(arena *memory, const char *folder, const run_record *own)
{
    text_list names = {0};
    bool removed = folder_list(memory, folder, &names);
    for (size_t index = 0; removed && index < names.count; index++) {
        const char *name = names.items[index];
        const bool claimed = text_matches("rank-*", name) &&
                             (!own->size || strtol(name + strlen("rank-"), NULL, 10) < own->size);
        if (text_ends_with(name, RECORD_SUFFIX) && !claimed)
            removed = remove_run(memory, folder, arena_format(memory, "%s/%s", folder, name),
                                 text_matches("spawned-*", name) ? own->started_ns : UINT64_MAX);
    }
    memory_free(names.items);
    return removed;
}

static const char *path_of_rank(arena *memory, const char *folder, int32_t rank)
{
    return arena_format(memory, "%s/rank-%" PRId32 RECORD_SUFFIX, folder, rank);
}

static void write_line(FILE *file, json_t *line)
{
    json_write(file, line);
    fputc('\n', file);
}

static bool close_written(FILE *file)
{
    const bool failed = ferror(file);
    return fclose(file) == 0 && !failed;
}

bool record_begin(arena *memory, const char *folder, run_record *record)
{
    bool ready = true;
    if (record->spawned) {
        record->path = arena_format(memory, "%s/spawned-%s" RECORD_SUFFIX, folder, record->id);
    } else if (record->rank == NO_RANK) {
        record->path = arena_format(memory, "%s/job" RECORD_SUFFIX, folder);
        ready = folder_clear(memory, folder);
    } else {
        record->path = path_of_rank(memory, folder, record->rank);
        ready = remove_run(memory, folder, record->path, UINT64_MAX) &&
                (record->rank != 0 || remove_unclaimed_runs(memory, folder, record));
    }
    FILE *file = ready ? fopen(record->path, "wxe") : NULL;
    if (!file)
        return false;
    write_line(file,
               json_pack("{sisssososIsisisb}", "haft-run", RECORD_VERSION, "id", record->id, "job",
                         json_of_text(record->job), "command", json_of_text(record->command),
                         "started_ns", (json_int_t)record->started_ns, "rank", record->rank, "size",
                         record->size, "spawned", record->spawned));
    return close_written(file);
}

bool record_end(arena *memory, const char *folder, const run_record *record, int status)
{
    FILE *file = fopen(record->path, "r+e");
    if (!file)
        return false;
    fseek(file, 0, SEEK_END);
    /* Processes on several hosts cannot append to one file, so around a launcher they do not. */
    text_list names = {0};
    if (record->rank == NO_RANK)
        folder_list(memory, folder, &names);
    for (size_t index = 0; index < names.count; index++)
        if (is_process_file(names.items[index]))
            write_line(file, json_pack("{so}", "file", json_of_text(names.items[index])));
    memory_free(names.items);
    write_line(file, json_pack("{si}", "status", status));
    return close_written(file);
}

bool record_is_pending(const char *folder, const run_record *own, int32_t rank)
{
    arena scratch = {0};
    input buffer = {0};
    run_record other;
    record_read(&scratch, &buffer, path_of_rank(&scratch, folder, rank), &other);
    const bool pending = other.job && !other.ended && strcmp(other.job, own->job) == 0;
    memory_free(buffer.bytes);
    arena_free(&scratch);
    return pending;
}
