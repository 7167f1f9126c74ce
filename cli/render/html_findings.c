/* The lists of findings, and their filter. Each finding is a native disclosure, which works by
 * keyboard and without the script. */
#include "cli/render/html_page.h"

#include "finding/text.h"

enum {
    OPEN_FINDINGS = 2,
    SHOWN_CLUES = 16,
    SHOWN_STACKS = 4,
    FILTERED_RUNS = 64,
};

/* The section on ranks says which of them differ. */
static void put_spread(page *to, share_list shares)
{
    uint64_t least = UINT64_MAX;
    const report_share *most = shares.items;
    FOR_EACH_AT (share, shares) {
        least = MIN(share->count, least);
        most = share->count > most->count ? share : most;
    }
    if (shares.count > 1 && shares.items[0].rank != NO_RANK)
        html_put(to, "<p>On %s: %s each%s</p>\n", html_ranks(to, shares),
                 html_range(to, BY_OBJECTS, least, most->count),
                 most->count > least ? html_format(to, ", most on rank %d", (int)most->rank) : "");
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
                 "<details class=\"finding %s\" id=\"%s-%zu\" data-problem=\"%s\" "
                 "data-ranks=\"%s\"%s>\n",
                 haft_problem_counts_objects(finding->problem) ? "warn" : "bad", id, index + 1,
                 html_text(to, finding->problem),
                 html_rank_runs(to, finding->shares, FILTERED_RUNS), index < open ? " open" : "");
        put_summary(to, finding);
        html_put(to, "<div class=\"body\">\n");
        for (size_t clue = 0; clue < finding->clues.count && clue < SHOWN_CLUES; clue++)
            html_clue(to, &finding->clues.items[clue], full, clue == 0);
        if (finding->clues.count > SHOWN_CLUES)
            html_put(to, "<p>%s</p>\n", words_holdings(&to->memory, finding));
        if (full) {
            put_other_stacks(to, finding);
            put_spread(to, finding->shares);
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

void html_findings(page *to)
{
    const report *const job = to->job;
    html_section(to, "findings", "Findings", "");
    /* The script adds a button for each problem, and shows this. */
    html_put(to, "<div id=\"filter\" role=\"search\" hidden><input type=\"search\" "
                 "aria-label=\"Filter findings\" aria-keyshortcuts=\"/\" "
                 "placeholder=\"Filter by kind, file, function or &quot;rank 3&quot; (press /)\">"
                 "<span id=\"problems\"></span><output aria-live=\"polite\"></output></div>\n");
    put_list(to, "finding", &job->findings, OPEN_FINDINGS);
    put_further_list(to, "unfinished", &job->unfinished, "Live, and not yet audited",
                     "These may not be leaks: their processes never reached the audit.");
    put_further_list(to, "known", &job->known, "Already in the baseline",
                     "These do not fail the report.");
    put_further_list(to, "runtime", &job->runtime_leaks, "Lost by runtimes",
                     "These do not fail the report.");
}
