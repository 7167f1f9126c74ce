/* Takes a process's record of its crash apart, and merges those of a job. */
#include "cli/timeline/crash.h"

#include "cli/support/text.h"

#include <signal.h>

/* The same site, with the frames below the user's line: a crash within a library should not look as
 * if the line itself had faulted. */
static const source_site *with_inner_frames(report *job, const source_site *site)
{
    source_site *const copy =
        map_record(&job->memory, &usage_of(job)->crash_sites, &site, sizeof(void *), sizeof *copy);
    *copy = *site;
    const size_t below = site->frames.count ? users_frame(site->frames) : 0;
    copy->inside = (frame_span){site->frames.items, 0};
    while (copy->inside.count < below &&
           !text_matches("*/libhaft-audit*", site->frames.items[copy->inside.count].module))
        copy->inside.count++;
    /* How abort raises its signal is of no interest. */
    for (size_t at = copy->inside.count; at-- > 0;)
        if (strcmp(site->frames.items[at].function, "abort") == 0) {
            copy->inside = (frame_span){site->frames.items + at, copy->inside.count - at};
            break;
        }
    if (copy->inside.count && *copy->inside.items[copy->inside.count - 1].function &&
        (copy->inside.count > 1 || copy->inside.items != site->frames.items))
        copy->call = copy->inside.items[--copy->inside.count].function;
    return copy;
}

/* A call after MPI_Finalize is a finding already, and a crash is only what some MPIs make of it. */
static bool is_late_call(const report *job, const source_site *site)
{
    FOR_EACH (finding, job->findings)
        if (finding->site->place == site->place && strcmp(finding->problem, "after-finalize") == 0)
            return true;
    return false;
}

void crash_add(report *job, process_usage *process, report_finding record)
{
    const source_site *const site = record.clues.items->site;
    process->signal = (int)MIN(record.bytes, NSIG);
    process->crash.site = with_inner_frames(job, site);
    process->crash.cause = arena_text(&job->memory, record.detail);
    if (!*record.kind || record.clues.count < 2 || is_late_call(job, site))
        return;
    report_finding found = {
        .problem = record.kind, .kind = "memory", .detail = record.detail, .count = 1};
    found.clues =
        (clue_list){record.clues.items + 1, record.clues.count - 1, record.clues.count - 1};
    FOR_EACH_AT (clue, found.clues)
        if (clue->site == site)
            clue->site = process->crash.site;
    process->crash.problem = arena_text(&job->memory, found.problem);
    process->crash.finding_place = found.clues.items->site->place;
    report_add(job, process->rank, found);
}

static const report_finding *finding_of(const report *job, const process_crash *crash)
{
    FOR_EACH (finding, job->findings)
        if (crash->problem && finding->site->place == crash->finding_place &&
            strcmp(finding->problem, crash->problem) == 0)
            return finding;
    return NULL;
}

static int by_falling_count(const void *left_slot, const void *right_slot)
{
    const job_crash *const left = left_slot, *const right = right_slot;
    return ORDER(right->processes, left->processes) ?: ORDER(left->first->rank, right->first->rank);
}

crash_list crashes_of(arena *from, const report *job)
{
    crash_list crashes = {0};
    map numbers = {0};
    if (!job->usage)
        return crashes;
    FOR_EACH (process, job->usage->processes) {
        if (!process->crash.site)
            continue;
        const uint64_t key[] = {(uint64_t)process->signal, process->crash.site->place,
                                text_digest(process->crash.problem ?: "")};
        size_t number;
        if (map_number(from, &numbers, key, sizeof key, &number))
            ARRAY_ADD(from, crashes,
                      (job_crash){.first = process, .finding = finding_of(job, &process->crash)});
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the first key is always new */
        crashes.items[number].processes++;
        ARRAY_ADD(from, crashes.items[number].shares, (report_share){process->rank, 1});
    }
    FOR_EACH_AT (crash, crashes)
        report_merge_shares(&crash->shares);
    ARRAY_SORT(crashes, by_falling_count);
    return crashes;
}
