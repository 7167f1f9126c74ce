/* Makes a report of a folder. It picks the runs that belong in the report, reads their processes'
 * files one at a time, and works out which are missing. */
#include "cli/load/load.h"

#include "base/io.h"
#include "cli/load/host_file.h"
#include "cli/load/readers.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"
#include "cli/timeline/resident.h"
#include "cli/timeline/timeline.h"
#include "finding/record/notice.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define MEMCHECK_LIMIT (256 * MEBIBYTE)
#define PROGRESS_STEP 10000
#define TERMINAL_PROGRESS_STEP 1000

/* Unpacking takes a third of a large job's report, so a thread does it for the next host. */
typedef struct host_reading {
    const char *path;
    input packed, records;
    host_header header;
    const char *trouble;
} host_reading;

typedef struct loader {
    report *job;
    arena scratch;
    input buffer;
    host_reading host, next_host;
    size_t place; /* in `names`, of the file that is being read */
    text_list names;
    map present; /* of `names` */
    run_set runs;
    text_list *own_files; /* if not NULL, gets the names that are of no other run */
    map read_before;      /* a file's identity to its path */
    map audited_pids;     /* of the findings files */
    map told_to_end;      /* the targets of all notices of ended workers */
    size_t progress;
    size_t progress_step; /* 0 if no progress is shown */
    bool skips_logs;
} loader;

