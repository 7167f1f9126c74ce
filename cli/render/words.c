/* Phrases about findings, processes and their memory. */
#include "cli/render/words.h"

#include "cli/support/text.h"
#include "finding/text.h"

#include <inttypes.h>
#include <signal.h>
#include <time.h>

/* Another host's writes take up to half of this to reach a file server. */
#define STALE_NS UINT64_C(60000000000)

#define RANKS_WIDTH 60
#define SHOWN_VIA 2

const char *words_ranges(arena *from, share_list list)
{
    const report_share *shares = list.items;
    text_buffer text = {0};
    for (size_t first = 0, last = 0; first < list.count; first = ++last) {
        if (shares[first].rank < 0)
            continue;
        while (last + 1 < list.count && shares[last + 1].rank - 1 == shares[last].rank)
            last++;
        text_add_range(from, &text, shares[first].rank, shares[last].rank);
    }
    return arena_copy(from, text.items, text.count);
}

const char *words_holdings(arena *from, const report_finding *finding)
{
    report_clue sum = {0};
    size_t lines = 0;
    FOR_EACH_AT (clue, finding->clues) {
        if (!report_clue_is_held(finding, clue))
            continue;
        sum.count = report_sum(sum.count, clue->count);
        sum.bytes = report_sum(sum.bytes, clue->bytes);
        lines++;
    }
    return arena_format(from, "in all it holds %" PRIu64 ", %" PRIu64 " bytes, from %zu lines",
                        sum.count, sum.bytes, lines);
}

const char *words_runtimes(arena *from, const report *job)
{
    const char *names = "";
    FOR_EACH (name, job->leaky_runtimes)
        names = arena_format(from, "%s%s%s", names, *names ? ", " : "", name);
    return arena_format(from, "%s lost by %s is no finding%s",
                        units_bytes(from, (int64_t)job->lost_by_runtimes),
                        *names ? names : "MPI or other runtimes",
                        *names && !job->lists_runtime_leaks ? "; --runtime-leaks shows where" : "");
}

const char *words_ranks(arena *from, const char *before, share_list list, const char *after)
{
    const char *ranges = words_ranges(from, list);
    const char *const cut = strlen(ranges) > RANKS_WIDTH ? strchr(ranges + RANKS_WIDTH, ',') : NULL;
    if (cut)
        ranges = arena_format(from, "%.*s,... %zu in all", (int)(cut - ranges), ranges,
                              list.count - (list.items[0].rank == NO_RANK));
    return *ranges ? arena_format(from, "%srank%s %s%s", before, strpbrk(ranges, ",-") ? "s" : "",
                                  ranges, after)
                   : "";
}

const char *words_gap(arena *from, const report_gap *gap)
{
    return arena_format(from, "unchecked%s: %s: %s", words_ranks(from, " on ", gap->shares, ""),
                        gap->what, gap->why);
}

const char *words_place(arena *from, const source_frame *frame)
{
    const char *in = *frame->function ? " in " : "";
    if (*frame->file && frame->line)
        return arena_format(from, "%s:%" PRIu32 "%s%s", frame->file, frame->line, in,
                            frame->function);
    if (frame->offset && frame->absolute)
        return arena_format(from, "address 0x%" PRIx64 "%s%s", frame->offset,
                            *frame->module ? " in " : "", text_base_name(frame->module));
    if (frame->offset)
        return arena_format(from, "%s%s0x%" PRIx64 "%s%s", text_base_name(frame->module),
                            *frame->module ? "+" : "", frame->offset, in, frame->function);
    const char *place = *frame->file ? frame->file : text_base_name(frame->module);
    return *place || *in ? arena_format(from, "%s%s%s", place, *place ? in : "", frame->function)
                         : "an unknown place";
}

const char *words_headline(arena *from, const report_finding *finding)
{
    haft_finding sum = {
        finding->problem, finding->kind, finding->detail, finding->count, finding->bytes, NULL, 0};
    /* A leak's detail speaks of one process's objects, and would be wrong of the sum. */
    if (haft_problem_counts_objects(finding->problem))
        sum.detail = finding->from_memcheck ? "(found by Memcheck)" : "";
    char text[HAFT_TEXT_LIMIT];
    haft_headline(&sum, text);
    if (strcmp(finding->problem, "live") == 0 && *finding->kind)
        return arena_format(from, "unfinished%s", text + strlen("live of"));
    return arena_text(from, text);
}

