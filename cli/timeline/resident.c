/* A host's peak is known in two ways, and each can only miss something, so the higher one counts.
 * haft run measures the host now and then, which misses what is brief, and hosts that it is not on.
 * The other is put together here, at the moments when the largest processes peaked. It counts only
 * as much shared memory as one process had, and only processes that left a file. */
#include "cli/timeline/resident.h"

enum {
    MOMENTS = 8,
    /* Two peaks overlap if they end closer together than it takes to fill the memory. */
    FILLED_BYTES_PER_NS = 5,
    LEAST_SLACK_NS = 5000000,
};

const char *const resident_part_words[HAFT_RESIDENT_PARTS] = {
    "heap",          "freed memory that the allocator keeps",
    "static data",   "stacks",
    "shared memory", "code and mapped files",
    "haft's own",    "other"};
const char *const resident_part_keys[HAFT_RESIDENT_PARTS] = {
    "heap", "allocator", "static", "stacks", "shared", "files", "haft", "other"};

/* The lesser of the two samples around a time, since either may be stale. */
static int64_t surely_resident(const process_usage *process, uint64_t ns)
{
    const history *const line = &process->resident;
    size_t next = 0;
    while (next < line->count && line->points[next].ns <= ns)
        next++;
    if (next == line->count)
        return state_may_run(process->state) ? history_latest(line) : 0;
    return next ? MIN(line->points[next - 1].amount, line->points[next].amount) : 0;
}

/* @p moment is in nanoseconds since 1970. */
static int64_t resident_at(const process_usage *process, uint64_t moment)
{
    if (moment < process->started_ns)
        return 0;
    const uint64_t ns = moment - process->started_ns;
    const int64_t usual = surely_resident(process, ns);
    const uint64_t slack_ns =
        LEAST_SLACK_NS + (uint64_t)MAX(process->peak_resident - usual, 0) / FILLED_BYTES_PER_NS;
    return ns + slack_ns >= process->peak.after_ns && ns <= process->peak.by_ns + slack_ns
               ? process->peak_resident
               : usual;
}

/* The processes are sorted by pid. One that has called exec has a file from before, too. */
static int64_t held_at(const host_usage *host, uint64_t moment)
{
    int64_t sum = 0, most_shared = 0, most_files = 0, counted = 0;
    int32_t pid = 0;
    FOR_EACH (process, host->processes) {
        const int64_t bytes = resident_at(process, moment);
        const int64_t files = MIN(process->peak.files, bytes);
        const int64_t shared = MIN(process->peak.shared, bytes - files);
        const int64_t own = MAX(bytes - files - shared - process->peak.inherited, 0);
        counted = process->pid == pid ? counted : 0;
        pid = process->pid;
        report_add_to(&sum, MAX(own - counted, 0));
        counted = MAX(counted, own);
        most_files = MAX(most_files, files);
        most_shared = MAX(most_shared, shared);
    }
    report_add_to(&sum, most_files);
    report_add_to(&sum, most_shared);
    return sum;
}

static int by_falling_peak(const void *left, const void *right)
{
    return ORDER((*(process_usage *const *)right)->peak_resident,
                 (*(process_usage *const *)left)->peak_resident);
}

static int by_pid(const void *left, const void *right)
{
    return ORDER((*(process_usage *const *)left)->pid, (*(process_usage *const *)right)->pid);
}

static void find_peak(host_usage *host)
{
    uint64_t moments[MOMENTS];
    size_t count = 0;
    ARRAY_SORT(host->processes, by_falling_peak);
    FOR_EACH (process, host->processes) {
        host->is_measured |= process->peak.of_host != 0;
        host->peak_bytes =
            MAX(host->peak_bytes, MAX(process->peak.of_host, process->peak_resident));
        if (count < MOMENTS && process->peak.by_ns)
            moments[count++] = process->started_ns + process->peak.by_ns;
    }
    ARRAY_SORT(host->processes, by_pid);
    while (count-- > 0) {
        const int64_t held = held_at(host, moments[count]);
        host->peak_bytes = MAX(host->peak_bytes, held);
    }
}

void resident_add_shared(usage *all, const source_site *site, int64_t bytes)
{
    shared_line *const line = map_record(all->memory, &all->shared_by_place, &site->place,
                                         sizeof site->place, sizeof *line);
    if (!line->site)
        ARRAY_ADD(all->memory, all->shared_lines, line);
    if (!line->site || bytes > line->bytes)
        line->site = site;
    report_add_to(&line->bytes, bytes);
}

static int by_falling_bytes(const void *left, const void *right)
{
    return ORDER((*(shared_line *const *)right)->bytes, (*(shared_line *const *)left)->bytes);
}

void resident_close(usage *all)
{
    ARRAY_SORT(all->shared_lines, by_falling_bytes);
    map by_name = {0};
    FOR_EACH (process, all->processes) {
        /* Earlier releases did not tell shared pages from a process's own. */
        if (!process->has_parts)
            continue;
        host_usage *const host =
            map_record(all->memory, &by_name, process->host, strlen(process->host), sizeof *host);
        if (!host->name)
            ARRAY_ADD(all->memory, all->hosts, host);
        host->name = process->host;
        ARRAY_ADD(all->memory, host->processes, process);
        if (!all->highest_resident || process->peak_resident > all->highest_resident->peak_resident)
            all->highest_resident = process;
    }
    FOR_EACH (host, all->hosts) {
        find_peak(host);
        if (!all->fullest_host || host->peak_bytes > all->fullest_host->peak_bytes)
            all->fullest_host = host;
    }
}
