/* haft run. Everything that can be wrong is checked before the command starts, and before an
 * earlier run's files are removed. */
#include "cli/request.h"

#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/run/child.h"
#include "cli/run/describe.h"
#include "cli/run/environment.h"
#include "cli/run/folder.h"
#include "cli/run/signals.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/timeline/usage.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* How long, and for how many of the next ranks, a rank with findings waits before it fails. */
#define PATIENCE_SECONDS 30
#define PATIENCE_RANKS 256
#define POLL_MICROSECONDS 20000

/* A launcher ends every rank as soon as one fails, which would cut short those that still work
 * after MPI_Finalize, or are in Memcheck's leak check. */
static void wait_for_other_ranks(const run_folder *folder)
{
    const run_record *own = &folder->record;
    const time_t deadline = time(NULL) + PATIENCE_SECONDS;
    for (int64_t step = 1; step < own->size && step <= PATIENCE_RANKS; step++)
        while (folder_rank_is_running(folder, (int32_t)((own->rank + step) % own->size)) &&
               time(NULL) < deadline)
            usleep(POLL_MICROSECONDS);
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
                          job->usage->heaps || job->unchecked.count ||
                          (whole_job && (job->suppressions.count || job->has_baseline));
    /* With --out, a rank inside a launcher leaves the printing to haft report. */
    const bool prints = has_news && (whole_job || !asked->out);
    if (prints)
        render_text(job, stderr);
    else if (job->findings.count && status == 0)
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
    watch rank = {.job = job, .baseline = asked->baseline, .folder = folder, .fifo = -1};
    if (inside && !asked->out && !folder->trouble)
        watch_start(&rank);
    environment_direct(&job->memory, &asked->checks, folder->path, record);
    record->status = child_run(asked->operands, &rank);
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
    watch_end(&rank);
    print_outcome(asked, record);
    if (record->status || (!report_is_incomplete(job) && !job->findings.count))
        return record->status;
    if (inside && asked->out && !record->spawned) {
        signals_release();
        wait_for_other_ranks(folder);
    }
    return job->errors.count || !job->findings.count ? RUN_FAILED : RUN_FINDINGS;
}

int command_run(const request *asked)
{
    arena *memory = &asked->job->memory;
    char *const *arguments = asked->operands;
    if (!arguments[0])
        refuse("haft run needs a command to run");
    if (!environment_preload(memory, &asked->checks))
        return RUN_FAILED;
    int status = child_find(arguments[0]);
    if (status)
        return status;

    signals_hold();
    run_folder folder = {.memory = memory, .record = describe_run(memory, arguments)};
    folder.record.may_be_empty = asked->checks.heap != NULL;
    const bool may_start = folder_begin(&folder, asked->out);
    if (!asked->out)
        sweeper_start(folder.path);
    if (!may_start)
        complain("%s", folder.trouble);
    status = may_start ? run_and_report(asked, &folder) : RUN_FAILED;
    if (folder.record_file)
        fclose(folder.record_file);
    if (!asked->out)
        sweeper_finish(folder.path);
    return status;
}
