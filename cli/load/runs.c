/* Which of the runs in a folder belong in its report. A run removes what it replaces (see
 * cli/run/folder.c), so that is nearly all of them. But if a rank of the latest job never started,
 * the earlier job's rank is still there, and has to be left out here. */
#include "cli/load/runs.h"

#include "cli/support/text.h"

#include <inttypes.h>

/* What one command started: a run around a launcher, or the runs of all ranks inside one. */
typedef struct launch {
    const run_record *record; /* any of them; NULL in a folder that has none */
    int64_t size;             /* 0 if unknown */
    int64_t next_rank;        /* the files of lower ranks have been seen, or are missing */
    int64_t missing;
    text_buffer missing_ranges;
    map recorded_ranks;
    bool has_files;
    bool needs_files; /* it does not pass if no process was audited */
} launch;

/* Stands for every launch that is left out. */
static launch replaced;

static launch *new_launch(run_set *runs, const run_record *record)
{
    const launch fresh = {.record = record, .size = record && !record->observes ? record->size : 0};
    launch *each = arena_copy(&runs->memory, &fresh, sizeof fresh);
    ARRAY_ADD(&runs->memory, runs->launches, each);
    return each;
}

/* The run ids of a launch's ranks begin with the same digits, which are the key here. */
static void **slot_of_job(run_set *runs, const char *run_id, bool spawned)
{
    char key[1 + RUN_ID_JOB_DIGITS + 1] = {(char)spawned};
    snprintf(key + 1, sizeof key - 1, "%s", run_id);
    return map_slot(&runs->memory, &runs->launches_by_job, key, sizeof key);
}

static launch *launch_of_record(run_set *runs, const run_record *record)
{
    if (record->rank == NO_RANK)
        return new_launch(runs, record);
    void **slot = slot_of_job(runs, record->id, record->spawned);
    launch *const of = *slot = *slot ?: new_launch(runs, record);
    *map_slot(&runs->memory, &of->recorded_ranks, &record->rank, sizeof record->rank) = of;
    return of;
}

static bool goes_with(const run_record *record, const run_record *latest)
{
    return record == latest || record_same_batch(record, latest) ||
           record_same_launch(record, latest);
}

void runs_choose(run_set *runs)
{
    /* Of runs that used the folder at the same time, neither replaced the other. */
    bool shared = false;
    FOR_EACH_AT (record, runs->records) {
        shared |= record->shared;
        /* Rank 0 of haft record may end before the others. */
        if (record->ended && !(record->observes && record->size))
            map_add(&runs->memory, &runs->ended, record->id);
        if (record->ended && !record->status && record->rank == NO_RANK)
            map_add(&runs->memory, &runs->succeeded, record->id);
        if (!record->spawned && (!runs->latest || record->started_ns > runs->latest->started_ns))
            runs->latest = record;
    }
    const run_record *latest = runs->latest;
    if (!runs->records.count)
        new_launch(runs, NULL);
    uint64_t start_ns = UINT64_MAX;
    FOR_EACH_AT (record, runs->records)
        if (latest && goes_with(record, latest))
            start_ns = MIN(start_ns, record->started_ns);
    FOR_EACH_AT (record, runs->records) {
        const bool belongs =
            !latest || (shared && !record_is_other_attempt(latest, record->attempt)) ||
            goes_with(record, latest) || (record->spawned && record->started_ns >= start_ns);
        record->replaced = !belongs;
        launch *const of = belongs ? launch_of_record(runs, record) : &replaced;
        *map_slot(&runs->memory, &runs->launches_by_id, record->id, strlen(record->id)) = of;
        if (belongs && (!record->may_be_empty || record->observes || !record->ended ||
                        record->status || record->unaudited))
            of->needs_files = true;
    }
}

