/* The report for a terminal or a log. Each finding starts with "haft", as the library's own do, so
 * that one search finds both. */
#include "cli/render/render.h"

#include "cli/render/words.h"
#include "cli/support/text.h"
#include "finding/text.h"

#include <inttypes.h>
#include <unistd.h>

/* JSON has everything; here more would only bury the rest. */
enum {
    MESSAGE_LIMIT = 20,
    UNFINISHED_LIMIT = 20,
    STACK_LIMIT = 3,
    HELD_LIMIT = 4,
    INSIDE_LIMIT = 4,
    LABEL_WIDTH = 15,
};

static const char red[] = "\033[1;31m";
static const char yellow[] = "\033[1;33m";
static const char bold[] = "\033[1m";
static const char faint[] = "\033[2m";

typedef struct printer {
    FILE *out;
    bool colour;
    arena scratch;
} printer;

/* @p style may be NULL. A newline may only end @p format; any other is escaped. */
__attribute__((format(printf, 3, 4))) static void put(printer *to, const char *style,
                                                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *const text = arena_format_list(&to->scratch, format, arguments);
    va_end(arguments);
    const bool ends_line = text_ends_with(format, "\n");
    text[strlen(text) - ends_line] = '\0';
    const bool styled = style && to->colour;
    fprintf(to->out, "%s%s%s%s", styled ? style : "", text_printable(&to->scratch, text),
            styled ? "\033[0m" : "", ends_line ? "\n" : "");
}

static void print_lines(printer *to, text_list lines)
{
    FOR_EACH (line, lines)
        put(to, NULL, "%s\n", line);
}

static void print_left_out(printer *to, size_t count, size_t limit, const char *what)
{
    if (count > limit)
        put(to, NULL, "haft: and %zu more %s; --format json lists all\n", count - limit, what);
}

static void print_frames(printer *to, const char *label, frame_span frames, size_t limit)
{
    for (size_t at = 0, next = 0; at < MIN(frames.count, limit); at = next) {
        /* A recursion is one line. */
        while (next < frames.count &&
               report_compare_frames(&frames.items[at], &frames.items[next]) == 0)
            next++;
        put(to, faint, "    %-*s %s%s\n", LABEL_WIDTH - 2, label,
            words_place(&to->scratch, &frames.items[at]),
            next > at + 1 ? arena_format(&to->scratch, " (%zu frames)", next - at) : "");
    }
}

static void print_clue(printer *to, const report_clue *clue)
{
    const char *label = arena_format(&to->scratch, "%s at", clue->role);
    put(to, NULL, "  %-*s ", LABEL_WIDTH, label);
    put(to, bold, "%s", words_place(&to->scratch, &clue->site->at));
    if (*clue->site->call)
        put(to, NULL, ", by %s", clue->site->call);
    char amount[HAFT_TEXT_LIMIT];
    put(to, NULL, "%s\n",
        haft_clue_amount(
            &(haft_clue){.kind = clue->kind, .count = clue->count, .bytes = clue->bytes}, amount));
    /* MPI's frames are shown, so that its errors do not look like the user's. */
    print_frames(to, "inside", clue->site->inside, INSIDE_LIMIT);
    print_frames(to, "called from", clue->site->callers, SIZE_MAX);
}

static void print_other_stacks(printer *to, const report_finding *finding)
{
    /* Stacks that differ only in what is not shown would all read the same. */
    if (finding->origins.count > 1 && !finding->origins.items[1]->site->callers.count)
        return;
    for (size_t index = 1; index < finding->origins.count && index < STACK_LIMIT; index++) {
        const report_finding *origin = finding->origins.items[index];
        put(to, NULL, "  %" PRIu64 " of them by another stack:\n", origin->count);
        print_frames(to, "called from", origin->site->callers, SIZE_MAX);
    }
    if (finding->origins.count > STACK_LIMIT) {
        const size_t more = finding->origins.count - STACK_LIMIT;
        put(to, NULL, "  and by %zu more stack%s\n", more, haft_plural(more));
    }
}

