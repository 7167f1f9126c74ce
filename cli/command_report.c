/* haft report. Whatever is wrong with the folder, what could be read is still written. */
#include "cli/request.h"

#include "cli/load/load.h"
#include "cli/render/html.h"
#include "cli/render/render.h"
#include "cli/support/status.h"
#include "cli/support/text.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *name;
    report_renderer *render;
} formats[] = {
    {"text", render_text},
    {"json", render_json},
    {"html", render_html},
    {"sarif", render_sarif},
    {"suppressions", render_suppressions},
};

static report_renderer *renderer_of(const char *name)
{
    for (size_t row = 0; row < COUNT_OF(formats); row++)
        if (strcasecmp(formats[row].name, name) == 0)
            return formats[row].render;
    refuse("there is no format '%s': use text, json, sarif, html or suppressions", name);
}

int command_report(const request *asked)
{
    report_renderer *render = renderer_of(asked->format ? asked->format : "text");
    if (!asked->operands[0] || asked->operands[1])
        refuse("haft report takes one folder");
    report *job = asked->job;
    load_job(job, asked->operands[0]);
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
    return job->cut_short ? REPORT_INCOMPLETE : EXIT_SUCCESS;
}
