/* Escaping, and the phrases, source lines and stacks that several parts of the page use. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    TEXT_LIMIT = 1000, /* bytes; a C++ name can be far longer than anyone reads */
    LONGEST_ESCAPE = sizeof "&quot;" - 1,
    SHOWN_RANGES = 6,
    CONTEXT_LINES = 3,
    SHOWN_FRAMES = 32,
};

static const char *escape(page *to, const char *text, size_t length, bool keep_tabs)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    static const char more[] = "&hellip;";
    const size_t shown = MIN(length, TEXT_LIMIT);
    char *const copy = arena_new(&to->memory, LONGEST_ESCAPE * shown + sizeof more);
    char *end = copy;
    size_t at = 0;
    while (at < shown) {
        const size_t plain = keep_tabs && text[at] == '\t' ? 1 : haft_text_plain_length(text + at);
        const char *const found = plain == 1 ? strchr(special, text[at]) : NULL;
        if (found)
            end = stpcpy(end, entities[found - special]);
        else if (plain)
            end = mempcpy(end, text + at, plain);
        else
            end += sprintf(end, "\\x%02x", (unsigned char)text[at]);
        at += plain ? plain : 1;
    }
    if (at < length)
        memcpy(end, more, sizeof more);
    return copy;
}

const char *html_text(page *to, const char *text)
{
    return escape(to, text, strlen(text), false);
}

const char *html_counted(page *to, uint64_t count, const char *noun)
{
    const char *const ending = text_ends_with(noun, "s") && count != 1 ? "es" : haft_plural(count);
    return html_format(to, "%s %s%s", html_count(to, count), noun, ending);
}

const char *html_range(page *to, measure by, uint64_t least, uint64_t most)
{
    const char *const low = html_amount(to, by, least);
    return most > least ? html_format(to, "%s to %s", low, html_amount(to, by, most)) : low;
}

const char *html_frame(page *to, const source_frame *frame)
{
    source_frame place = *frame;
    place.function = "";
    /* A long path may break anywhere, but not within the line's number or the offset. */
    char *const where = arena_text(&to->memory, words_place(&to->memory, &place));
    char *const number = strrchr(where, frame->line ? ':' : '+') ?: strchr(where, '\0');
    const char *const unbroken = html_text(to, number);
    *number = '\0';
    return html_format(to, "<span class=\"site\"><code>%s<i>%s</i></code>%s%s</span>",
                       html_text(to, where), unbroken, *frame->function ? " in " : "",
                       html_text(to, frame->function));
}

const char *html_line(page *to, const source_site *site)
{
    if (*site->label && !site->frames.count)
        return html_text(to, site->label);
    const char *text = html_frame(to, &site->at);
    if (usage_is_in_call(site))
        text = html_format(to, "%s, inside %s", text, html_text(to, site->call));
    if (*site->label)
        text = html_format(to, "%s, <q>%s</q>", text, html_text(to, site->label));
    FOR_EACH_AT (caller, site->via)
        text = html_format(to, "%s, from %s", text, html_frame(to, caller));
    return site->has_other_callers ? html_format(to, "%s, from other callers", text) : text;
}

/* The last of the evenly spaced ranks that start at @p first. */
static size_t end_of_run(const report_share *shares, size_t count, size_t first)
{
    if (first + 1 == count)
        return first;
    const int32_t stride = shares[first + 1].rank - shares[first].rank;
    size_t last = first + 1;
    while (last + 1 < count && shares[last + 1].rank - shares[last].rank == stride)
        last++;
    return last - first >= (stride == 1 ? 2U : 5U) ? last : first;
}

const char *html_rank_runs(page *to, share_list list, size_t most)
{
    const report_share *const shares = list.items;
    const char *text = "";
    size_t first = list.count > 0 && shares[0].rank < 0;
    for (size_t runs = 0; first < list.count && runs < most; runs++) {
        const size_t last = end_of_run(shares, list.count, first);
        const int32_t stride = last > first ? shares[first + 1].rank - shares[first].rank : 0;
        text = html_format(to, "%s%s%" PRId32 "%s%s", text, runs ? ", " : "", shares[first].rank,
                           stride ? html_format(to, "&ndash;%" PRId32, shares[last].rank) : "",
                           stride > 1 ? html_format(to, " in steps of %" PRId32, stride) : "");
        first = last + 1;
    }
    if (first == list.count)
        return text;
    return html_format(to, "%s and %s more", text, html_count(to, list.count - first));
}