const char *words_process(arena *from, const process_usage *process)
{
    if (process->rank != NO_RANK)
        return arena_format(from, "rank %" PRId32 " on %s", process->rank, process->host);
    return arena_format(from, "%s (pid %" PRId32 ") on %s", text_base_name(process->program),
                        process->pid, process->host);
}

const char *words_amount(arena *from, measure by, int64_t amount)
{
    return by == BY_BYTES ? units_bytes(from, amount) : units_count(from, amount);
}

const char *words_line(arena *from, const source_site *site)
{
    if (*site->label && !site->frames.count)
        return site->label;
    const char *text = words_place(from, &site->at);
    if (usage_is_in_call(site))
        text = arena_format(from, "%s, inside %s", text, site->call);
    if (*site->label)
        text = arena_format(from, "%s, \"%s\"", text, site->label);
    /* Those in between are mostly further layers of the allocator. */
    for (size_t index = site->via.count - MIN(site->via.count, SHOWN_VIA); index < site->via.count;
         index++) {
        const source_frame *const caller = &site->via.items[index];
        text = arena_format(from, "%s, from %s", text,
                            !caller->line && *caller->function ? caller->function
                                                               : words_place(from, caller));
    }
    return site->has_other_callers ? arena_format(from, "%s, from other callers", text) : text;
}

const char *words_rate(arena *from, double bytes_per_second)
{
    const double size = bytes_per_second < 0 ? -bytes_per_second : bytes_per_second;
    const bool slow = size < 16 * 1024;
    const double amount = slow ? 60 * size : size;
    if (amount < 1024 || amount > 0x1p62)
        return "";
    return arena_format(from, "%c%s/%s", bytes_per_second < 0 ? '-' : '+',
                        units_bytes(from, (int64_t)amount), slow ? "min" : "s");
}

const char *words_limit(arena *from, const process_usage *process)
{
    static const char *const phrases[HAFT_LIMIT_KINDS] = {
        [HAFT_LIMIT_CGROUP] = "its cgroup allows",
        [HAFT_LIMIT_ADDRESS_SPACE] = "ulimit -v allows",
        [HAFT_LIMIT_DATA] = "ulimit -d allows",
        [HAFT_LIMIT_HOST] = "its host has",
    };
    const haft_limit_kind kind = process->limit;
    const char *const by =
        process->sharers > 1 ? arena_format(from, " by %zu processes", process->sharers) : "";
    return arena_format(from, "%s %s%s, of the %s that %s", units_bytes(from, process->used[kind]),
                        kind == HAFT_LIMIT_ADDRESS_SPACE ? "of address space" : "in use", by,
                        units_bytes(from, process->limits[kind]), phrases[kind]);
}

const char *words_time_left(arena *from, const process_usage *process)
{
    return process->seconds_left
               ? arena_format(from, "; full in %s at this rate",
                              units_time(from, (uint64_t)(1e9 * process->seconds_left)))
               : "";
}

const char *words_held(arena *from, const usage *all, const process_usage *process)
{
    const char *const heap = arena_format(from, "%s%s of heap, ", all->sampled ? "about " : "",
                                          units_bytes(from, process->heap.live.bytes));
    const char *const rate = words_rate(from, usage_rate(process));
    const uint64_t now_ns = (uint64_t)time(NULL) * 1000000000;
    const uint64_t seen_ns = report_sum(process->started_ns, usage_lifetime_ns(process));
    const char *const age =
        state_may_run(process->state) && now_ns > seen_ns + STALE_NS
            ? arena_format(from, ", as of %s ago", units_time(from, now_ns - seen_ns))
            : "";
    return arena_format(from, "%s%s resident%s%s%s", process->has_heap ? heap : "",
                        units_bytes(from, history_latest(&process->resident)),
                        *rate == '+' ? ", growing by " : "", *rate == '+' ? rate + 1 : "", age);
}

/* sigabbrev_np needs glibc 2.32. NULL for a signal that seldom ends a process. */
static const char *signal_name(int number)
{
#define ROW(name) [SIG##name] = #name
    static const char *const names[] = {
        ROW(HUP),  ROW(INT),    ROW(QUIT), ROW(ILL),  ROW(TRAP), ROW(ABRT), ROW(BUS),  ROW(FPE),
        ROW(KILL), ROW(USR1),   ROW(SEGV), ROW(USR2), ROW(PIPE), ROW(ALRM), ROW(TERM), ROW(XCPU),
        ROW(XFSZ), ROW(VTALRM), ROW(PROF), ROW(IO),   ROW(PWR),  ROW(SYS)};
    return (size_t)number < COUNT_OF(names) ? names[number] : NULL;
}

