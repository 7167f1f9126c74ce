/* Reads the folder of a busy grower as fast as it can, until it has seen both values of the busy
 * figure and the time is up. Fails on any other value. Usage: busy_reader FOLDER SECONDS */
#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/support/json.h"
#include "cli/timeline/usage.h"

#include <time.h>

#define LOW INT64_C(0x00ffffffffff)
#define OTHER_LINES_BYTES 8192

static bool is_whole(const report *job, bool seen[2])
{
    const usage *const all = job->usage;
    if (job->errors.count || job->notes.count || job->running != 1 || !all->lines.count)
        return false;
    for (size_t index = 1; index < all->lines.count; index++)
        if (all->lines.items[index]->held.live.bytes % OTHER_LINES_BYTES != 0)
            return false;
    const int64_t above = all->lines.items[0]->held.live.bytes - LOW;
    if (above != 0 && above != 1)
        return false;
    seen[above] = true;
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    json_use_command_memory();
    const time_t end = time(NULL) + strtol(argv[2], NULL, 10);
    bool seen[2] = {false, false};
    bool whole = true;
    long readings = 0;
    for (; whole && (time(NULL) <= end || !seen[0] || !seen[1]); readings++) {
        report *const job = report_new(NULL);
        job->symbols->keeps_raw = true;
        load_job(job, argv[1], true);
        whole = is_whole(job, seen);
        if (!whole)
            render_json(job, stderr);
        report_free(job);
    }
    printf("%ld readings\n", readings);
    return !whole;
}
