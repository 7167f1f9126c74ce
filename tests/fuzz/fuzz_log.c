/* Fuzzes an event log from its bytes to every format that shows it. The log is read as two ranks,
 * so that merging and the comparison of ranks are covered too. */
#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/timeline/timeline.h"
#include "cli/timeline/usage.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const int fd = memfd_create("log", 0);
    FILE *const out = fopen("/dev/null", "w");
    if (fd < 0 || !out || write(fd, bytes, size) != (ssize_t)size)
        abort();

    report *const job = report_new(NULL);
    job->symbols->keeps_raw = true;
    job->folder = "out";
    const char *const path = arena_format(&job->memory, "/proc/self/fd/%d", fd);
    for (int32_t rank = 0; rank < 2; rank++)
        ARRAY_ADD(
            &job->memory, job->files,
            (report_file){.log_path = path, .host = "", .program = "", .run_id = "", .rank = rank});
    report_close(job);
    timeline_load(job);
    usage_close(job);

    const timeline *const line = job->timeline;
    if ((uint64_t)line->line.now.objects != line->allocations - line->frees ||
        line->peak.objects < line->line.now.objects ||
        line->peak.objects != series_peak(&line->line).objects)
        abort();

    render_text(job, out);
    render_json(job, out);
    render_html(job, out);
    report_free(job);
    fclose(out);
    close(fd);
    return 0;
}