const char *words_end(arena *from, const process_usage *process)
{
    static const char *const verbs[STATES] = {[STATE_FINISHED] = "ended itself",
                                              [STATE_RUNNING] = "is still running",
                                              [STATE_UNKNOWN] = "was last seen",
                                              [STATE_GONE] = "ended",
                                              [STATE_ENDED] = "ended early; it was last seen",
                                              [STATE_EXITED] = "exited early",
                                              [STATE_KILLED] = "was killed",
                                              [STATE_CRASHED] = "crashed"};
    const char *const name = signal_name(process->signal);
    const char *const signal =
        name ? arena_format(from, " %s SIG%s", process->state == STATE_KILLED ? "by" : "with", name)
             : "";
    const char *const place =
        process->crash.site
            ? arena_format(from, " at %s,", words_place(from, &process->crash.site->at))
            : "";
    const uint64_t lifetime_ns = usage_lifetime_ns(process); /* 0 before the first sample */
    return arena_format(from, "%s %s%s%s after %s", words_process(from, process),
                        process->aborted ? "called MPI_Abort" : verbs[process->state], signal,
                        place, lifetime_ns ? units_time(from, lifetime_ns) : "a moment");
}

const char *words_crash(arena *from, const job_crash *crash)
{
    const process_usage *const first = crash->first;
    const char *who = words_process(from, first);
    if (crash->processes > 1)
        who = crash->shares.count == crash->processes && crash->shares.items->rank != NO_RANK
                  ? words_ranks(from, "", crash->shares, "")
                  : arena_format(from, "%zu processes", crash->processes);
    const uint64_t lifetime = usage_lifetime_ns(first); /* 0 if its file was made for the crash */
    return arena_format(from, "%s crashed with SIG%s%s%s", who, signal_name(first->signal) ?: "?",
                        lifetime ? " after " : "", lifetime ? units_time(from, lifetime) : "");
}

const char *words_whole_crash(arena *from, const job_crash *crash)
{
    const process_crash *const own = &crash->first->crash;
    return arena_format(from, "%s, at %s%s%s%s%s", words_crash(from, crash),
                        words_place(from, &own->site->at), *own->cause ? ": " : "",
                        own->problem ?: "", own->problem ? " " : "", own->cause);
}

const char *words_evidence(arena *from, const process_usage *process)
{
    if (process->oom_kill)
        return "out of memory: the kernel counted a kill for lack of it in this cgroup";
    if (!usage_is_out_of_memory(process))
        return "";
    const refused_block refused = process->refused;
    const bool is_plain = strcmp(refused.kind, "memory") == 0;
    if (refused.bytes == INT64_MAX)
        return "out of memory: an allocation was refused whose size is negative, or has overflowed";
    return arena_format(from, "out of memory: an allocation of %s%s%s was refused",
                        units_bytes(from, refused.bytes), is_plain ? "" : " of ",
                        is_plain ? "" : refused.kind);
}

const char *words_followers(arena *from, const usage *all)
{
    const share_list ranks = usage_followers(from, all);
    return ranks.count ? arena_format(from, "%s only followed %s", words_ranks(from, "", ranks, ""),
                                      words_process(from, usage_first_to_blame(all)))
                       : "";
}

const char *words_scheduler(arena *from, const usage *all)
{
    const process_usage *const highest = all->highest_resident;
    const host_usage *const host = all->fullest_host;
    if (!highest)
        return "";
    const char *const peak = units_bytes(from, highest->peak_resident);
    const char *const who = words_process(from, highest);
    const char *const start = !all->states[STATE_RUNNING] && !usage_first_to_blame(all)
                                  ? "memory to ask for:"
                                  : "memory to ask for, if it needs no more than so far:";
    if (all->processes.count == 1 &&
        host->peak_bytes - highest->peak_resident <= highest->peak_resident / 20)
        return arena_format(from, "%s %s, the peak of %s", start, peak, who);
    return arena_format(from, "%s %s for the largest %s, %s; %s%s for the fullest host, %s", start,
                        peak, highest->rank == NO_RANK ? "process" : "rank", who,
                        host->is_measured ? "" : "at least ", units_bytes(from, host->peak_bytes),
                        host->name);
}

const char *words_states(arena *from, const usage *all)
{
    const char *text = "";
    for (process_state state = 0; state < STATES; state++)
        if (all->states[state])
            text = arena_format(from, "%s%s%s %s", text, *text ? ", " : "",
                                units_count(from, (int64_t)all->states[state]), state_name(state));
    return text;
}
