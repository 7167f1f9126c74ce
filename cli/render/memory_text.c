/* Where the memory went, in a few lines of the text report. */
#include "cli/render/render.h"

#include "cli/render/gpu_text.h"
#include "cli/render/resident_text.h"
#include "cli/render/words.h"
#include "cli/support/text.h"
#include "cli/timeline/timeline.h"

enum {
    SHOWN_GROWTH = 20,
    SHOWN_CALLERS = 6,
    SHOWN_AT_PEAK = 5,
    SHOWN_AT_LOGGED_PEAK = 3,
    SMALL_SHARE = 100, /* a line that holds less than this part of the whole is not shown */
};

static const char *level_text(arena *from, level amount)
{
    return arena_format(from, "%s object%s%s%s", units_count(from, amount.objects),
                        haft_plural((uint64_t)amount.objects), amount.bytes ? ", " : "",
                        amount.bytes ? units_bytes(from, amount.bytes) : "");
}

static void add_process_lines(arena *from, const process_usage *process, text_list *out)
{
    for (size_t index = 0; index < USAGE_TOP_LINES && process->top[index].line; index++) {
        const holding *const held = &process->top[index].held;
        const char *const line = words_line(from, process->top[index].line->finding.site);
        if (process->top_is_of_peak) {
            if (held->at_peak.bytes >= process->heap.at_peak.bytes / SMALL_SHARE)
                TEXT_ADD(from, *out, "  %10s  at its peak  %s",
                         units_bytes(from, held->at_peak.bytes), line);
        } else if (held->live.bytes >= process->heap.live.bytes / SMALL_SHARE) {
            TEXT_ADD(from, *out, "  %10s %12s  %s", units_bytes(from, held->live.bytes),
                     words_rate(from, held->bytes_per_second), line);
        }
    }
}

static bool has_ended_in_order(const process_usage *process)
{
    return process->state == STATE_FINISHED || process->state == STATE_GONE;
}

static void add_process(arena *from, const usage *all, const process_usage *process, text_list *out)
{
    if (*words_evidence(from, process))
        TEXT_ADD(from, *out, "  %s", words_evidence(from, process));
    if (usage_is_out_of_memory(process))
        resident_add_refused_place(from, process, out);
    /* The host's lines and limits are no reason for a full device. */
    if (process->refused.bytes && strcmp(process->refused.kind, "memory") != 0)
        return;
    add_process_lines(from, process, out);
    if (process->has_heap && !usage_is_mostly_heap(process) && !has_ended_in_order(process))
        TEXT_ADD(from, *out,
                 "  most of it is not live heap, but static data, stacks, shared or mapped "
                 "files, or freed memory that the allocator keeps");
    if (process->limit != HAFT_LIMIT_HOST || process->seconds_left)
        TEXT_ADD(from, *out, "  %s%s", words_limit(from, process), words_time_left(from, process));
    const bool by_itself = process->state == STATE_CRASHED || process->aborted;
    if (!all->heaps && (!by_itself || process->limit != HAFT_LIMIT_HOST))
        TEXT_ADD(from, *out,
                 "  haft run --heap names the lines that hold the memory; --heap=sample "
                 "costs less");
}

text_list memory_state_lines(arena *from, const report *job)
{
    text_list out = {0};
    const usage *const all = job->usage;
    const process_usage *const largest = all ? usage_largest(all) : NULL;
    const bool card_was_full = gpu_add_full_card(from, job, &out);
    if (!largest || !largest->resident.count)
        return out;
    const process_usage *blamed = usage_first_to_blame(all);
    /* A missing finalize is no matter of memory. */
    if (blamed && blamed->state == STATE_EXITED && !blamed->aborted &&
        !usage_is_out_of_memory(blamed))
        blamed = NULL;
    if (blamed && card_was_full && blamed->refused.bytes &&
        strcmp(blamed->refused.kind, "memory") != 0)
        blamed = NULL;
    if (blamed) {
        TEXT_ADD(from, out, "haft: %s%s%s", words_end(from, blamed),
                 has_ended_in_order(blamed) ? "" : ", holding ",
                 has_ended_in_order(blamed) ? "" : words_held(from, all, blamed));
        add_process(from, all, blamed, &out);
    }
    if (job->running || (blamed && all->processes.count > 1))
        TEXT_ADD(from, out, "haft: processes: %s", words_states(from, all));
    if (blamed && *words_followers(from, all))
        TEXT_ADD(from, out, "  %s", words_followers(from, all));
    if (all->states[STATE_UNKNOWN])
        TEXT_ADD(
            from, out, "  unknown: %s",
            job->observed
                ? "its host has sent no figures of late, as when the whole job is killed or the "
                  "host is lost"
                : "the file system does not show whether a process on another host still runs");
    if (job->running ||
        (blamed && !has_ended_in_order(blamed) && usage_held(largest) > usage_held(blamed))) {
        TEXT_ADD(from, out, "haft: %s %s most: %s", words_process(from, largest),
                 largest->state == STATE_RUNNING ? "holds" : "held",
                 words_held(from, all, largest));
        if (blamed)
            add_process_lines(from, largest, &out);
        else
            add_process(from, all, largest, &out);
    }
    resident_add_lines(from, all, &out);
    return out;
}

