/* A finding goes out in one write of at most PIPE_BUF bytes, which a pipe never interleaves with
 * another rank's. One that is longer goes out in several, each of whole lines. */
#include "finding/text.h"

#include "base/common.h"
#include "base/output.h"
#include "finding/report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    LINE_LIMIT = 1280,
    PATH_SHOWN = 480,
    FUNCTION_SHOWN = 200
};

typedef struct page {
    size_t length;
    char text[PIPE_BUF];
} page;

static void flush(page *out)
{
    haft_write_all(STDERR_FILENO, out->text, out->length);
    out->length = 0;
}

void haft_text_make_plain(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* the second set, in UTF-8 */
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
}

__attribute__((format(printf, 2, 3))) static void add_line(page *out, const char *format, ...)
{
    char line[LINE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    haft_text_make_plain(line);

    const size_t length = strlen(line);
    if (out->length + length + 1 > sizeof out->text)
        flush(out);
    memcpy(&out->text[out->length], line, length + 1);
    out->text[out->length + length] = '\n';
    out->length += length + 1;
}

static void add_headline(page *out, const char *text)
{
    const int32_t rank = haft_rank();
    if (rank >= 0)
        add_line(out, "haft[rank %" PRId32 "]: %s", rank, text);
    else
        add_line(out, "haft: %s", text);
}

/* The end of a long path says more than its start. */
static const char *path_end(const char *path)
{
    const size_t length = strlen(path);
    return length > PATH_SHOWN ? path + length - PATH_SHOWN : path;
}

/* One less than the return address lies within the call, which is what addr2line needs. */
static const char *frame_text(const haft_frame *frame, char text[HAFT_SITE_TEXT_LIMIT])
{
    snprintf(text, HAFT_SITE_TEXT_LIMIT, "%s%s0x%" PRIx64, path_end(frame->module),
             frame->module[0] ? "+" : "", frame->offset - 1);
    return text;
}

const char *haft_site_text(const haft_site *site, char text[HAFT_SITE_TEXT_LIMIT])
{
    if (site->file[0])
        snprintf(text, HAFT_SITE_TEXT_LIMIT, "%s:%" PRId32, path_end(site->file), site->line);
    else if (site->frame_count)
        frame_text(&site->frames[0], text);
    else
        snprintf(text, HAFT_SITE_TEXT_LIMIT, "an unknown place");
    const size_t length = strlen(text);
    if (site->function[0])
        snprintf(text + length, HAFT_SITE_TEXT_LIMIT - length, " in %.*s", FUNCTION_SHOWN,
                 site->function);
    haft_text_make_plain(text);
    return text;
}

static void add_clue(page *out, const haft_clue *clue, int role_width)
{
    char text[HAFT_SITE_TEXT_LIMIT], tally[160] = "";
    if (clue->count && clue->bytes)
        snprintf(tally, sizeof tally, " (%" PRIu64 " of %.63s, %" PRIu64 " byte%s)", clue->count,
                 clue->kind ? clue->kind : "them", clue->bytes, haft_plural(clue->bytes));
    else if (clue->count && clue->kind)
        snprintf(tally, sizeof tally, " (%" PRIu64 " of %.63s)", clue->count, clue->kind);
    else if (clue->count)
        snprintf(tally, sizeof tally, " (%" PRIu64 " time%s)", clue->count,
                 haft_plural(clue->count));
    add_line(out, "  %s at  %*s%s%s", clue->role, role_width - (int)strlen(clue->role), "",
             haft_site_text(clue->site, text), tally);

    /* Without a file, the first frame already stands in the line above. */
    for (uint32_t i = !clue->site->file[0]; i < clue->site->frame_count; i++)
        add_line(out, "      #%" PRIu32 " %s", i, frame_text(&clue->site->frames[i], text));
}

void haft_print_finding(const haft_finding *finding)
{
    char headline[LINE_LIMIT / 2], amount[96] = "";
    const bool counts = strcmp(finding->problem, "leak") == 0 ||
                        strcmp(finding->problem, "live") == 0 || finding->count > 1;
    if (counts && finding->bytes)
        snprintf(amount, sizeof amount, ": %" PRIu64 " not freed, %" PRIu64 " byte%s",
                 finding->count, finding->bytes, haft_plural(finding->bytes));
    else if (counts)
        snprintf(amount, sizeof amount, ": %" PRIu64 " not freed", finding->count);
    snprintf(headline, sizeof headline, "%s%s%s%s%s%s", finding->problem,
             finding->kind[0] ? " of " : ":", finding->kind, amount, finding->detail[0] ? " " : "",
             finding->detail);

    page out;
    out.length = 0;
    add_headline(&out, headline);
    size_t role_width = 0;
    for (uint32_t i = 0; i < finding->clue_count; i++)
        role_width = haft_max(role_width, strlen(finding->clues[i].role));
    for (uint32_t i = 0; i < finding->clue_count; i++)
        add_clue(&out, &finding->clues[i], (int)role_width);
    flush(&out);
}

void haft_print_line(const char *format, ...)
{
    char text[LINE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    page out;
    out.length = 0;
    add_headline(&out, text);
    flush(&out);
}