static void print_finding(printer *to, const report_finding *finding, const char *style)
{
    put(to, NULL, "haft%s: ", words_ranks(&to->scratch, "[", finding->shares, "]"));
    put(to, style, "%s", words_headline(&to->scratch, finding));
    if (finding->runtime)
        put(to, NULL, " (lost by %s)", finding->runtime);
    if (finding->baseline == BASELINE_NEW)
        put(to, NULL, " (new)");
    if (finding->baseline == BASELINE_GROWN)
        put(to, NULL, " (up from %" PRIu64 ")", finding->baseline_count);
    put(to, NULL, "\n");
    size_t held_lines = 0;
    FOR_EACH_AT (clue, finding->clues) {
        held_lines += report_clue_is_held(finding, clue);
        if (held_lines <= HELD_LIMIT)
            print_clue(to, clue);
        if (clue == finding->clues.items)
            print_other_stacks(to, finding);
    }
    if (held_lines > HELD_LIMIT)
        put(to, NULL, "  %s\n", words_holdings(&to->scratch, finding));
    arena_free(&to->scratch);
}

static void print_crashes(printer *to, crash_list crashes)
{
    FOR_FIRST (crash, crashes, MESSAGE_LIMIT) {
        const process_crash *const own = &crash.first->crash;
        put(to, NULL, "haft: ");
        put(to, red, "%s", words_crash(&to->scratch, &crash));
        put(to, NULL, "%s%s\n",
            crash.finding || !*own->cause ? ""
            : own->problem                ? " "
                                          : ": ",
            crash.finding ? "" : own->cause);
        if (crash.finding)
            print_finding(to, crash.finding, red);
        else
            print_clue(to, &(report_clue){.role = "crashed", .site = own->site, .kind = ""});
    }
    print_left_out(to, crashes.count, MESSAGE_LIMIT, "crashes");
}

static bool is_among(const report_finding *finding, crash_list crashes)
{
    FOR_FIRST (crash, crashes, MESSAGE_LIMIT)
        if (crash.finding == finding)
            return true;
    return false;
}

/* How the job ended, or what it is doing. Returns whether a crash explains its end, so that the
 * bytes held are beside the point. A lack of memory comes first, since it is often the cause of
 * one. */
static bool print_state(printer *to, const report *job, crash_list crashes)
{
    const process_usage *const blamed = crashes.count ? usage_first_to_blame(job->usage) : NULL;
    const bool lacked_memory = blamed && usage_is_out_of_memory(blamed);
    const bool is_explained = blamed && blamed->crash.site && !lacked_memory && !job->running;
    if (lacked_memory)
        print_lines(to, memory_state_lines(&to->scratch, job));
    print_crashes(to, crashes);
    if (is_explained && job->usage->processes.count > 1)
        put(to, NULL, "haft: processes: %s\n", words_states(&to->scratch, job->usage));
    if (!is_explained && !lacked_memory)
        print_lines(to, memory_state_lines(&to->scratch, job));
    return is_explained;
}

static void print_unfinished(printer *to, const report *job)
{
    if (job->observed && job->unfinished.count)
        put(to, NULL, "haft: these objects of MPI's were live, which need not be a leak\n");
    else if (job->cut_short && !job->observed)
        put(to, NULL,
            "haft: %zu process%s ended before the audit did, by an abort, a signal or a missing "
            "finalize%s\n",
            job->cut_short, job->cut_short == 1 ? "" : "es",
            job->unfinished.count ? "; what was live then need not be a leak" : "");
    else if (job->unfinished.count)
        put(to, NULL, "haft: what is live now is unfinished, and need not be a leak\n");
    FOR_FIRST (finding, job->unfinished, UNFINISHED_LIMIT)
        print_finding(to, finding, yellow);
    print_left_out(to, job->unfinished.count, UNFINISHED_LIMIT, "unfinished");
}

