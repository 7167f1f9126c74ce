/* A job's processes, and how near each is to its limit. */
#include "cli/timeline/usage.h"

#include <fnmatch.h>
#include <signal.h>

#define CLOCK_SKEW_NS UINT64_C(1000000000)
#define MONTH_SECONDS (30 * 24 * 3600.0)
/* What code, stacks and MPI's shared segments may take in any process. */
#define USUAL_OTHER_BYTES (INT64_C(128) << 20)

usage *usage_of(report *job)
{
    if (!job->usage) {
        job->usage = arena_new(&job->memory, sizeof *job->usage);
        job->usage->memory = job->usage->callers.memory = &job->memory;
    }
    return job->usage;
}

process_usage *usage_process(report *job, const report_file *file)
{
    usage *const all = usage_of(job);
    process_usage *const process = map_record(all->memory, &all->processes_by_token, &file->process,
                                              sizeof file->process, sizeof *process);
    if (!process->host) {
        process->host = arena_text(&job->memory, file->host);
        process->program = arena_text(&job->memory, file->program);
        process->started_ns = file->started_ns;
        process->pid = file->pid;
        process->rank = NO_RANK;
        ARRAY_ADD(all->memory, all->processes, process);
    }
    /* It has two files if it is audited and also uses libhaft. */
    process->rank = MAX(file->rank, process->rank);
    process->state = MAX(file->state, process->state);
    return process;
}

void holding_add(holding *sum, const holding *part)
{
    report_add_to(&sum->live.objects, part->live.objects);
    report_add_to(&sum->live.bytes, part->live.bytes);
    report_add_to(&sum->at_peak.objects, part->at_peak.objects);
    report_add_to(&sum->at_peak.bytes, part->at_peak.bytes);
    report_add_to(&sum->untouched_bytes, part->untouched_bytes);
    sum->bytes_per_second += part->bytes_per_second;
}

int heap_compare_lines(const void *left_slot, const void *right_slot)
{
    const heap_reading *left = left_slot, *right = right_slot;
    return ORDER(left->stack.site->place, right->stack.site->place)
               ?: strcmp(left->kind, right->kind);
}

bool usage_is_in_driver(const source_site *site)
{
    return fnmatch("cu[A-Z]*", site->call, 0) == 0;
}

bool usage_is_in_call(const source_site *site)
{
    return strncmp(site->call, "MPI", 3) == 0 || usage_is_in_driver(site);
}

uint64_t usage_lifetime_ns(const process_usage *process)
{
    return MAX(history_end_ns(&process->resident), history_end_ns(&process->heap_history));
}

bool usage_is_mostly_heap(const process_usage *process)
{
    return process->has_heap &&
           (history_latest(&process->resident) - USUAL_OTHER_BYTES) / 2 <= process->heap.live.bytes;
}

int64_t usage_held(const process_usage *process)
{
    return usage_is_mostly_heap(process) ? process->heap.live.bytes
                                         : history_latest(&process->resident);
}

double usage_rate(const process_usage *process)
{
    const double resident = history_rate(&process->resident);
    if (!usage_is_mostly_heap(process))
        return resident;
    /* The last thing that a crash does may be to read all debug information, and an exit is
     * followed by haft's own checks. */
    if (process->state == STATE_CRASHED || process->state == STATE_FINISHED)
        return process->heap.bytes_per_second;
    /* The heap's history does not tell when pages were touched between its steps. */
    return process->heap.bytes_per_second > 0 ? process->heap.bytes_per_second
                                              : MIN(history_rate(&process->heap_history), resident);
}

/* The processes that count against one limit. Only their private memory is summed, since shared
 * pages would be counted once for each. */
typedef struct sharers {
    size_t count;
    uint64_t resident;
    double bytes_per_second;
} sharers;

/* NULL for a limit that each process has to itself. */
static sharers *sharers_of(usage *all, const process_usage *process, haft_limit_kind kind)
{
    if (kind != HAFT_LIMIT_CGROUP && kind != HAFT_LIMIT_HOST)
        return NULL;
    const uint64_t key[] = {process->kernel, kind == HAFT_LIMIT_CGROUP ? process->cgroup : 0, kind,
                            state_may_run(process->state), state_is_cut_short(process->state)};
    return map_record(all->memory, &all->sharers, key, sizeof key, sizeof(sharers));
}

