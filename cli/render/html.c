/* The page's frame and its summary. All content is markup written here, so the page reads the same
 * where a CI server forbids scripts; the script adds the filter, the cursor and the theme. */
#include "cli/render/render.h"

#include "cli/render/html_page.h"
#include "cli/render/page_assets.h"
#include "cli/timeline/crash.h"
#include "cli/timeline/devices.h"

#include <time.h>

#define NOT_CHECKED "<i>not checked</i>"

typedef struct section {
    const char *id;
    const char *title;
    void (*put)(page *to);
    bool is_shown;
} section;

typedef struct verdict {
    const char *style;
    const char *words;
} verdict;

/* Only a job that was audited in full is called clean. */
static verdict verdict_on(page *to)
{
    const report *const job = to->job;
    const process_usage *const blamed = usage_first_to_blame(job->usage);
    if (devices_first_full(job))
        return (verdict){"bad", "The job ran out of memory on a GPU"};
    if (blamed && usage_is_out_of_memory(blamed))
        return (verdict){"bad", "The job ran out of memory"};
    if (blamed && blamed->state == STATE_CRASHED)
        return (verdict){"bad", "The job crashed"};
    if (job->findings.count > 0)
        return (verdict){"bad",
                         html_counted(to, job->findings.count,
                                      job->has_baseline ? "new or grown finding" : "finding")};
    if (report_is_incomplete(job) || job->processes == 0)
        return (verdict){"warn", "This report is incomplete"};
    if (job->cut_short > 0)
        return (verdict){"warn", "The job was cut short"};
    if (job->running > 0)
        return (verdict){"warn", "The job has not ended"};
    if (job->usage->growth.count > 0)
        return (verdict){"warn", html_format(to, "No findings, but growth at %s",
                                             html_counted(to, job->usage->growth.count, "line"))};
    if (job->observed)
        return (verdict){"good", "The job ran to its end"};
    if (job->known.count > 0)
        return (verdict){"good", "Nothing new since the baseline"};
    if (job->unchecked.count > 0)
        return (verdict){"warn", "No findings in what was checked"};
    if (job->usage->sampled)
        return (verdict){"good", "No findings in a sample of the heap"};
    return (verdict){"good", job->suppressed > 0 ? "No findings but suppressed ones"
                                                 : "No leaks and no misuse"};
}

static const char *program_name(const report *job)
{
    return job->files.count > 0 ? text_base_name(job->files.items[0].program) : job->folder;
}

static void put_head(page *to, verdict outcome)
{
    html_put(to,
             "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
             "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n"
             "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
             "<link rel=\"icon\" href=\"data:,\">\n"
             "<title>%s: %s &middot; haft</title>\n<style>\n%s</style>\n</head>\n<body>\n",
             html_text(to, program_name(to->job)), outcome.words, page_style);
}

static void put_tile(page *to, const char *style, const char *title, const char *figure,
                     const char *more)
{
    html_put(to, "<div class=\"%s\"><dt>%s</dt><dd><b>%s</b> <small>%s</small></dd></div>\n", style,
             title, figure, more);
}

/* The sum of the findings that are @p leaks, or else of the misuses. */
static void put_findings_tile(page *to, bool leaks, const char *title, const char *style)
{
    uint64_t count = 0;
    uint64_t bytes = 0;
    size_t lines = 0;
    FOR_EACH (finding, to->job->findings) {
        if (leaks != (strcmp(finding->problem, "leak") == 0) ||
            strcmp(finding->problem, "live") == 0)
            continue;
        count = report_sum(count, finding->count);
        bytes = report_sum(bytes, finding->bytes);
        lines++;
    }
    const char *more = lines ? html_format(to, "at %s", html_counted(to, lines, "line")) : "";
    if (leaks)
        more = html_format(to, "%s %s", bytes ? html_bytes(to, bytes) : "", more);
    /* Leaks are looked for at a process's end. */
    const report *const job = to->job;
    if (job->observed && !count) {
        put_tile(to, "", title, NOT_CHECKED, "haft record only observes");
        return;
    }
    const size_t checked =
        job->processes - (leaks ? MIN(job->cut_short + job->running, job->processes) : 0);
    if (checked < job->processes)
        more = html_format(to, "%s%s%s of %s came to the check", more, count ? "; " : "",
                           checked ? html_count(to, checked) : "none",
                           html_counted(to, job->processes, "process"));
    put_tile(to, count ? style : "", title, count || checked ? html_count(to, count) : NOT_CHECKED,
             more);
}

