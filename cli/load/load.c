/* From a folder of files to a closed report: picks the runs that belong in it, reads their
 * processes' files one at a time, and works out which are missing. */
#include "cli/load/load.h"

#include "cli/load/readers.h"
#include "cli/load/runs.h"
#include "cli/support/text.h"
#include "cli/timeline/timeline.h"
#include "cli/timeline/usage.h"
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
    run_set runs;
    text_list *own_files; /* if not NULL, gets the names that are of no other run */
    map read_before;      /* a file's identity to its path */
    map ended_runs;       /* by id */
    size_t left_out;
    size_t memchecks_cut;
    size_t progress;
    bool shows_progress;
    bool on_terminal;
    bool skips_logs;
} loader;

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
    const char *trouble = record_read(&in->scratch, path, &record);
    if (trouble)
        report_error(in->job, "cannot read %s: %s", path, trouble);
    if (record.id)
        ARRAY_ADD(&in->scratch, in->runs.records, record);
    if (record.id && record.ended)
        map_add(&in->scratch, &in->ended_runs, record.id);
}

static void choose_runs(loader *in)
{
    runs_choose(&in->runs);
    if (in->runs.latest)
        in->job->command = arena_text(&in->job->memory, in->runs.latest->command);
}

static bool is_wanted(void *context, const char *run_id, int32_t rank)
{
    loader *in = context;
    const bool wanted = runs_include(&in->runs, run_id, rank);
    in->left_out += !wanted;
    return wanted;
}

static const char *log_beside(loader *in, const char *name)
{
    const int stem = (int)(strlen(name) - strlen(HAFT_STORE_SUFFIX));
    char log[NAME_MAX + sizeof HAFT_LOG_SUFFIX];
    snprintf(log, sizeof log, "%.*s" HAFT_LOG_SUFFIX, stem, name);
    return map_has(&in->present, log) ? path_of(in, &in->job->memory, log) : NULL;
}

static const char *read_findings_file(loader *in, const char *name, const char *path)
{
    report *job = in->job;
    report_file file;
    process_state seen;
    const char *trouble = live_read(&in->buffer, path, &seen);
    if (trouble || (trouble = findings_identify(in->buffer.bytes, in->buffer.size, seen, &file)) ||
        !is_wanted(in, file.run_id, file.rank))
        return trouble;
    if (file.state == STATE_UNKNOWN && (in->own_files || map_has(&in->ended_runs, file.run_id)))
        file.state = STATE_ENDED;

    const uint64_t identity[] = {file.process, file.started_ns};
    void **original = map_slot(&in->scratch, &in->read_before, identity, sizeof identity);
    if (*original) {
        report_note(job, "%s is left out, as a copy of %s", path, (const char *)*original);
        return NULL;
    }
    *original = (void *)path;
    file.log_path = log_beside(in, name);
    file.host = arena_text(&job->memory, file.host);
    file.program = arena_text(&job->memory, file.program);
    file.run_id = arena_text(&job->memory, file.run_id);
    ARRAY_ADD(&job->memory, job->files, file);
    symbolizer_set_start(job->symbols, file.started_ns);
    /* Another host's pages arrive one by one. */
    if ((trouble = findings_read(job, &file, in->buffer.bytes, in->buffer.size)))
        (state_may_run(file.state) ? report_note : report_error)(job, "%s is incomplete: %s", path,
                                                                 trouble);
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
    FOR_EACH (name, in->names)
        map_add(&in->scratch, &in->present, name);
    FOR_EACH (name, in->names) {
        if (text_ends_with(name, RECORD_SUFFIX))
            continue;
        const char *path = path_of(in, &in->job->memory, name);
        const char *trouble = NULL;
        const size_t left_out = in->left_out;
        if (text_ends_with(name, HAFT_STORE_SUFFIX))
            trouble = read_findings_file(in, name, path);
        else if (text_ends_with(name, MEMCHECK_SUFFIX))
            trouble = read_memcheck_file(in, path);
        else if (!is_process_file(name))
            report_note(in->job, "%s is not one of haft's files, and was not read", path);
        if (trouble)
            report_error(in->job, "cannot read %s: %s", path, trouble);
        if (in->own_files && in->left_out == left_out && is_process_file(name) &&
            !text_ends_with(name, HAFT_LOG_SUFFIX))
            ARRAY_ADD(&in->job->memory, *in->own_files, name);
        count_file(in);
    }
    report_close(in->job);
}

