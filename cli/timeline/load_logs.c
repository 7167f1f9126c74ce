/* Reads a job's logs one after another, says which of them end early, and sorts the results. */
#include "cli/timeline/timeline.h"

#include "cli/support/input.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Further logs with the same fault are only counted: a job may have 10,000. */
#define NAMED_LOGS 3

static const char *const faults[] = {
    [LOG_AT_LIMIT] = "stopped at HAFT_LOG_LIMIT",
    [LOG_CUT] = "cut short, by a crash or a full disk",
    [LOG_UNREADABLE] = "unreadable",
};

static log_outcome read_log(report *job, size_t index)
{
    const int descriptor = input_open(job->files.items[index].log_path);
    FILE *const stream = descriptor < 0 ? NULL : fdopen(descriptor, "rb");
    struct stat status;
    const log_outcome outcome =
        stream && fstat(descriptor, &status) == 0
            ? timeline_replay(job, index, stream, (uint64_t)status.st_size)
            : (log_outcome){.state = LOG_UNREADABLE, .reason = input_trouble(errno)};
    if (stream)
        fclose(stream);
    else if (descriptor >= 0)
        close(descriptor);
    return outcome;
}

static void read_logs(report *job)
{
    size_t counts[LOG_UNREADABLE + 1] = {0};
    for (size_t index = 0; index < job->files.count; index++) {
        const char *const path = job->files.items[index].log_path;
        if (!path)
            continue;
        const log_outcome outcome = read_log(job, index);
        if (outcome.state == LOG_COMPLETE || ++counts[outcome.state] > NAMED_LOGS)
            continue;
        if (outcome.state == LOG_UNREADABLE)
            report_error(job, "the event log %s is unreadable from byte %" PRIu64 " on: %s", path,
                         outcome.offset, outcome.reason);
        else
            report_note(job,
                        "the event log %s was %s; it is read up to its last whole record, "
                        "%.3f s after its start",
                        path, faults[outcome.state], (double)outcome.ns / 1e9);
    }
    for (log_state state = LOG_AT_LIMIT; state <= LOG_UNREADABLE; state++)
        if (counts[state] > NAMED_LOGS)
            (state == LOG_UNREADABLE ? report_error : report_note)(
                job, "%zu event logs in all were %s", counts[state], faults[state]);
}

static int by_holdings(const void *left, const void *right, void *context)
{
    const timeline_source *one = *(timeline_source *const *)left;
    const timeline_source *other = *(timeline_source *const *)right;
    const measure by = *(const measure *)context;
    int order = ORDER(level_by(other->at_peak[by], by), level_by(one->at_peak[by], by));
    order = order ? order : report_compare_frames(&one->site->at, &other->site->at);
    return order ? order : strcmp(one->kind->name, other->kind->name);
}

static int by_peak(const void *left, const void *right)
{
    const timeline_kind *one = *(timeline_kind *const *)left;
    const timeline_kind *other = *(timeline_kind *const *)right;
    const int order = ORDER(other->peak.objects, one->peak.objects);
    return order ? order : strcmp(one->name, other->name);
}

static void rank_results(timeline *line)
{
    if (line->sources.count == 0)
        return;
    ARRAY_SORT(line->kinds, by_peak);
    FOR_EACH (kind, line->kinds)
        series_widen(&kind->line, line->line.shift);

    for (measure by = 0; by < MEASURES; by++) {
        qsort_r(line->sources.items, line->sources.count, sizeof(timeline_source *), by_holdings,
                &by);
        for (size_t index = 0; index < line->sources.count && index < TIMELINE_TOP_SITES; index++)
            if (level_by(line->sources.items[index]->at_peak[by], by) > 0)
                ARRAY_ADD(line->memory, line->holders[by], line->sources.items[index]);
    }
}

void timeline_load(report *job)
{
    FOR_EACH_AT (file, job->files) {
        if (!file->log_path)
            continue;
        if (!job->timeline) {
            job->timeline = arena_new(&job->memory, sizeof *job->timeline);
            job->timeline->memory = &job->memory;
            job->timeline->started_ns = UINT64_MAX;
        }
        job->timeline->started_ns = MIN(job->timeline->started_ns, file->started_ns);
    }
    if (!job->timeline)
        return;
    read_logs(job);
    rank_results(job->timeline);
}
