/* The source lines around a site, and its stack. A file that cannot be read is simply not shown:
 * reports are often made away from the sources. */
#include "cli/render/html_page.h"

#include "cli/support/input.h"
#include "cli/support/text.h"

#include <inttypes.h>
#include <sys/stat.h>

enum {
    CONTEXT_LINES = 3,
    SHOWN_FRAMES = 32,
};

#define FILE_LIMIT (16 * MEBIBYTE)
#define ALL_FILES_LIMIT (256 * MEBIBYTE)

typedef struct source_file {
    const char *text; /* NULL if it cannot be shown */
    bool changed;
} source_file;

static bool changed_since_run(const report *job, const char *path)
{
    struct stat status;
    return job->files.count > 0 && stat(path, &status) == 0 &&
           status.st_mtime > (time_t)(job->files.items[0].started_ns / 1000000000);
}

static const source_file *find_file(page *to, const char *path)
{
    void **const slot = map_slot(&to->memory, &to->sources, path, strlen(path) + 1);
    if (*slot)
        return *slot;
    source_file *const file = *slot = arena_new(&to->memory, sizeof *file);
    input read = {0};
    if (to->source_bytes < ALL_FILES_LIMIT && !input_read(&read, path, FILE_LIMIT) &&
        !memchr(read.bytes, '\0', read.size)) {
        file->text = arena_copy(&to->memory, read.bytes, read.size);
        file->changed = changed_since_run(to->job, path);
    }
    to->source_bytes += read.size;
    memory_free(read.bytes);
    return file;
}

/* Where line @p number starts, counting from 1 at @p text; NULL if there is no such line. */
static const char *find_line(const char *text, uint32_t number)
{
    for (; text && number > 1; number--) {
        text = strchr(text, '\n');
        text = text ? text + 1 : NULL;
    }
    return text && *text ? text : NULL;
}

void html_source(page *to, const source_frame *frame)
{
    if (frame->line == 0 || !*frame->path)
        return;
    const source_file *const file = find_file(to, frame->path);
    uint32_t number = frame->line > CONTEXT_LINES ? frame->line - CONTEXT_LINES : 1;
    const char *line = find_line(file->text, number);
    if (!find_line(line, frame->line - number + 1))
        return;

    html_put(to, "<pre class=\"source\">");
    for (; line && number <= frame->line + CONTEXT_LINES; number++, line = find_line(line, 2)) {
        size_t length = strcspn(line, "\n");
        length -= length > 0 && line[length - 1] == '\r';
        const char *const tag = number == frame->line ? "mark" : "span";
        html_put(to, "<%s data-line=\"%" PRIu32 "\">%s\n</%s>", tag, number,
                 html_code(to, line, length), tag);
    }
    html_put(to, "</pre>\n");
    if (file->changed)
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