static void find_nearest_limit(usage *all, process_usage *process)
{
    process->limit = HAFT_LIMIT_HOST;
    int64_t room = INT64_MAX;
    for (haft_limit_kind kind = 0; kind < HAFT_LIMIT_KINDS; kind++) {
        const sharers *const group = sharers_of(all, process, kind);
        /* Ranks that die one after another never held all that at once. */
        if (group)
            process->used[kind] = (int64_t)MIN(group->resident, (uint64_t)process->limits[kind]);
        const int64_t left = process->limits[kind] - process->used[kind];
        if (process->limits[kind] && left < room &&
            (kind != HAFT_LIMIT_HOST || room == INT64_MAX)) {
            process->limit = kind;
            room = left;
        }
    }
    const sharers *const group = sharers_of(all, process, process->limit);
    const double rate = group ? group->bytes_per_second : usage_rate(process);
    process->sharers = group ? group->count : 1;
    if (state_may_run(process->state) && room > 0 && (double)room < rate * MONTH_SECONDS)
        process->seconds_left = (double)room / rate;
}

static int by_rank(const void *left_slot, const void *right_slot)
{
    const process_usage *left = *(process_usage *const *)left_slot;
    const process_usage *right = *(process_usage *const *)right_slot;
    const int order = ORDER(left->rank, right->rank);
    return order ? order : ORDER(left->started_ns, right->started_ns);
}

void usage_close(report *job)
{
    usage *const all = usage_of(job);
    FOR_EACH (process, all->processes) {
        all->states[process->state]++;
        for (haft_limit_kind kind = 0; kind < HAFT_LIMIT_KINDS; kind++) {
            sharers *const group = sharers_of(all, process, kind);
            if (!group)
                continue;
            group->count++;
            group->resident = report_sum(group->resident, (uint64_t)process->used[kind]);
            group->bytes_per_second += history_rate(&process->resident);
        }
    }
    FOR_EACH (process, all->processes) {
        find_nearest_limit(all, process);
        const process_usage *const soonest = all->soonest_full;
        if (process->seconds_left && (!soonest || process->seconds_left < soonest->seconds_left ||
                                      (process->seconds_left == soonest->seconds_left &&
                                       usage_held(process) > usage_held(soonest))))
            all->soonest_full = process;
    }

    ARRAY_SORT(all->processes, by_rank);
    heap_close(job, all);
}

/* The process with the highest @p score above 0; of equals, the one that holds most. */
static const process_usage *best(const usage *all, int64_t (*score)(const process_usage *process))
{
    const process_usage *found = NULL;
    FOR_EACH (each, all->processes) {
        const int64_t lead = score(each) - (found ? score(found) : 0);
        if (lead > 0 || (found && lead == 0 && usage_held(each) > usage_held(found)))
            found = each;
    }
    return found;
}

static int64_t is_present(const process_usage *process)
{
    return 1 + state_may_run(process->state);
}

const process_usage *usage_largest(const usage *all)
{
    return best(all, is_present);
}

const process_usage *usage_highest_peak(const usage *all)
{
    const process_usage *found = NULL;
    FOR_EACH (process, all->processes)
        if (!found || process->heap.at_peak.bytes > found->heap.at_peak.bytes)
            found = process;
    return found;
}

/* A launcher kills every other rank once one has ended, so a kill is the weakest sign. */
static int64_t blame(const process_usage *process)
{
    if (!state_is_cut_short(process->state) && !usage_is_out_of_memory(process))
        return 0;
    if (usage_is_out_of_memory(process))
        return 5;
    if (process->state == STATE_CRASHED || process->aborted)
        return 4;
    if (process->state == STATE_EXITED)
        return 3;
    return process->signal == SIGKILL && !process->was_swept ? 2 : 1;
}

const process_usage *usage_first_to_blame(const usage *all)
{
    return best(all, blame);
}

bool usage_followed(const process_usage *process, const process_usage *first)
{
    /* It may have lived until just before its next sample, and hosts' clocks differ a little. */
    const uint64_t lifetime_ns = usage_lifetime_ns(process);
    const uint64_t latest_end_ns = process->started_ns + lifetime_ns +
                                   2 * haft_vitals_interval_ns(lifetime_ns) + CLOCK_SKEW_NS;
    return blame(process) > 0 && blame(process) < blame(first) &&
           latest_end_ns >= first->started_ns + usage_lifetime_ns(first);
}

share_list usage_followers(arena *from, const usage *all)
{
    const process_usage *const first = usage_first_to_blame(all);
    share_list ranks = {0};
    FOR_EACH (process, all->processes)
        if (first && process->rank != NO_RANK && usage_followed(process, first))
            ARRAY_ADD(from, ranks, (report_share){process->rank, 1});
    report_merge_shares(&ranks);
    return ranks;
}