static const char *path_of(loader *in, arena *memory, const char *name)
{
    const char *folder = in->job->folder;
    return arena_format(memory, "%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

static void count_file(loader *in)
{
    if (!in->progress_step || ++in->progress % in->progress_step != 0)
        return;
    fprintf(stderr, "haft: read %zu of %zu files%s", in->progress, in->names.count,
            in->progress_step == TERMINAL_PROGRESS_STEP ? "\r" : "\n");
    fflush(stderr);
}

static const char *read_record(loader *in, const char *name, const char *path)
{
    (void)name;
    run_record record;
    const char *const trouble = record_read(&in->scratch, path, &record);
    if (record.id)
        ARRAY_ADD(&in->scratch, in->runs.records, record);
    return trouble;
}

const char *log_name_beside(arena *memory, const char *name)
{
    const int stem = (int)(strlen(name) - strlen(HAFT_STORE_SUFFIX));
    return arena_format(memory, "%.*s" HAFT_LOG_SUFFIX, stem, name);
}

/* Whether the process that started @p worker has told it, or its process group, to end. */
static bool was_told_to_end(const loader *in, const report_file *worker, uint32_t host,
                            int32_t group)
{
    const int32_t targets[] = {worker->pid, -MAX(worker->pid, 0), -MAX(group, 0)};
    for (size_t row = 0; row < COUNT_OF(targets); row++) {
        const uint64_t key = haft_notice_worker_key(host, worker->rank, targets[row]);
        if (map_has(&in->present,
                    haft_notice_named(worker->run_id, HAFT_NOTICE_WORKER_ENDED, key).text))
            return true;
    }
    return false;
}

/* A worker that its parent ends has not failed. But other ranks depend on a rank of MPI, so its
 * death is a failure whoever has caused it. */
static void excuse_worker(findings_file *stored)
{
    report_file *const file = &stored->identity;
    if (file->world_size > 1 || !vitals_fit_a_dismissal(&stored->start.vitals, file->state))
        return;
    file->missed_at_end = MISSED_NOTHING;
    if (state_is_cut_short(file->state))
        file->state = STATE_GONE;
}

/* A script may hide a death, and now and then MPICH's launcher does. The run must still not pass.
 * A milder signal, as from timeout, pkill or a closed pipe, was the script's wish. */
static void note_hidden_death(report *job, report_file *file, int wait_status)
{
    const bool is_failure = WTERMSIG(wait_status) == SIGKILL || file->world_size > 1;
    if (file->state != STATE_CRASHED && !(file->state == STATE_KILLED && is_failure))
        return;
    file->missed_at_end = MISSED_WHOLLY;
    if (file->world_size > 0)
        report_unchecked(job, true, file->rank, "leaks of MPI objects",
                         "a process died before its audit, although the command succeeded");
}

/* The names of a process's files end with its pid, a token and the suffix. */
static int32_t pid_in_name(const char *name)
{
    const char *start = strchr(name, '\0');
    for (int dots = 0; start > name && dots < 3; dots += *start == '.')
        start--;
    return (int32_t)strtol(start + (*start == '.'), NULL, 10);
}

/* A worker may be ended just as it makes its file, which then does not say whose it is. */
static const char *unless_ended_at_birth(const loader *in, const char *name, const char *trouble)
{
    const int32_t pid = pid_in_name(name);
    return map_find(&in->told_to_end, &pid, sizeof pid) ? NULL : trouble;
}

static void add_process(loader *in, const char *path, findings_file *stored)
{
    report *const job = in->job;
    report_file *const file = &stored->identity;
    const char *trouble;
    const uint64_t identity[] = {file->process, file->started_ns};
    void **original = map_slot(&in->scratch, &in->read_before, identity, sizeof identity);
    if (*original) {
        report_note(job, "%s is left out, as a copy of %s", path, (const char *)*original);
        return;
    }
    *original = (void *)path;
    file->host = arena_text(&job->memory, file->host);
    file->program = arena_text(&job->memory, file->program);
    file->run_id = arena_text(&job->memory, file->run_id);
    ARRAY_ADD(&job->memory, job->files, *file);
    if (file->audited)
        *map_slot(&in->scratch, &in->audited_pids, &file->pid, sizeof file->pid) = in;
    job->symbols->started_ns = file->started_ns;
    /* A process on another host may have written only some of its pages to the server so far. */
    if ((trouble = findings_read(job, stored)))
        TEXT_ADD(&job->memory, *(state_may_run(file->state) ? &job->notes : &job->errors),
                 "%s is incomplete: %s", path, trouble);
}

static const char *read_findings_file(loader *in, const char *name, const char *path)
{
    report *job = in->job;
    findings_file stored;
    report_file *const file = &stored.identity;
    process_state seen;
    const char *trouble = live_read(&in->buffer, path, &seen);
    if (trouble)
        return trouble;
    if ((trouble = findings_identify(in->buffer.bytes, in->buffer.size, seen, &stored)))
        return unless_ended_at_birth(in, name, trouble);
    if (!runs_admit(&in->runs, file->run_id, file->rank))
        return NULL;
    const bool run_has_ended = map_has(&in->runs.ended, file->run_id);
    if (run_has_ended && file->state == STATE_UNKNOWN)
        file->state = STATE_ENDED;
    if (run_has_ended && file->state == STATE_RUNNING && file->heap_only)
        file->missed_at_end = MISSED_UNSEEN;
    if (in->told_to_end.count &&
        was_told_to_end(in, file, haft_notice_host(file->host), stored.start.header.process_group))
        excuse_worker(&stored);
    if (map_has(&in->runs.succeeded, file->run_id))
        note_hidden_death(job, file, stored.start.vitals.wait_status);

    const char *const log = log_name_beside(&in->scratch, name);
    file->log_path = map_has(&in->present, log) ? path_of(in, &job->memory, log) : NULL;
    add_process(in, path, &stored);
    return NULL;
}

static void *unpack_host(void *reading)
{
    host_reading *const host = reading;
    /* NFS refuses a read that a renewal has overtaken. */
    const char *trouble = input_read(&host->packed, host->path, HOST_LIMIT);
    trouble = trouble ? input_read(&host->packed, host->path, HOST_LIMIT) : NULL;
    host->trouble = trouble
                        ?: host_file_unpack(host->packed.bytes, host->packed.size, &host->header,
                                            &host->records);
    return NULL;
}

static const char *add_host(loader *in, const char *run_id, const char *path)
{
    const host_header header = in->host.header;
    const char *trouble = NULL;
    in->job->observed = true;
    const uint64_t now_ns = haft_nanoseconds(CLOCK_REALTIME);
    const bool is_silent =
        now_ns - MIN(now_ns, header.written_ns) > HOST_SILENCE_SECONDS * SECOND_NS;
    const process_state if_running = map_has(&in->runs.ended, run_id) ? STATE_ENDED
                                     : is_silent                      ? STATE_UNKNOWN
                                                                      : STATE_RUNNING;
    cursor records = {.at = in->host.records.bytes, .left = in->host.records.size};
    cursor body;
    arena scratch = {0};
    site_list sites = {0};
    for (uint32_t type; !trouble && next_record(&records, &type, &body);) {
        if (type == HOST_RECORD_SITE)
            ARRAY_ADD(&scratch, sites, (site_record){.bytes = body});
        findings_file stored;
        if ((type != HOST_RECORD_RUNNING && type != HOST_RECORD_ENDED) ||
            (trouble = findings_identify(body.at, body.left,
                                         type == HOST_RECORD_RUNNING ? if_running : STATE_ENDED,
                                         &stored)))
            continue;
        stored.host_sites = sites;
        if (stored.start.vitals.flags & HAFT_VITALS_DISMISSED)
            excuse_worker(&stored);
        add_process(in, path, &stored);
    }
    arena_free(&scratch);
    if (header.left_out)
        report_note(in->job,
                    "%s leaves out %" PRIu64 " programs that ended and held less than those it has",
                    path, header.left_out);
    return trouble ?: records.failed ? "a record is damaged" : NULL;
}

static const char *read_host_file(loader *in, const char *name, const char *path)
{
    const char *const stem = arena_copy(&in->scratch, name, strlen(name) - strlen(HOST_SUFFIX));
    const char *const run_id = strrchr(stem, '.') ? strrchr(stem, '.') + 1 : stem;
    if (!runs_admit(&in->runs, run_id, NO_RANK))
        return NULL;
    const host_reading spare = in->host;
    in->host = in->next_host;
    in->next_host = spare;
    if (!in->host.path || strcmp(in->host.path, path) != 0 || in->host.trouble) {
        in->host.path = path;
        unpack_host(&in->host);
    }
    const char *const next = in->place + 1 < in->names.count ? in->names.items[in->place + 1] : "";
    in->next_host.path = path_of(in, &in->scratch, next);
    pthread_t helper;
    const bool reads_ahead = text_ends_with(next, HOST_SUFFIX) &&
                             pthread_create(&helper, NULL, unpack_host, &in->next_host) == 0;
    const char *const trouble = in->host.trouble ?: add_host(in, run_id, path);
    if (reads_ahead)
        pthread_join(helper, NULL);
    else
        in->next_host.path = NULL;
    return trouble;
}

static void note_unfinished_memcheck(loader *in, const report_file *process, uint32_t host)
{
    /* A helper such as Python's resource tracker ends a moment after its parent. */
    const bool runs = host == haft_notice_this_host() &&
                      haft_process_read(process->pid, HAFT_PROCESS_START_TICKS);
    if (!was_told_to_end(in, process, host, 0))
        report_unchecked(in->job, !runs, process->rank, process->program,
                         runs ? "it still runs, so Memcheck has not looked for its leaks"
                              : "Memcheck did not start, or ended before its leak check");
}

static const char *read_memcheck_file(loader *in, const char *name, const char *path)
{
    report *job = in->job;
    memcheck_file file = {.runs = &in->runs, .program = "a program"};
    const char *trouble = input_read(&in->buffer, path, MEMCHECK_LIMIT);
    if (trouble)
        return trouble;
    if ((trouble = memcheck_read(job, in->buffer.bytes, in->buffer.size, &file)) || !file.run_id)
        return file.run_id ? trouble : unless_ended_at_birth(in, name, trouble);
    report_file process = {.host = "",
                           .program = file.program,
                           .run_id = file.run_id,
                           .process = text_digest(name),
                           .started_ns = in->runs.latest ? in->runs.latest->started_ns : 0,
                           .pid = pid_in_name(name),
                           .rank = file.rank,
                           .heap_only = true,
                           .audited = true};
    /* memcheck_preload.c begins the token with the host's digest. */
    const char *const token = memrchr(name, '.', strlen(name) - strlen(MEMCHECK_SUFFIX));
    const uint64_t host = token ? strtoull(token + 1, NULL, 16) >> 32 : 0;
    if (file.cut_short && !file.left_by_exec)
        note_unfinished_memcheck(in, &process, (uint32_t)host);
    if (!file.left_by_exec && !map_find(&in->audited_pids, &process.pid, sizeof process.pid))
        ARRAY_ADD(&job->memory, job->files, process);
    return NULL;
}

/* finding/record/notice.h has the names and texts. */
static const char *read_notice(loader *in, const char *name, const char *path)
{
    const char *const run_id = arena_copy(&in->scratch, name, strcspn(name, "."));
    const char topic = name[strlen(run_id) + 1];
    if (!runs_admit(&in->runs, run_id, NO_RANK))
        return NULL;
    if (topic == HAFT_NOTICE_OUT_OF_SIGHT)
        runs_expect_processes(&in->runs, run_id);
    if (topic == HAFT_NOTICE_WORKER_ENDED) {
        const int32_t target = (int32_t)strtoull(name + strlen(run_id) + 2, NULL, 16);
        const int32_t pid = abs(MAX(target, -INT32_MAX));
        *map_slot(&in->scratch, &in->told_to_end, &pid, sizeof pid) = in;
    }
    /* A notice is withdrawn if its program fails to start, but stays in a rank's list. */
    if (topic != HAFT_NOTICE_GAP || access(path, F_OK) != 0)
        return NULL;
    const char *const trouble = input_read(&in->buffer, path, MEBIBYTE);
    char *const why = trouble || !in->buffer.size ? NULL : strrchr(in->buffer.bytes, '\n');
    if (!why)
        return trouble ?: "it is cut short, as a full disk leaves it";
    *why = '\0';
    char *rest;
    const long gap = strtol(in->buffer.bytes, &rest, 10), rank = strtol(rest, &rest, 10);
    report_unchecked(in->job, gap != HAFT_GAP_PARTIAL, MAX((int32_t)rank, NO_RANK),
                     rest + (*rest == ' '), why + 1);
    return NULL;
}

static void read_files(loader *in, const char *suffix,
                       const char *(*read_file)(loader *in, const char *name, const char *path))
{
    for (in->place = 0; in->place < in->names.count; in->place++) {
        const char *const name = in->names.items[in->place];
        if (!text_ends_with(name, suffix))
            continue;
        const char *const path = path_of(in, &in->job->memory, name);
        const size_t left_out = in->runs.left_out;
        const char *const trouble = read_file(in, name, path);
        if (trouble)
            report_error(in->job, "cannot read %s: %s", path, trouble);
        if (in->own_files && in->runs.left_out == left_out)
            ARRAY_ADD(&in->job->memory, *in->own_files, name);
        count_file(in);
    }
}

static void explain_other_name(loader *in, const char *name)
{
    const char *const path = path_of(in, &in->scratch, name);
    if (!text_matches(ATTEMPT_PREFIX "*", name))
        report_note(in->job, "%s is not one of haft's files, and was not read", path);
    else if (in->runs.latest &&
             record_is_other_attempt(in->runs.latest, name + strlen(ATTEMPT_PREFIX)))
        report_note(in->job, "the job was requeued; for an earlier attempt, run haft report %s",
                    path);
}

static void check_listed_files(loader *in)
{
    FOR_EACH_AT (record, in->runs.records)
        FOR_EACH (name, record->files)
            if (!record->replaced && !map_has(&in->present, name) &&
                !text_ends_with(name, HAFT_NOTICE_SUFFIX))
                report_error(in->job, "%s is missing", path_of(in, &in->scratch, name));
}

/* Reads the files in `names`, which belong to the runs in `runs`. */
static void load(loader *in, bool is_one_rank)
{
    report *job = in->job;
    runs_choose(&in->runs);
    if (in->runs.latest)
        job->command = arena_text(&job->memory, in->runs.latest->command);
    job->observed = in->runs.latest && in->runs.latest->observes;
    FOR_EACH (name, in->names)
        map_add(&in->scratch, &in->present, name);
    /* Notices explain the rest, and a process under Memcheck may have a findings file too. */
    read_files(in, HAFT_NOTICE_SUFFIX, read_notice);
    read_files(in, HAFT_STORE_SUFFIX, read_findings_file);
    read_files(in, HOST_SUFFIX, read_host_file);
    read_files(in, MEMCHECK_SUFFIX, read_memcheck_file);
    FOR_EACH (name, in->names) {
        const bool is_other = !is_process_file(name) && !text_ends_with(name, RECORD_SUFFIX);
        if (is_other)
            explain_other_name(in, name);
        if (is_other || text_ends_with(name, HAFT_LOG_SUFFIX))
            count_file(in);
    }
    if (in->progress_step == TERMINAL_PROGRESS_STEP)
        fprintf(stderr, "%60s\r", "");
    report_close(job);

    check_listed_files(in);
    runs_check(&in->runs, job, is_one_rank);
    if (in->runs.left_out)
        report_note(job, "%zu file%s of other runs left out", in->runs.left_out,
                    haft_plural(in->runs.left_out));
    if (!in->skips_logs)
        timeline_load(job);
    usage_close(job);
    resident_close(job->usage);
    devices_close(job);
    FOR_EACH (file, job->symbols->binaries)
        if (file->trouble)
            report_note(job, "%s", file->trouble);

    memory_free(in->buffer.bytes);
    memory_free(in->host.packed.bytes);
    memory_free(in->host.records.bytes);
    memory_free(in->next_host.packed.bytes);
    memory_free(in->next_host.records.bytes);
    arena_free(&in->runs.memory);
    arena_free(&in->scratch);
}

static loader list_folder(report *job, const char *folder, bool is_glance)
{
    job->folder = folder;
    loader in = {.job = job, .skips_logs = is_glance};
    if (!folder_list(&job->memory, folder, &in.names)) {
        report_error(job, "cannot read the folder %s: %s", folder,
                     errno == EOVERFLOW ? "it has more than 10 million files" : strerror(errno));
        in.names.count = 0;
    }
    const size_t step = isatty(STDERR_FILENO) ? TERMINAL_PROGRESS_STEP : PROGRESS_STEP;
    in.progress_step = is_glance || in.names.count < 2 * step ? 0 : step;
    return in;
}

void load_job(report *job, const char *folder, bool is_glance)
{
    loader in = list_folder(job, folder, is_glance);
    read_files(&in, RECORD_SUFFIX, read_record);
    load(&in, false);
}

void load_run(report *job, const char *folder, const map *older, run_record *record)
{
    loader in = list_folder(job, folder, false);
    in.own_files = &record->files;
    size_t kept = 0;
    FOR_EACH (name, in.names)
        if (!map_has(older, name) || text_matches(ATTEMPT_PREFIX "*", name))
            in.names.items[kept++] = name;
    in.names.count = kept;
    ARRAY_ADD(&in.scratch, in.runs.records, *record);
    load(&in, false);
    FOR_EACH_AT (file, job->files)
        if (file->log_path)
            ARRAY_ADD(&job->memory, record->files, text_base_name(file->log_path));
}

void load_rank(report *job, const char *folder, const run_record *record)
{
    job->folder = folder;
    loader in = {.job = job};
    ARRAY_ADD(&in.scratch, in.names, text_base_name(record->path));
    read_files(&in, RECORD_SUFFIX, read_record);
    FOR_EACH_AT (stored, in.runs.records) {
        in.names = stored->files;
        *stored = *record;
    }
    load(&in, true);
}

void load_host(report *job, const char *folder, const char *name, const run_record *record)
{
    job->folder = folder;
    loader in = {.job = job};
    ARRAY_ADD(&in.scratch, in.names, name);
    ARRAY_ADD(&in.scratch, in.runs.records, *record);
    load(&in, true);
}