static launch *launch_of(run_set *runs, const char *run_id, int32_t rank)
{
    launch *of = map_find(&runs->launches_by_id, run_id, strlen(run_id));
    if (of)
        return of;
    if (!runs->latest)
        return runs->launches.items[0];
    /* The files of a rank whose record is lost are still read. But if the launch has a record of
     * that rank, this file is from an earlier run. */
    of = *slot_of_job(runs, run_id, false);
    return of && !map_find(&of->recorded_ranks, &rank, sizeof rank) ? of : &replaced;
}

bool runs_admit(run_set *runs, const char *run_id, int32_t rank)
{
    const bool belongs = launch_of(runs, run_id, rank) != &replaced;
    runs->left_out += !belongs;
    return belongs;
}

void runs_expect_processes(run_set *runs, const char *run_id)
{
    launch_of(runs, run_id, NO_RANK)->needs_files = true;
}

/* Notes the ranks that are missing before @p rank as one range, since a damaged size may be two
 * billion. */
static void advance_to(run_set *runs, launch *of, int64_t rank)
{
    const int64_t end = MIN(rank, of->size);
    if (end > of->next_rank) {
        text_add_range(&runs->memory, &of->missing_ranges, of->next_rank, end - 1);
        of->missing += end - of->next_rank;
    }
    of->next_rank = MAX(of->next_rank, rank + 1);
}

static const char *why_nothing_was_audited(report *job, const run_record *record)
{
    static const char nothing[] =
        "no MPI call was seen, and no use of libhaft, so nothing was audited";
    if (record->observes)
        return "nothing was recorded: only shells and the system's small programs ran, or programs "
               "that are linked statically, have a sanitizer or did not get LD_PRELOAD and HAFT_*";
    if (record->unaudited)
        return record->unaudited;
    if (record->status)
        return arena_format(&job->memory, "%s: the command ended with status %d before any",
                            nothing, record->status);
    return job->unchecked.count || !record->ended
               ? nothing
               : arena_format(&job->memory,
                              "%s. A program on another host must be linked dynamically and get "
                              "LD_PRELOAD and HAFT_*, and --out must name a shared folder",
                              nothing);
}

static void report_missing(report *job, const launch *of, bool several)
{
    const run_record *record = of->record;
    const char *which =
        several && record ? arena_format(&job->memory, " for '%s'", record->command) : "";
    if (of->has_files && of->missing)
        report_error(
            job,
            "%s has no findings file of rank%s %.*s of %" PRId64 "%s: it is missing, or "
            "no MPI call was seen there. On several hosts, --out must name a shared folder",
            job->folder, haft_plural((uint64_t)of->missing), (int)of->missing_ranges.count,
            of->missing_ranges.items, of->size, which);
    if (of->has_files)
        return;
    if (!record)
        report_error(job, "%s has no findings file; haft run --out writes them", job->folder);
    else if (of->needs_files && several)
        report_error(job, "%s has no findings file%s: %s", job->folder, which,
                     why_nothing_was_audited(job, record));
    else if (of->needs_files)
        report_error(job, "%s", why_nothing_was_audited(job, record));
    else if (!report_is_incomplete(job))
        report_note(job,
                    "nothing to report%s: only shells and the system's small programs ran, or with "
                    "--gpu no device memory was taken",
                    which);
}

void runs_check(run_set *runs, report *job, bool is_one_rank)
{
    /* A file that could not be read says all that there is to say. */
    if (!job->processes && job->errors.count)
        return;
    FOR_EACH_AT (file, job->files) {
        launch *of = launch_of(runs, file->run_id, file->rank);
        of->has_files |= file->audited;
        of->size = MAX(of->size, file->world_size);
    }
    FOR_EACH_AT (file, job->files)
        advance_to(runs, launch_of(runs, file->run_id, file->rank), file->rank);
    FOR_EACH (each, runs->launches) {
        advance_to(runs, each, each->size);
        if (!is_one_rank || !each->has_files)
            report_missing(job, each, runs->launches.count > 1);
    }
}