static void add_growth(arena *from, const usage *all, const growing_line *line, text_list *out)
{
    const report_finding *const growth = &line->finding;
    const bool in_bytes = line->by == BY_BYTES;
    const char *const rate = words_rate(from, line->bytes_per_second);
    TEXT_ADD(from, *out, "haft%s: growth of %s from %s to %s%s%s%s; %s live %s",
             words_ranks(from, "[", growth->shares, "]"), growth->kind,
             words_amount(from, line->by, (int64_t)line->from),
             in_bytes && all->sampled ? "about " : "",
             in_bytes ? units_bytes(from, (int64_t)growth->bytes)
                      : level_text(from, (level){(int64_t)growth->count, (int64_t)growth->bytes}),
             *rate ? ", by " : "", *rate ? rate + 1 : "",
             words_amount(from, line->by, (int64_t)line->final),
             all->states[STATE_RUNNING] ? "now" : "at the end");
    source_site site = *growth->site;
    site.via.count = 0; /* all callers follow */
    TEXT_ADD(from, *out, "  created at      %s",
             in_bytes ? words_line(from, &site) : words_place(from, &site.at));
    FOR_FIRST (caller, site.callers, SHOWN_CALLERS)
        TEXT_ADD(from, *out, "    called from   %s", words_place(from, &caller));
}

static void add_heap(arena *from, const usage *all, text_list *out)
{
    const int64_t peak = all->heap.at_peak.bytes;
    const process_usage *const highest = usage_highest_peak(all);
    TEXT_ADD(from, *out, "haft: the heap peaked at %s%s%s%s", all->sampled ? "about " : "",
             units_bytes(from, peak),
             all->heaps > 1
                 ? arena_format(from, ", summed over %zu processes; %s in %s", all->heaps,
                                units_bytes(from, highest->heap.at_peak.bytes),
                                words_process(from, highest))
                 : "",
             all->sampled ? " (estimated from a sample of the blocks)" : "");
    FOR_FIRST (line, all->lines, SHOWN_AT_PEAK) {
        const int64_t bytes = line->held.at_peak.bytes;
        if (bytes > peak / SMALL_SHARE)
            TEXT_ADD(from, *out, "  %10s %3.0f%%  %s%s", units_bytes(from, bytes),
                     100 * (double)bytes / (double)peak, words_line(from, line->finding.site),
                     words_ranks(from, " [", line->finding.shares, "]"));
    }
    const heap_line *reserver = NULL;
    int64_t reserved = 0;
    FOR_EACH (line, all->lines) {
        /* A GPU's driver always reserves addresses for all of the host's and the cards' memory. */
        if (usage_is_in_driver(line->finding.site))
            continue;
        report_add_to(&reserved, line->held.untouched_bytes);
        if (!reserver || line->held.untouched_bytes > reserver->held.untouched_bytes)
            reserver = line;
    }
    if (reserver && reserved > peak)
        TEXT_ADD(from, *out, "  and %s reserved but untouched, most by %s",
                 units_bytes(from, reserved), words_line(from, reserver->finding.site));
}

static void add_logged_peak(arena *from, const timeline *line, text_list *out)
{
    TEXT_ADD(from, *out, "haft: a peak of %s%s; %s at the end", level_text(from, line->peak),
             line->logs.count > 1 ? arena_format(from, ", summed over %zu logs", line->logs.count)
                                  : "",
             level_text(from, line->line.now));
    /* MPI's objects have no size, so a job's bytes may all be in one or two sites. */
    const measure by =
        line->holders[BY_BYTES].count >= SHOWN_AT_LOGGED_PEAK ? BY_BYTES : BY_OBJECTS;
    FOR_FIRST (source, line->holders[by], SHOWN_AT_LOGGED_PEAK)
        TEXT_ADD(from, *out, "  %s: %s, from %s", source->kind->name,
                 level_text(from, source->at_peak[by]), words_place(from, &source->site->at));
}

text_list memory_peak_lines(arena *from, const report *job)
{
    const usage *const all = job->usage;
    text_list out = {0};
    if (!all)
        return out;
    FOR_FIRST (line, all->growth, SHOWN_GROWTH)
        add_growth(from, all, line, &out);
    if (all->growth.count > SHOWN_GROWTH)
        TEXT_ADD(from, out, "haft: and growth at %zu more lines; --format json lists all",
                 all->growth.count - SHOWN_GROWTH);
    gpu_add_peaks(from, job, &out);
    if (all->heaps)
        add_heap(from, all, &out);
    if (job->timeline && job->timeline->allocations)
        add_logged_peak(from, job->timeline, &out);
    return out;
}
