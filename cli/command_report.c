/* haft report. Whatever is wrong with the folder, what could be read is still written. */
#include "cli/request.h"

#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/timeline/usage.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct {
    const char *name;
    report_renderer *render;
} formats[] = {
    {"text", render_text},   {"json", render_json},   {"html", render_html},
    {"sarif", render_sarif}, {"pprof", render_pprof}, {"suppressions", render_suppressions},
};

static report_renderer *renderer_of(const char *name)
{
    for (size_t row = 0; row < COUNT_OF(formats); row++)
        if (strcasecmp(formats[row].name, name) == 0)
            return formats[row].render;
    refuse("there is no format '%s': use text, json, sarif, html, pprof or suppressions", name);
}

int command_report(const request *asked)
{
    report_renderer *render = renderer_of(asked->format ? asked->format : "text");
    if (!asked->operands[0] || asked->operands[1])
        refuse("haft report takes one folder");
    report *job = asked->job;
    if (render == render_pprof && isatty(STDOUT_FILENO))
        refuse("a profile is binary; send it to a file, as in > heap.pb.gz");
    usage_of(job)->keeps_shares = render == render_pprof;
    usage_of(job)->draws_stacks = render == render_html;
    load_job(job, asked->operands[0], false);
    if (render == render_pprof && !job->usage->heaps && !job->gpu)
        report_error(job, "the profile is empty: it needs a run with --heap");
    baseline_compare(asked->baseline, job);
    render(job, stdout);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the report: %s", strerror(errno));
        return REPORT_INCOMPLETE;
    }
    render_messages(job, true);
    if (job->errors.count)
        return REPORT_INCOMPLETE;
    if (job->findings.count)
        return REPORT_FINDINGS;
    return report_is_final(job) ? EXIT_SUCCESS : REPORT_INCOMPLETE;
}