static void print_runtime_leaks(printer *to, const report *job)
{
    FOR_EACH (finding, job->runtime_leaks)
        print_finding(to, finding, yellow);
    if (job->lost_by_runtimes)
        put(to, NULL, "haft: %s\n", words_runtimes(&to->scratch, job));
}

static void print_gaps(printer *to, const report *job)
{
    FOR_FIRST (gap, job->unchecked, MESSAGE_LIMIT) {
        put(to, NULL, "haft%s: ", words_ranks(&to->scratch, "[", gap->shares, "]"));
        put(to, yellow, "unchecked");
        put(to, NULL, ": %s: %s\n", gap->what, gap->why);
    }
    print_left_out(to, job->unchecked.count, MESSAGE_LIMIT, "unchecked");
}

static void print_suppressions(printer *to, const report *job)
{
    FOR_EACH_AT (rule, job->suppressions) {
        put(to, NULL, "haft: %s:%zu: ", rule->file, rule->line);
        if (rule->hidden)
            put(to, NULL, "hid %" PRIu64, rule->hidden);
        else
            put(to, yellow, "unused suppression");
        put(to, NULL, ": %s\n", rule->text);
    }
}

static void print_summary(printer *to, const report *job)
{
    const size_t count = job->findings.count;
    put(to, NULL, "haft: ");
    if (!count && job->observed)
        put(to, bold, "%zu process%s recorded; nothing was checked for leaks or misuse",
            job->processes, job->processes == 1 ? "" : "es");
    else if (!count && !job->processes)
        put(to, bold, "nothing was audited");
    else
        put(to, bold, "%s%s finding%s in %zu process%s",
            count ? arena_format(&to->scratch, "%zu", count) : "no",
            job->has_baseline ? " new or grown" : "", haft_plural(count), job->processes,
            job->processes == 1 ? "" : "es");
    if (job->has_baseline)
        put(to, NULL, "; %zu known, %zu gone", job->known.count, job->fixed);
    if (job->suppressed)
        put(to, NULL, "; %" PRIu64 " suppressed", job->suppressed);
    if (job->processes && !report_is_final(job))
        put(to, yellow, "; the report is incomplete");
    put(to, NULL, "\n");
}

static printer printer_for(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return (printer){.out = out,
                     .colour = isatty(fileno(out)) && !(no_colour && *no_colour) &&
                               !(terminal && strcmp(terminal, "dumb") == 0)};
}

void render_finding(const report_finding *finding, FILE *out)
{
    printer to = printer_for(out);
    print_finding(&to, finding, red);
}

void render_state(const report *job, FILE *out)
{
    printer to = printer_for(out);
    arena memory = {0};
    print_state(&to, job, crashes_of(&memory, job));
    arena_free(&memory);
    arena_free(&to.scratch);
}

void render_text(const report *job, FILE *out)
{
    printer to = printer_for(out);
    arena memory = {0};
    const crash_list crashes = crashes_of(&memory, job);
    const bool is_explained = print_state(&to, job, crashes);
    FOR_EACH (finding, job->findings)
        if (!finding->printed && !is_among(finding, crashes))
            print_finding(&to, finding, red);
    arena_free(&memory);
    if (!is_explained || (job->unfinished.count && !job->observed))
        print_unfinished(&to, job);
    print_lines(&to, memory_peak_lines(&to.scratch, job));
    print_runtime_leaks(&to, job);
    print_suppressions(&to, job);
    print_gaps(&to, job);
    print_summary(&to, job);
    arena_free(&to.scratch);
}

void render_messages(const report *job, bool with_notes)
{
    printer to = {.out = stderr};
    const text_list lists[] = {with_notes ? job->notes : (text_list){0}, job->errors};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        FOR_FIRST (message, lists[list], MESSAGE_LIMIT)
            complain("%s", message);
        print_left_out(&to, lists[list].count, MESSAGE_LIMIT, "such messages");
    }
    arena_free(&to.scratch);
}
