/* haft run. Everything that can be wrong is checked before the command starts, and before an
 * earlier run's files are removed. */
#include "cli/request.h"

#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/run/monitor.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/timeline/usage.h"
#include "finding/record/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Launchers end a job with SIGKILL, and without --out nothing would be left to report from. So a
 * rank prints each misuse while its process waits at a FIFO; see finding/record/store.c. */
typedef struct watch {
    const request *asked;
    const run_folder *folder;
    int fifo;
    map printed; /* each finding to the count that it had when it was printed */
} watch;

/* From now on SIGIO says that a process waits. If that cannot be had, all is printed at the end. */
static void watch_start(watch *rank)
{
    const char *path =
        arena_format(rank->folder->memory, "%s" HAFT_WATCHER_SUFFIX, rank->folder->record.path);
    rank->fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    if (rank->fifo < 0 || fcntl(rank->fifo, F_SETOWN, getpid()) != 0 ||
        fcntl(rank->fifo, F_SETFL, O_NONBLOCK | O_ASYNC) != 0)
        unlink(path);
}

static void **slot_of(watch *rank, const report_finding *finding)
{
    const char *key =
        arena_format(rank->folder->memory, "%zu %s %s %s", finding->site->place, finding->problem,
                     finding->kind, finding->clues.count ? "" : finding->detail);
    return map_slot(rank->folder->memory, &rank->printed, key, strlen(key));
}

static void print_news(watch *rank)
{
    report *job = report_new(rank->asked->job);
    FOR_EACH_AT (rule, rank->asked->job->suppressions)
        ARRAY_ADD(&job->memory, job->suppressions, *rule);
    load_rank(job, rank->folder->path, &rank->folder->record);
    baseline_compare(rank->asked->baseline, job);
    FOR_EACH (finding, job->findings) {
        void **slot = slot_of(rank, finding);
        if (!*slot && strcmp(finding->problem, "leak") != 0) {
            render_finding(finding, stderr);
            *slot = (void *)(uintptr_t)finding->count;
        }
    }
    fflush(stderr);
    report_free(job);
}

/* Prints what is new, and lets the process go on. */
static void watch_answer(void *context)
{
    watch *const rank = context;
    int waiting = 0;
    while (ioctl(rank->fifo, FIONREAD, &waiting) == 0 && waiting > 0) {
        print_news(rank);
        for (char byte; waiting > 0 && read(rank->fifo, &byte, 1) == 1;)
            waiting--;
    }
}

/* What such a process leaks is not known yet, so the run must not pass. */
static void refuse_stragglers(report *job)
{
    FOR_EACH_AT (file, job->files) {
        if (file->state == STATE_RUNNING && !file->heap_only)
            report_error(job,
                         "%s (pid %" PRId32 ") still runs after the command has ended, so it was "
                         "not checked; make the command wait for it",
                         file->program, file->pid);
    }
}

static void print_outcome(const request *asked, const run_record *record)
{
    const report *job = asked->job;
    const int status = record->status;
    const bool whole_job = record->rank == NO_RANK;
    const bool has_news = job->findings.count || job->cut_short || job->usage->growth.count ||
                          job->usage->heaps || job->gpu || job->unchecked.count ||
                          (whole_job && (job->suppressions.count || job->has_baseline));
    /* With --out, a rank inside a launcher leaves the printing to haft report. */
    const bool prints = has_news && (whole_job || !asked->out);
    if (prints)
        render_text(job, stderr);
    else if (job->findings.count && (status == 0 || job->usage->states[STATE_CRASHED]))
        complain("rank %" PRId32 " has %zu finding%s; see haft report %s", record->rank,
                 job->findings.count, haft_plural(job->findings.count), asked->out);
    else if (report_is_incomplete(job) && !job->errors.count && status == 0)
        complain("rank %" PRId32 " went partly unchecked; see haft report %s", record->rank,
                 asked->out);
    /* If the command could not be started, it goes without saying that nothing was audited. */
    if (job->processes || (status != RUN_NOT_FOUND && status != RUN_NOT_EXECUTABLE))
        render_messages(job, prints || (whole_job && !job->processes));
    fflush(stderr);
}

static int run_and_report(const request *asked, run_folder *folder)
{
    report *job = asked->job;
    run_record *record = &folder->record;
    const bool inside = record->rank != NO_RANK;
    watch rank = {.asked = asked, .folder = folder, .fifo = -1};
    if (inside && !asked->out && !folder->trouble)
        watch_start(&rank);
    environment_direct(&job->memory, &asked->checks, folder->path, record);
    const pid_t child = child_start(asked->operands);
    record->status =
        child < 0 ? RUN_FAILED : child_end(monitor_wait(folder, child, watch_answer, &rank), true);
    record->ended = true;

    /* A rank's signals stay held, so that it reports while its launcher ends the job. */
    if (inside) {
        load_rank(job, folder->path, record);
    } else {
        signals_release();
        load_run(job, folder->path, &folder->older, record);
    }
    if (record->status == 0)
        refuse_stragglers(job);
    folder_end(folder);
    if (folder->trouble)
        report_error(job, "%s", folder->trouble);
    baseline_compare(asked->baseline, job);
    FOR_EACH (finding, job->findings)
        finding->printed = rank.printed.count && finding->count &&
                           (uintptr_t)*slot_of(&rank, finding) == finding->count;
    print_outcome(asked, record);
    if (record->status || (!report_is_incomplete(job) && !job->findings.count))
        return record->status;
    if (inside && asked->out && !record->spawned) {
        signals_release();
        folder_wait_for_other_ranks(folder);
    }
    return job->errors.count || !job->findings.count ? RUN_FAILED : RUN_FINDINGS;
}

int command_run(const request *asked)
{
    arena *memory = &asked->job->memory;
    char *const *arguments = asked->operands;
    if (!arguments[0])
        refuse("haft run needs a command to run");
    environment_stop_observing(memory);
    if (!environment_preload(memory, &asked->checks))
        return RUN_FAILED;
    int status = child_find(arguments[0]);
    if (status)
        return status;

    signals_hold();
    run_folder folder = {.memory = memory, .record = environment_describe_run(memory, arguments)};
    folder.record.may_be_empty = asked->checks.heap || asked->checks.gpu;
    if (folder_begin(&folder, asked->out)) {
        status = run_and_report(asked, &folder);
    } else {
        complain("%s", folder.trouble);
        status = RUN_FAILED;
    }
    folder_close(&folder);
    return status;
}
