/* What haft record adds to a job's own output: a few lines if it went well, and else the cause. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/devices.h"

#include <signal.h>

/* Growth is named if it reached this part of the heap's peak. */
#define GROWTH_SHARE 10

/* A job that ends with status 0 may still have lost a process. It may also have killed a helper on
 * purpose, but hardly its largest process. */
static bool needs_explaining(const usage *all, int status, bool is_whole_job)
{
    const process_usage *const blamed = usage_first_to_blame(all);
    if (!blamed)
        return false;
    if (usage_is_out_of_memory(blamed) || blamed->state == STATE_CRASHED)
        return true;
    if (blamed->signal == SIGKILL)
        return status || blamed == usage_largest(all);
    return status && is_whole_job && blamed->state != STATE_EXITED;
}

static void print(arena *from, FILE *out, const char *line)
{
    fprintf(out, "%s\n", text_printable(from, line));
}

/* The launcher kills the other ranks when it loses a host, so they would get the blame alone. */
static void print_lost_host(arena *from, const usage *all, FILE *out)
{
    FOR_EACH (process, all->processes)
        if (process->state == STATE_ENDED && !process->ended_ns) {
            print(from, out,
                  arena_format(
                      from,
                      "haft: %s was not seen to end, so its host may be lost; last it held %s",
                      words_process(from, process), words_held(from, all, process)));
            return;
        }
}

/* A line that grew says more about the next, longer run than one that was large. */
static const char *words_main_line(arena *from, const usage *all)
{
    const growing_line *const growing = all->growth.count ? all->growth.items[0] : NULL;
    if (growing && growing->by == BY_BYTES && growing->finding.site->frames.count &&
        (int64_t)growing->finding.bytes > all->heap.at_peak.bytes / GROWTH_SHARE)
        return arena_format(from, "haft: %s kept growing, to %s",
                            words_line(from, growing->finding.site),
                            units_bytes(from, (int64_t)growing->finding.bytes));
    /* What has no frames is the sum of a host's small stacks. */
    FOR_EACH (line, all->lines)
        if (line->finding.site->frames.count && line->held.at_peak.bytes)
            return arena_format(from, "haft: the largest part of the heap, %s of %s, was from %s",
                                units_bytes(from, line->held.at_peak.bytes),
                                units_bytes(from, all->heap.at_peak.bytes),
                                words_line(from, line->finding.site));
    return NULL;
}

static const char *words_device(arena *from, const device_use *highest)
{
    return arena_format(from, "haft: the most that a process held on a GPU was %s, of its %s",
                        units_bytes(from, highest->held.heap.at_peak.bytes),
                        units_bytes(from, highest->capacity));
}

void render_closing(const report *job, const char *folder, int status, bool is_whole_job, FILE *out)
{
    const usage *const all = job->usage;
    const bool explains = needs_explaining(all, status, is_whole_job) || devices_first_full(job);
    if (!all->processes.count || (!explains && !is_whole_job))
        return;
    arena from = {0};
    if (explains) {
        render_state(job, out);
        print_lost_host(&from, all, out);
    } else {
        print(&from, out, arena_format(&from, "haft: %s", words_scheduler(&from, all)));
        if (words_main_line(&from, all))
            print(&from, out, words_main_line(&from, all));
        if (job->gpu && job->gpu->highest)
            print(&from, out, words_device(&from, job->gpu->highest));
    }
    fprintf(out, "haft: for more, run haft report %s\n", text_printable(&from, folder));
    arena_free(&from);
}

bool render_failure_so_far(const report *job, const char *folder, FILE *out)
{
    if (!needs_explaining(job->usage, EXIT_FAILURE, true))
        return false;
    arena from = {0};
    render_state(job, out);
    fprintf(out, "haft: the job has not ended yet; to follow it, run haft top %s\n",
            text_printable(&from, folder));
    arena_free(&from);
    return true;
}
