/* The lists of findings, and their filter. Each finding is a native disclosure, which works by
 * keyboard and without the script. */
#include "cli/render/html_page.h"

#include "finding/text.h"

#include <inttypes.h>

enum {
    OPEN_FINDINGS = 2,
    SHOWN_CLUES = 16,
    SHOWN_STACKS = 4,
    STRIP_CELLS = 100,
    STRIP_HEIGHT = 20,
};

/* A bar for each rank, or for the highest of several, so that one odd rank still shows. */
static void put_rank_strip(page *to, const report_finding *finding)
{
    const size_t ranks = to->ranks.count;
    const size_t cells = MIN(ranks, STRIP_CELLS);
    uint64_t highest[STRIP_CELLS] = {0};
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    FOR_EACH (share, finding->shares) {
        const size_t place = html_rank_index(to, share.rank);
        if (place == ranks)
            continue;
        uint64_t *const cell = &highest[place * cells / ranks];
        *cell = MAX(share.count, *cell);
        least = MIN(share.count, least);
        most = MAX(share.count, most);
    }
    /* The headline has said all there is of a single rank. */
    if (ranks < 2 || most == 0 || finding->shares.count < 2)
        return;

    html_put(to, "<div class=\"spread\"><p>On %s: %s", html_ranks(to, finding->shares),
             html_count(to, least));
    if (most > least)
        html_put(to, " to %s", html_count(to, most));
    html_put(to,
             " each</p><div class=\"strip\"><span>%" PRId32 "</span><svg viewBox=\"0 0 %zu %d\" "
             "preserveAspectRatio=\"none\" aria-hidden=\"true\"><path d=\"",
             to->ranks.items[0], 5 * cells, STRIP_HEIGHT);
    for (size_t cell = 0; cell < cells; cell++)
        if (highest[cell] > 0)
            html_put(to, "M%zu %dv-%.0f", 5 * cell + 2, STRIP_HEIGHT,
                     2 + (STRIP_HEIGHT - 2) * (double)highest[cell] / (double)most);
    html_put(to, "\"/></svg><span>%" PRId32 "</span></div></div>\n", to->ranks.items[ranks - 1]);
}

static void put_clue(page *to, const report_clue *clue, bool full, bool first)
{
    html_put(to, "<div class=\"clue\"><p><b>%s</b> ", html_text(to, clue->role));
    if (clue->count > 0)
        html_put(to, "%s %s ", html_count(to, clue->count), html_text(to, clue->kind));
    if (*clue->site->call)
        html_put(to, "by <code>%s</code> ", html_text(to, clue->site->call));
    html_put(to, "at %s</p>\n", html_frame(to, &clue->site->at));
    if (full) {
        html_source(to, &clue->site->at);
        html_stack(to, clue->site, first);
    }
    html_put(to, "</div>\n");
}

static void put_other_stacks(page *to, const report_finding *finding)
{
    const size_t count = finding->origins.count;
    if (count < 2)
        return;
    html_put(to, "<details class=\"others\"><summary>%s to this line</summary>\n",
             html_counted(to, count - 1, "other path"));
    for (size_t index = 1; index < count && index <= SHOWN_STACKS; index++) {
        const report_finding *const origin = finding->origins.items[index];
        html_put(to, "<p>%s of them:</p>", html_count(to, origin->count));
        html_stack(to, origin->site, true);
    }
    html_put(to, "</details>\n");
}

static void put_summary(page *to, const report_finding *finding)
{
    html_put(to, "<summary><span class=\"badge\">%s</span><span class=\"what\"><b>%s</b> ",
             html_text(to, finding->problem), html_text(to, finding->kind));
    if (finding->clues.count > 0)
        html_put(to, "%s", html_frame(to, &finding->site->at));
    if (finding->baseline == BASELINE_NEW)
        html_put(to, " <span class=\"tag\">new</span>");
    if (finding->baseline == BASELINE_GROWN)
        html_put(to, " <span class=\"tag\">up from %s</span>",
                 html_count(to, finding->baseline_count));
    if (*finding->detail)
        html_put(to, " <small>%s</small>", html_text(to, finding->detail));
    html_put(to, "</span><span class=\"amount\"><b>%s</b>",
             haft_problem_counts_objects(finding->problem)
                 ? html_counted(to, finding->count, "object")
             : finding->count == 1 ? "once"
                                   : html_counted(to, finding->count, "time"));
    if (finding->bytes > 0)
        html_put(to, ", %s", html_bytes(to, finding->bytes));
    html_put(to, " <small>%s</small></span></summary>\n", html_ranks(to, finding->shares));
}

static void put_list(page *to, const char *id, const finding_list *list, size_t open)
{
    for (size_t index = 0; index < list->count && index < HTML_LISTED_FINDINGS; index++) {
        const report_finding *const finding = list->items[index];
        const bool full = index < HTML_FULL_FINDINGS;
        html_put(to,
                 "<details class=\"finding %s\" id=\"%s-%zu\" data-problem=\"%s\"%s data-ranks=\"",
                 haft_problem_counts_objects(finding->problem) ? "warn" : "bad", id, index + 1,
                 html_text(to, finding->problem), index < open ? " open" : "");
        html_put_rank_runs(to, finding->shares);
        html_put(to, "\">\n");
        put_summary(to, finding);
        html_put(to, "<div class=\"body\">\n");
        for (size_t clue = 0; clue < finding->clues.count && clue < SHOWN_CLUES; clue++)
            put_clue(to, &finding->clues.items[clue], full, clue == 0);
        if (finding->clues.count > SHOWN_CLUES)
            html_put(to, "<p>%s</p>\n", words_holdings(&to->memory, finding));
        if (full) {
            put_other_stacks(to, finding);
            put_rank_strip(to, finding);
        }
        html_put(to, "</div></details>\n");
    }
    html_left_out(to, HTML_LISTED_FINDINGS, list->count);
}

static void put_further_list(page *to, const char *id, const finding_list *list, const char *title,
                             const char *lead)
{
    if (list->count > 0)
        html_put(to, "<h3 id=\"%s\">%s</h3>\n<p class=\"lead\">%s</p>\n", id, title, lead);
    put_list(to, id, list, 0);
}

/* The script adds a button for each problem, and shows this. */
static void put_filter(page *to)
{
    html_put(to, "<div id=\"filter\" role=\"search\" hidden><input type=\"search\" "
                 "aria-label=\"Filter findings\" aria-keyshortcuts=\"/\" "
                 "placeholder=\"Filter by kind, file, function or &quot;rank 3&quot; (press /)\">"
                 "<span id=\"problems\"></span><output aria-live=\"polite\"></output></div>\n");
}

void html_findings(page *to)
{
    const report *const job = to->job;
    html_section(to, "findings", "Findings", "");
    put_filter(to);
    put_list(to, "finding", &job->findings, OPEN_FINDINGS);
    put_further_list(to, "unfinished", &job->unfinished, "Live, and not yet audited",
                     "These may not be leaks: their processes never reached the audit.");
    put_further_list(to, "known", &job->known, "Already in the baseline",
                     "These do not fail the report.");
    put_further_list(to, "runtime", &job->runtime_leaks, "Lost by runtimes",
                     "These do not fail the report.");
    html_put(to, "</section>\n");
}
