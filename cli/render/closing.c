/* What haft record adds to a job's own output: a few lines if it went well, and else the cause. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/text.h"

#include <signal.h>

/* A job that ends with status 0 may still have lost a process, such as a worker or a step. */
static bool needs_explaining(const process_usage *blamed, int status, bool is_whole_job)
{
    if (!blamed)
        return false;
    if (usage_is_out_of_memory(blamed) || blamed->state == STATE_CRASHED)
        return true;
    return status && (is_whole_job ? blamed->state != STATE_EXITED : blamed->signal == SIGKILL);
}

void render_closing(const report *job, const char *folder, int status, bool is_whole_job, FILE *out)
{
    const usage *const all = job->usage;
    const bool explains = needs_explaining(usage_first_to_blame(all), status, is_whole_job);
    if (!all->processes.count || (!explains && !is_whole_job))
        return;
    arena from = {0};
    if (explains)
        render_state(job, out);
    fprintf(out, "haft: for more, run haft report %s\n", text_printable(&from, folder));
    arena_free(&from);
}
