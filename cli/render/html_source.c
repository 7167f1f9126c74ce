/* The source lines around a site, where they can be read, and its stack. */
#include "cli/render/html_page.h"

#include "cli/support/text.h"

#include <inttypes.h>
#include <sys/stat.h>

enum {
    CONTEXT_LINES = 3,
    SHOWN_FRAMES = 32,
};

static bool changed_since_run(const report *job, const char *path)
{
    struct stat status;
    return job->files.count > 0 && stat(path, &status) == 0 &&
           status.st_mtime > (time_t)(job->files.items[0].started_ns / 1000000000);
}

void html_source(page *to, const source_frame *frame)
{
    if (!source_line(&to->sources, frame->path, frame->line))
        return;
    html_put(to, "<pre class=\"source\">");
    uint32_t number = frame->line > CONTEXT_LINES ? frame->line - CONTEXT_LINES : 1;
    for (const char *line; number <= frame->line + CONTEXT_LINES &&
                           (line = source_line(&to->sources, frame->path, number));
         number++) {
        const char *const tag = number == frame->line ? "mark" : "span";
        html_put(to, "<%s data-line=\"%" PRIu32 "\">%s\n</%s>", tag, number,
                 html_code(to, line, strlen(line) - text_ends_with(line, "\r")), tag);
    }
    html_put(to, "</pre>\n");
    if (changed_since_run(to->job, frame->path))
        html_put(to, "<p class=\"aside\">This file has changed since the run.</p>\n");
}

static void put_frame(page *to, const source_frame *frame)
{
    html_put(to, "<li%s>%s%s</li>", *frame->file ? "" : " class=\"foreign\"", html_frame(to, frame),
             frame->inlined ? " <small>inlined</small>" : "");
}

void html_stack(page *to, const source_site *site, bool open)
{
    const size_t callers = site->callers.count;
    if (!callers)
        return;
    html_put(to, "<details class=\"stack\"%s><summary>Stack, %s</summary><ol>", open ? " open" : "",
             html_counted(to, 1 + callers, "frame"));
    put_frame(to, &site->at);
    for (size_t index = 0; index < callers && index < SHOWN_FRAMES; index++)
        put_frame(to, &site->callers.items[index]);
    if (callers > SHOWN_FRAMES)
        html_put(to, "<li class=\"foreign\">&hellip;</li>");
    html_put(to, "</ol></details>\n");
}