static void put_tiles(page *to)
{
    const report *const job = to->job;
    html_put(to, "<dl class=\"tiles\">\n");
    put_findings_tile(to, false, "Misuses", "bad");
    put_findings_tile(to, true, "Leaked objects", "warn");
    const usage *const all = job->usage;
    if (job->timeline || all->heaps || job->gpu)
        put_tile(to, job->usage->growth.count ? "warn" : "", "Growing lines",
                 html_count(to, job->usage->growth.count), "");
    if (all->highest_resident)
        put_tile(to, "", "Largest process", html_bytes(to, all->highest_resident->peak_resident),
                 "resident");
    if (all->fullest_host && all->processes.count > 1)
        put_tile(to, "", "Fullest host", html_bytes(to, all->fullest_host->peak_bytes),
                 all->fullest_host->is_measured ? "shared pages once" : "at least");
    if (all->heaps)
        put_tile(to, "", all->heaps > 1 ? "Sum of heap peaks" : "Heap peak",
                 html_bytes(to, all->heap.at_peak.bytes), all->sampled ? "estimated" : "");
    if (job->gpu && job->gpu->highest)
        put_tile(to, "", job->gpu->device_count > 1 ? "Largest on a device" : "Device peak",
                 html_bytes(to, job->gpu->highest->held.heap.at_peak.bytes), "");
    if (job->timeline) {
        const level peak = job->timeline->peak;
        const char *const title = job->timeline->logs.count > 1 ? "Sum of peaks" : "Peak";
        put_tile(to, "", title, html_count(to, peak.objects),
                 html_format(to, "objects%s%s", peak.bytes ? ", " : "",
                             peak.bytes ? html_bytes(to, peak.bytes) : ""));
    }
    if (job->has_baseline)
        put_tile(to, "", "In the baseline", html_count(to, job->known.count),
                 html_format(to, "%zu fixed", job->fixed));
    put_tile(to, job->cut_short ? "warn" : "", "Processes", html_count(to, job->processes),
             job->cut_short || job->running ? words_states(&to->memory, all) : "");
    html_put(to, "</dl>\n");
}

static void put_sentences(page *to, const char *style, text_list sentences)
{
    if (sentences.count == 0)
        return;
    html_put(to, "<ul class=\"notice %s\">\n", style);
    FOR_FIRST (sentence, sentences, HTML_ROWS)
        html_put(to, "<li>%s</li>\n", html_text(to, sentence));
    html_put(to, "</ul>\n");
    html_left_out(to, HTML_ROWS, sentences.count);
}

static void put_state_lines(page *to, text_list lines)
{
    if (lines.count == 0)
        return;
    html_put(to, "<pre id=\"state\" class=\"notice %s\">",
             usage_first_to_blame(to->job->usage) || devices_first_full(to->job) ? "bad" : "good");
    FOR_EACH (line, lines)
        html_put(to, "%s\n", html_text(to, line + (*line == ' ' ? 0 : strlen("haft: "))));
    html_put(to, "</pre>\n");
}

static void put_crashes(page *to, crash_list crashes)
{
    FOR_FIRST (crash, crashes, HTML_ROWS) {
        const process_crash *const own = &crash.first->crash;
        html_put(
            to,
            "<details class=\"finding crash bad\"%s><summary><span class=\"badge\">crash</span>"
            "<span class=\"what\"><b>%s</b><small>%s</small></span></summary><div class=\"body\">",
            crash.first == crashes.items->first && !crash.finding ? " open" : "",
            html_text(to, words_crash(&to->memory, &crash)), html_text(to, own->cause));
        html_clue(to, &(report_clue){.role = "crashed", .site = own->site}, true, true);
        for (size_t index = 0; index < MIN(to->job->findings.count, HTML_LISTED_FINDINGS); index++)
            if (to->job->findings.items[index] == crash.finding)
                html_put(to, "<p>It is also <a href=\"#finding-%zu\">this %s</a>.</p>", index + 1,
                         html_text(to, crash.finding->problem));
        html_put(to, "</div></details>\n");
    }
    html_left_out(to, HTML_ROWS, crashes.count);
}

/* The text report's first lines, in its order: a lack of memory, which may be the cause of a crash,
 * comes first, and what the job held is left out if a crash explains its end. */
static void put_state(page *to)
{
    const report *const job = to->job;
    const crash_list crashes = crashes_of(&to->memory, job);
    const process_usage *const blamed = usage_first_to_blame(job->usage);
    const bool is_explained =
        blamed && blamed->crash.site && !usage_is_out_of_memory(blamed) && !job->running;
    if (!is_explained)
        put_state_lines(to, memory_state_lines(&to->memory, job));
    put_crashes(to, crashes);
    const char *const followers = words_followers(&to->memory, job->usage);
    if (is_explained && *followers)
        html_put(to, "<p class=\"notice bad\">%s</p>\n", html_text(to, followers));
}