static void check_listed_files(loader *in)
{
    FOR_EACH_AT (record, in->runs.records) {
        if (!runs_include(&in->runs, record->id, record->rank))
            continue;
        FOR_EACH (name, record->files)
            if (!map_has(&in->present, name))
                report_error(in->job, "%s is missing", path_of(in, &in->scratch, name));
    }
}

static void explain_emptiness(loader *in)
{
    const run_record *latest = in->runs.latest;
    if (!in->runs.records.count)
        report_error(in->job, "%s has no findings file; haft run --out writes them",
                     in->job->folder);
    else if (latest && latest->unaudited)
        report_error(in->job, "%s", latest->unaudited);
    else
        report_error(in->job, NOTHING_AUDITED);
}

static void finish(loader *in)
{
    report *job = in->job;
    if (in->left_out)
        report_note(job, "%zu file%s of other runs left out", in->left_out,
                    haft_plural(in->left_out));
    if (job->cut_short < in->memchecks_cut)
        job->cut_short = in->memchecks_cut;
    if (!in->skips_logs)
        timeline_load(job);
    usage_close(job);
    const text_list complaints = symbolizer_complaints(job->symbols);
    FOR_EACH (complaint, complaints)
        report_note(job, "%s", complaint);

    memory_free(in->buffer.bytes);
    arena_free(&in->runs.memory);
    arena_free(&in->scratch);
}

static loader loader_with_progress(report *job, const char *folder)
{
    job->folder = folder;
    return (loader){.job = job, .shows_progress = true, .on_terminal = isatty(STDERR_FILENO)};
}

static void list_folder(loader *in, arena *memory)
{
    if (folder_list(memory, in->job->folder, &in->names))
        return;
    report_error(in->job, "cannot read the folder %s: %s", in->job->folder,
                 errno == EOVERFLOW ? "it has more than 10 million files" : strerror(errno));
    in->names.count = 0;
}

static void read_whole_job(loader *in)
{
    choose_runs(in);
    read_process_files(in);
    if (in->on_terminal && in->names.count >= (size_t)2 * TERMINAL_PROGRESS_STEP)
        fprintf(stderr, "%60s\r", "");
    check_listed_files(in);
    if (in->job->processes)
        runs_check_ranks(&in->runs, in->job);
}

static void load_latest(loader in)
{
    report *job = in.job;
    list_folder(&in, &in.scratch);
    FOR_EACH (name, in.names) {
        if (text_ends_with(name, RECORD_SUFFIX)) {
            read_record(&in, path_of(&in, &in.scratch, name));
            count_file(&in);
        }
    }
    read_whole_job(&in);
    if (!job->processes && !job->errors.count)
        explain_emptiness(&in);
    finish(&in);
}

void load_job(report *job, const char *folder)
{
    load_latest(loader_with_progress(job, folder));
}

void load_glance(report *job, const char *folder)
{
    job->folder = folder;
    load_latest((loader){.job = job, .skips_logs = true});
}

void load_run(report *job, const char *folder, const map *older, run_record *record)
{
    loader in = loader_with_progress(job, folder);
    in.own_files = &record->files;
    list_folder(&in, &job->memory);
    size_t kept = 0;
    FOR_EACH (name, in.names)
        if (!map_has(older, name))
            in.names.items[kept++] = name;
    in.names.count = kept;
    ARRAY_ADD(&in.scratch, in.runs.records, *record);
    read_whole_job(&in);
    FOR_EACH_AT (file, job->files)
        if (file->log_path)
            ARRAY_ADD(&job->memory, record->files, text_base_name(file->log_path));
    finish(&in);
}

void load_rank(report *job, const char *folder, const char *record_path)
{
    job->folder = folder;
    loader in = {.job = job};
    read_record(&in, record_path);
    if (in.runs.records.count)
        in.names = in.runs.records.items[0].files;
    choose_runs(&in);
    read_process_files(&in);
    finish(&in);
}
