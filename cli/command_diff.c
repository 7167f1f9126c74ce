/* haft diff: the peaks of two runs side by side, then their lines, then whether a peak rose past
 * the limit. A limit that could not be applied never passes. */
#include "cli/request.h"

#include "base/parse.h"
#include "cli/diff/diff.h"
#include "cli/render/render.h"
#include "cli/support/status.h"
#include "cli/support/text.h"

#include <errno.h>
#include <inttypes.h>

/* By this much the resident memory of a process may differ between two runs of one program. */
#define RESIDENT_NOISE (INT64_C(4) << 20)

static const char *const titles[PEAK_KINDS] = {
    [PEAK_HEAPS] = "the heap",
    [PEAK_LARGEST_HEAP] = "the largest process's heap",
    [PEAK_LOGGED] = "the logged bytes",
    [PEAK_DEVICE] = "the most that a process held on a device",
    [PEAK_RESIDENT] = "the largest process's resident memory",
    [PEAK_HOST] = "the fullest host",
};

typedef struct comparison {
    report *job; /* for its memory and messages */
    run_figures old, new;
    const char *limit; /* as the user gave it, or NULL */
    double percent;    /* one of these two is the limit, and the other 0 */
    double bytes;
    text_list rows;
    text_list verdicts;
    bool is_judged; /* some peak was held against the limit */
} comparison;

static void parse_limit(comparison *all)
{
    const char *const number = all->limit + strspn(all->limit, " +");
    const size_t digits = strspn(number, "0123456789.");
    char *end;
    const double amount = strtod(arena_copy(&all->job->memory, number, digits), &end);
    const haft_span unit = haft_span_trimmed(number + digits, strlen(number + digits));
    const char *const one = arena_format(&all->job->memory, "1 %s", number + digits);
    uint64_t unit_bytes = 0;
    if (digits && !*end && !unit.length && amount > 0)
        refuse("--fail-above %s needs a unit, as in %s%% or %sM", all->limit, number, number);
    if (!digits || *end ||
        !(haft_span_is(unit, "%") ||
          haft_parse_number(haft_span_trimmed(one, strlen(one)), UINT64_MAX, &unit_bytes)))
        refuse("--fail-above takes a rise such as 10%%, 2.5%% or 200M, not '%s'", all->limit);
    all->percent = unit_bytes ? 0 : amount;
    all->bytes = amount * (double)unit_bytes;
}

static bool has_heap(const run_figures *run)
{
    return run->peaks[PEAK_HEAPS] != NO_FIGURE;
}

/* haft's own memory is resident too, and depends on what it was asked to do. */
static bool ran_alike(const comparison *all)
{
    return has_heap(&all->old) == has_heap(&all->new) &&
           all->old.is_sampled == all->new.is_sampled &&
           all->old.is_observed == all->new.is_observed;
}

static int64_t noise_of(const comparison *all, peak_kind kind)
{
    if (kind == PEAK_HOST)
        return RESIDENT_NOISE * (int64_t)MAX(all->new.processes / all->new.hosts, 1);
    return kind == PEAK_RESIDENT ? RESIDENT_NOISE : 0;
}

static void add_peak(comparison *all, int64_t old, int64_t new, const char *title)
{
    arena *const memory = &all->job->memory;
    TEXT_ADD(memory, all->rows, "  %10s %10s %10s  %s%s", units_bytes(memory, old),
             units_bytes(memory, new), change_text(memory, new - old), title,
             old && new != old
                 ? arena_format(memory, " (%+.1f%%)", 100 * (double)(new - old) / (double)old)
                 : "");
}

static void add_parts(comparison *all)
{
    FOR_EACH (new, all->new.parts)
        FOR_EACH (old, all->old.parts)
            if (strcmp(old.name, new.name) == 0 && imaxabs(new.bytes - old.bytes) > RESIDENT_NOISE)
                add_peak(all, old.bytes, new.bytes,
                         arena_format(&all->job->memory, "  of that, %s", new.name));
}