static void put_summary(page *to, verdict outcome)
{
    const report *const job = to->job;
    html_put(to,
             "<section id=\"summary\"><h1 class=\"%s\">%s</h1>\n<p class=\"lead\"><code>%s</code>",
             outcome.style, outcome.words,
             html_text(to, *job->command ? job->command : program_name(job)));
    if (job->files.count > 0) {
        const time_t started = (time_t)(job->files.items[0].started_ns / 1000000000);
        char date[32] = "";
        strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime_r(&started, &(struct tm){0}));
        html_put(to, " &middot; %s &middot; %s", html_text(to, job->files.items[0].host), date);
    }
    html_put(to, "</p>\n");
    put_tiles(to);
    put_state(to);
    put_sentences(to, "bad", job->errors);
    text_list gaps = {0};
    FOR_EACH (gap, job->unchecked)
        ARRAY_ADD(&to->memory, gaps, words_gap(&to->memory, gap));
    put_sentences(to, report_is_incomplete(job) ? "bad" : "warn", gaps);
    put_sentences(to, "warn", job->notes);
    if (job->lost_by_runtimes)
        html_put(to, "<p class=\"lead\">%s</p>\n", html_text(to, words_runtimes(&to->memory, job)));
}

static void put_suppressions(page *to)
{
    const report *const job = to->job;
    html_section(to, "suppressions", "Suppressions",
                 html_format(to, "They hid %s in all.", html_count(to, job->suppressed)));
    html_put(to, "<div class=\"card\"><table><thead><tr><th>Rule</th><th>From</th>"
                 "<th class=\"n\">Hid</th></tr></thead><tbody>\n");
    FOR_FIRST (rule, job->suppressions, HTML_FULL_FINDINGS)
        html_put(to, "<tr><td><code>%s</code></td><td>%s:%zu</td><td class=\"n\">%s</td></tr>\n",
                 html_text(to, rule.text), html_text(to, rule.file), rule.line,
                 rule.hidden ? html_count(to, rule.hidden) : "<span class=\"tag\">unused</span>");
    html_put(to, "</tbody></table>\n");
    html_left_out(to, HTML_FULL_FINDINGS, job->suppressions.count);
    html_put(to, "</div>\n");
}

void render_html(const report *job, FILE *out)
{
    page to = {.job = job, .out = out};
    FOR_EACH_AT (file, job->files)
        if (file->rank >= 0 && (file == job->files.items || file->rank != file[-1].rank))
            ARRAY_ADD(&to.memory, to.ranks, file->rank);

    const process_usage *const largest = usage_largest(job->usage);
    const bool has_heap = job->usage->heap.at_peak.bytes > 1;
    const section sections[] = {
        {"findings", "Findings", html_findings,
         job->findings.count || job->unfinished.count || job->known.count ||
             job->runtime_leaks.count},
        {"growth", "Growth", html_growth, job->usage->growth.count > 0},
        {"timeline", "Timeline", html_timeline, job->timeline || !(has_heap || job->gpu)},
        {"devices", "Devices", html_devices, job->gpu != NULL},
        {"memory", "Memory", html_memory, largest && largest->resident.count > 0},
        {"heap", "Heap", html_heap, has_heap},
        {"ranks", "Ranks", html_rank_section, to.ranks.count > 1},
        {"suppressions", "Suppressions", put_suppressions, job->suppressions.count > 0},
    };
    const verdict outcome = verdict_on(&to);
    put_head(&to, outcome);
    html_put(&to,
             "<header><nav aria-label=\"Sections\"><a class=\"name\" href=\"#summary\">haft</a>");
    for (size_t row = 0; row < COUNT_OF(sections); row++)
        if (sections[row].is_shown)
            html_put(&to, "<a href=\"#%s\">%s</a>", sections[row].id, sections[row].title);
    html_put(&to, "<button id=\"theme\" aria-pressed=\"false\" "
                  "hidden>Dark</button></nav></header>\n<main>\n");
    put_summary(&to, outcome);
    for (size_t row = 0; row < COUNT_OF(sections); row++)
        if (sections[row].is_shown)
            sections[row].put(&to);
    html_put(&to, "</section></main>\n<script>\n%s%s</script>\n</body>\n</html>\n", page_script,
             flame_script);

    arena_free(&to.memory);
}