const char *html_ranks(page *to, share_list list)
{
    const size_t count = list.count - (list.count > 0 && list.items[0].rank < 0);
    if (count == 0)
        return "";
    if (count > 1 && count == to->ranks.count)
        return html_format(to, "all %s", html_counted(to, count, "rank"));
    return html_format(to, "rank%s %s", haft_plural(count), html_rank_runs(to, list, SHOWN_RANGES));
}

void html_section(page *to, const char *id, const char *title, const char *lead)
{
    html_put(to,
             "</section>\n<section id=\"%s\" aria-labelledby=\"%s-title\">\n<h2 "
             "id=\"%s-title\">%s</h2>\n",
             id, id, id, title);
    if (*lead)
        html_put(to, "<p class=\"lead\">%s</p>\n", lead);
}

void html_left_out(page *to, size_t shown, size_t total)
{
    if (total > shown)
        html_put(to,
                 "<p class=\"aside\">%s more are left out here; "
                 "<code>haft report --format json</code> has them all.</p>\n",
                 html_count(to, total - shown));
}

static void put_source(page *to, const source_frame *frame)
{
    if (!source_line(to->job->symbols, frame->path, frame->line))
        return;
    html_put(to, "<pre class=\"source\">");
    uint32_t number = frame->line > CONTEXT_LINES ? frame->line - CONTEXT_LINES : 1;
    for (const char *line; number <= frame->line + CONTEXT_LINES &&
                           (line = source_line(to->job->symbols, frame->path, number));
         number++) {
        const char *const tag = number == frame->line ? "mark" : "span";
        html_put(to, "<%s data-line=\"%" PRIu32 "\">%s\n</%s>", tag, number,
                 escape(to, line, strlen(line) - text_ends_with(line, "\r"), true), tag);
    }
    html_put(to, "</pre>\n");
    if (report_source_changed(to->job, frame->path))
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
    if (!callers && !site->inside.count)
        return;
    html_put(to, "<details class=\"stack\"%s><summary>Stack, %s</summary><ol>", open ? " open" : "",
             html_counted(to, site->inside.count + 1 + callers, "frame"));
    FOR_EACH_AT (inner, site->inside)
        put_frame(to, inner);
    put_frame(to, &site->at);
    FOR_FIRST (caller, site->callers, SHOWN_FRAMES)
        put_frame(to, &caller);
    if (callers > SHOWN_FRAMES || !frames_are_whole(site->frames))
        html_put(to, "<li class=\"cut\">outer callers %s</li>",
                 callers > SHOWN_FRAMES ? "left out here" : "not recorded");
    html_put(to, "</ol></details>\n");
}

void html_clue(page *to, const report_clue *clue, bool full, bool open)
{
    html_put(to, "<div class=\"clue\"><p><b>%s</b> ", html_text(to, clue->role));
    if (clue->count > 0)
        html_put(to, "%s %s ", html_count(to, clue->count), html_text(to, clue->kind));
    if (*clue->site->call)
        html_put(to, "by <code>%s</code> ", html_text(to, clue->site->call));
    html_put(to, "at %s</p>\n", html_frame(to, &clue->site->at));
    if (full) {
        put_source(to, &clue->site->at);
        FOR_EACH_AT (caller, clue->site->via) {
            html_put(to, "<p><b>called</b> from %s</p>\n", html_frame(to, caller));
            put_source(to, caller);
        }
        html_stack(to, clue->site, open);
    }
    html_put(to, "</div>\n");
}

void html_holder(page *to, const char *who, measure by, int64_t part, int64_t whole)
{
    html_put(to, "<li style=\"--share:%.1f%%\"><span>%s</span><b>%s</b></li>\n",
             100 * (double)part / (double)whole, who, html_amount(to, by, part));
}
