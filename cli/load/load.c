/* From a folder of files to a closed report: picks the latest job's run records, reads their
 * processes' files one at a time, and works out which are missing. */
#include "cli/load/load.h"

#include "cli/load/read_findings.h"
#include "cli/load/read_memcheck.h"
#include "cli/load/run_record.h"
#include "cli/support/text.h"
#include "cli/timeline/load_logs.h"
#include "finding/record/store.h"
#include "finding/record/store_format.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#define MEMCHECK_LIMIT (256 * MEBIBYTE)
#define PROGRESS_STEP 10000
#define TERMINAL_PROGRESS_STEP 1000

typedef struct loader {
    report *job;
    arena scratch;
    input buffer;
    text_list names;
    map present; /* of `names` */
    ARRAY(run_record) records;
    map runs; /* an id to its record if that is of the latest job, else to `earlier` */
    map recorded_ranks;
    map read_before; /* a file's identity to its path */
    const run_record *latest;
    size_t left_out;
    size_t memchecks_cut;
    size_t progress;
    bool shows_progress;
    bool on_terminal;
} loader;

static run_record earlier;

static const char *path_of(loader *in, arena *memory, const char *name)
{
    const char *folder = in->job->folder;
    return arena_format(memory, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

static void count_file(loader *in)
{
    const size_t step = in->on_terminal ? TERMINAL_PROGRESS_STEP : PROGRESS_STEP;
    if (!in->shows_progress || ++in->progress % step != 0 || in->names.count < 2 * step)
        return;
    fprintf(stderr, "haft: read %zu of %zu files%s", in->progress, in->names.count,
            in->on_terminal ? "\r" : "\n");
    fflush(stderr);
}

static void read_record(loader *in, const char *path)
{
    run_record record;
    const char *trouble = record_read(&in->scratch, &in->buffer, path, &record);
    if (trouble)
        report_error(in->job, "cannot read %s: %s", path, trouble);
    if (record.id)
        ARRAY_ADD(in->records, record);
}

static bool is_of_latest_job(const loader *in, const run_record *record, uint64_t job_start_ns)
{
    const run_record *latest = in->latest;
    if (record->spawned)
        return record->started_ns >= job_start_ns;
    return record == latest || !latest ||
           (latest->rank != NO_RANK && record->rank != NO_RANK && record->size == latest->size &&
            strcmp(record->job, latest->job) == 0);
}

static void choose_job(loader *in)
{
    if (!in->records.count)
        return;
    run_record *const end = in->records.items + in->records.count;
    for (run_record *record = in->records.items; record < end; record++)
        if (!record->spawned && (!in->latest || record->started_ns > in->latest->started_ns))
            in->latest = record;
    uint64_t start_ns = in->latest ? in->latest->started_ns : 0;
    for (run_record *record = in->records.items; record < end; record++)
        if (!record->spawned && is_of_latest_job(in, record, 0) && record->started_ns < start_ns)
            start_ns = record->started_ns;
    for (run_record *record = in->records.items; record < end; record++) {
        const bool chosen = is_of_latest_job(in, record, start_ns);
        *map_slot(&in->runs, record->id, strlen(record->id)) = chosen ? record : &earlier;
        if (!record->spawned)
            *map_slot(&in->recorded_ranks, &record->rank, sizeof record->rank) = record;
    }
    if (in->latest)
        in->job->command = arena_text(&in->job->memory, in->latest->command);
}

static bool is_wanted(void *context, const char *run_id, int32_t rank)
{
    loader *in = context;
    const run_record *run = map_find(&in->runs, run_id, strlen(run_id));
    /* The id of a rank inside a launcher starts with a digest of its job's name, so that its files
     * are not given up when only its record is lost. */
    const bool orphan = !run && in->latest && in->latest->rank != NO_RANK &&
                        strncmp(run_id, in->latest->id, RUN_ID_JOB_DIGITS) == 0 &&
                        !map_find(&in->recorded_ranks, &rank, sizeof rank);
    const bool wanted = run ? run != &earlier : !in->latest || orphan;
    in->left_out += !wanted;
    return wanted;
}

static const char *log_beside(loader *in, const char *name)
{
    const int stem = (int)(strlen(name) - strlen(HAFT_STORE_SUFFIX));
    char log[NAME_MAX + sizeof HAFT_LOG_SUFFIX];
    snprintf(log, sizeof log, "%.*s" HAFT_LOG_SUFFIX, stem, name);
    return map_find(&in->present, log, strlen(log)) ? path_of(in, &in->job->memory, log) : NULL;
}

static const char *read_findings_file(loader *in, const char *name, const char *path)
{
    report *job = in->job;
    report_file file;
    const char *trouble = input_read(&in->buffer, path, HAFT_STORE_LIMIT);
    if (trouble || (trouble = findings_identify(in->buffer.bytes, in->buffer.size, &file)) ||
        !is_wanted(in, file.run_id, file.rank))
        return trouble;

    const uint64_t identity[] = {file.process, file.started_ns};
    void **original = map_slot(&in->read_before, identity, sizeof identity);
    if (*original) {
        report_note(job, "%s is left out, as a copy of %s", path, (const char *)*original);
        return NULL;
    }
    *original = (void *)path;
    file.path = path;
    file.log_path = log_beside(in, name);
    file.host = arena_text(&job->memory, file.host);
    file.program = arena_text(&job->memory, file.program);
    file.run_id = arena_text(&job->memory, file.run_id);
    ARRAY_ADD(job->files, file);
    if ((trouble = findings_read(job, in->buffer.bytes, in->buffer.size)))
        report_error(job, "%s is incomplete: %s", path, trouble);
    return NULL;
}

static const char *read_memcheck_file(loader *in, const char *path)
{
    memcheck_file file = {.wanted = is_wanted, .context = in};
    const char *trouble = input_read(&in->buffer, path, MEMCHECK_LIMIT);
    if (!trouble)
        trouble = memcheck_read(in->job, in->buffer.bytes, in->buffer.size, &file);
    if (file.cut_short && !trouble) {
        report_note(in->job, "%s ends before Memcheck's leak check", path);
        in->memchecks_cut++;
    }
    return trouble;
}

static void read_process_files(loader *in)
{
    for (size_t index = 0; index < in->names.count; index++)
        *map_slot(&in->present, in->names.items[index], strlen(in->names.items[index])) = in;
    for (size_t index = 0; index < in->names.count; index++) {
        const char *name = in->names.items[index];
        if (text_ends_with(name, RECORD_SUFFIX))
            continue;
        const char *path = path_of(in, &in->job->memory, name);
        const char *trouble = NULL;
        if (text_ends_with(name, HAFT_STORE_SUFFIX))
            trouble = read_findings_file(in, name, path);
        else if (text_ends_with(name, MEMCHECK_SUFFIX))
            trouble = read_memcheck_file(in, path);
        else if (!is_process_file(name))
            report_note(in->job, "%s is not one of haft's files, and was not read", path);
        if (trouble)
            report_error(in->job, "cannot read %s: %s", path, trouble);
        count_file(in);
    }
}

static void check_listed_files(loader *in)
{
    for (size_t index = 0; index < in->records.count; index++) {
        const run_record *record = &in->records.items[index];
        if (map_find(&in->runs, record->id, strlen(record->id)) != record)
            continue;
        for (size_t file = 0; file < record->file_count; file++)
            if (!map_find(&in->present, record->files[file], strlen(record->files[file])))
                report_error(in->job, "%s is missing",
                             path_of(in, &in->scratch, record->files[file]));
    }
}

/* Walks the gaps between ranks, since a damaged size may be two billion. */
static void check_ranks(loader *in)
{
    report *job = in->job;
    int64_t size = in->latest ? in->latest->size : 0;
    for (size_t index = 0; index < job->files.count; index++)
        if (job->files.items[index].world_size > size)
            size = job->files.items[index].world_size;

    ARRAY(char) ranges = {0};
    int64_t missing = 0;
    int64_t next = 0;
    for (size_t index = 0; index <= job->files.count && next < size; index++) {
        const bool past_last = index == job->files.count || job->files.items[index].rank > size;
        const int64_t rank = past_last ? size : job->files.items[index].rank;
        if (rank > next) {
            const char *range =
                rank - 1 == next
                    ? arena_format(&in->scratch, ",%" PRId64, next)
                    : arena_format(&in->scratch, ",%" PRId64 "-%" PRId64, next, rank - 1);
            for (; *range; range++)
                ARRAY_ADD(ranges, *range);
            missing += rank - next;
        }
        next = rank < next ? next : rank + 1;
    }
    if (missing)
        report_error(job,
                     "%s has no findings file of rank%s %.*s of %" PRId64 ": it is missing, or no "
                     "MPI call was seen there. On several hosts, --out must name a shared folder",
                     job->folder, text_plural((uint64_t)missing), (int)ranges.count - 1,
                     ranges.items + 1, size);
    memory_free(ranges.items);
}

static void finish(loader *in)
{
    report *job = in->job;
    if (!job->processes && !job->errors.count && in->records.count)
        report_error(job, "no MPI call was seen, and no use of libhaft, so nothing was audited. A "
                          "program that links MPI statically cannot be");
    else if (!job->processes && !job->errors.count)
        report_error(job, "%s has no findings file; haft run --out writes them", job->folder);
    if (in->left_out)
        report_note(job, "%zu file%s of other runs left out", in->left_out,
                    text_plural(in->left_out));
    if (job->cut_short < in->memchecks_cut)
        job->cut_short = in->memchecks_cut;
    timeline_load(job);
    for (size_t index = 0; symbolizer_complaint(job->symbols, index); index++)
        report_note(job, "%s", symbolizer_complaint(job->symbols, index));

    memory_free(in->buffer.bytes);
    memory_free(in->names.items);
    memory_free(in->records.items);
    map_free(&in->present);
    map_free(&in->runs);
    map_free(&in->recorded_ranks);
    map_free(&in->read_before);
    arena_free(&in->scratch);
}

void load_job(report *job, const char *folder)
{
    job->folder = folder;
    loader in = {.job = job, .shows_progress = true, .on_terminal = isatty(STDERR_FILENO)};
    if (!folder_list(&in.scratch, folder, &in.names)) {
        report_error(job, "cannot read the folder %s: %s", folder,
                     errno == EOVERFLOW ? "it has more than 10 million files" : strerror(errno));
        in.names.count = 0;
    }
    for (size_t index = 0; index < in.names.count; index++) {
        if (text_ends_with(in.names.items[index], RECORD_SUFFIX)) {
            read_record(&in, path_of(&in, &in.scratch, in.names.items[index]));
            count_file(&in);
        }
    }
    choose_job(&in);
    read_process_files(&in);
    if (in.on_terminal && in.names.count >= (size_t)2 * TERMINAL_PROGRESS_STEP)
        fprintf(stderr, "%60s\r", "");
    report_close(job);
    check_listed_files(&in);
    if (job->processes)
        check_ranks(&in);
    finish(&in);
}

void load_rank(report *job, const char *folder, const char *record_path)
{
    job->folder = folder;
    loader in = {.job = job};
    read_record(&in, record_path);
    for (size_t index = 0; in.records.count && index < in.records.items[0].file_count; index++)
        ARRAY_ADD(in.names, in.records.items[0].files[index]);
    choose_job(&in);
    read_process_files(&in);
    report_close(job);
    finish(&in);
}

void load_free(report *job)
{
    timeline_free(job->timeline);
    report_free(job);
}