static void compare_peak(comparison *all, peak_kind kind)
{
    arena *const memory = &all->job->memory;
    const int64_t old = all->old.peaks[kind];
    const int64_t new = all->new.peaks[kind];
    const bool is_alone = MAX(all->old.processes, all->new.processes) == 1;
    if (old == NO_FIGURE || new == NO_FIGURE || (kind == PEAK_LARGEST_HEAP && is_alone))
        return;
    const bool is_estimate =
        kind <= PEAK_LARGEST_HEAP && (all->old.is_sampled || all->new.is_sampled);
    add_peak(all, old, new,
             arena_format(memory, "%s%s%s", titles[kind],
                          kind == PEAK_HEAPS && !is_alone ? ", summed over processes" : "",
                          is_estimate ? ", estimated" : ""));
    if (kind == PEAK_RESIDENT)
        add_parts(all);
    if (!all->limit || (kind >= PEAK_RESIDENT && !ran_alike(all)))
        return;
    all->is_judged = true;
    if (new - old > noise_of(all, kind) &&
        (double)(new - old) > all->bytes + all->percent *(double)old / 100)
        TEXT_ADD(memory, all->verdicts, "haft: %s rose from %s to %s, by more than %s",
                 titles[kind], units_bytes(memory, old), units_bytes(memory, new), all->limit);
}

/* Adds a note on each way in which the runs cannot be compared. Returns whether a rise can have
 * been missed for that. */
static bool note_gaps(comparison *all)
{
    const run_figures *const old = &all->old, *const new = &all->new;
    bool may_miss = new->shortfall || !all->is_judged;
    if (old->shortfall)
        report_note(all->job, "%s %s, so its peaks may be too low", old->name, old->shortfall);
    if (new->shortfall)
        report_note(all->job, "%s %s, so its peaks may be too low", new->name, new->shortfall);
    if (old->processes && new->processes && old->processes != new->processes)
        report_note(all->job, "%s has %zu processes and %s has %zu", old->name, old->processes,
                    new->name, new->processes);
    if (has_heap(old) != has_heap(new)) {
        report_note(all->job, "%s ran without --heap, so the heaps are not compared",
                    has_heap(old) ? new->name : old->name);
        may_miss = true;
    } else if (!old->lines.count && !new->lines.count) {
        report_note(all->job, "runs with --heap or of haft record would show the lines too");
    }
    if (all->limit && !ran_alike(all))
        report_note(
            all->job,
            "haft ran in two different ways, so the limit does not apply to resident memory");
    return may_miss;
}

static int print(comparison *all, int status)
{
    FOR_EACH (row, all->rows)
        puts(text_printable(&all->job->memory, row));
    FOR_EACH (verdict, all->verdicts)
        puts(text_printable(&all->job->memory, verdict));
    if (fflush(stdout) != 0 || ferror(stdout))
        report_error(all->job, "cannot write the comparison: %s", strerror(errno));
    render_messages(all->job, true);
    return all->job->errors.count ? REPORT_INCOMPLETE : status;
}

int command_diff(const request *asked)
{
    char *const *const names = asked->operands;
    if (!names[0] || !names[1] || names[2])
        refuse("haft diff takes the old run and the new one, each a folder or a JSON report");
    comparison all = {.job = asked->job, .limit = asked->fail_above};
    arena *const memory = &all.job->memory;
    if (all.limit)
        parse_limit(&all);
    if (!figures_read(all.job, names[0], &all.old) || !figures_read(all.job, names[1], &all.new))
        return print(&all, REPORT_INCOMPLETE);

    TEXT_ADD(memory, all.rows, "%-6s %5s %10s %10s", "Peaks:", "old", "new", "change");
    for (peak_kind kind = 0; kind < PEAK_KINDS; kind++)
        compare_peak(&all, kind);
    if (all.rows.count == 1) {
        all.rows.count = 0;
        report_error(all.job, "%s and %s have no figure of memory in common", names[0], names[1]);
    } else if (has_heap(&all.old) == has_heap(&all.new)) {
        lines_compare(memory, &all.old, &all.new, &all.rows);
    }
    const bool may_miss = note_gaps(&all);
    if (all.verdicts.count)
        return print(&all, DIFF_PAST_LIMIT);
    if (all.limit && may_miss)
        report_error(all.job, "these runs cannot show that nothing rose by more than %s",
                     all.limit);
    else if (all.limit)
        TEXT_ADD(memory, all.verdicts, "haft: no peak rose by more than %s", all.limit);
    return print(&all, EXIT_SUCCESS);
}
