/* Delivery of findings. One that arises under a lock waits in its thread's queue, so that hooks,
 * the terminal and the disk are only ever reached with no lock held. */
#include "finding/report.h"

#include "base/backend.h"
#include "base/options.h"
#include "base/section.h"
#include "finding/record/event_log.h"
#include "finding/record/store.h"
#include "finding/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

/* A finding that waits for its thread to drop its locks, with room for what it points to. */
typedef struct waiting {
    struct waiting *prev, *next;
    const haft_scope *scope;
    haft_finding finding;
    haft_clue clues[HAFT_CLUE_LIMIT];
    char detail[HAFT_DETAIL_LIMIT];
} waiting;

static haft_lock hook_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static haft_hook process_hook;
static _Atomic uint64_t finding_count;
static atomic_bool started;

static HAFT_THREAD_LOCAL waiting *queue;
static HAFT_THREAD_LOCAL bool in_hook;

void haft_set_hook(haft_scope *scope, haft_hook hook)
{
    haft_lock_take(&hook_lock);
    *(scope ? &scope->hook : &process_hook) = hook;
    haft_lock_drop(&hook_lock);
}

void haft_set_finding_hook(haft_finding_hook *hook, void *argument)
{
    haft_set_hook(NULL, (haft_hook){hook, argument});
}

void haft_set_rank(int32_t rank)
{
    haft_rank_choose(rank);
}

uint64_t haft_finding_count(void)
{
    return atomic_load(&finding_count);
}

/* Misuses are counted by problem, kind and site, so that one in a loop is printed once. */
typedef struct occurrences {
    const char *problem;
    const char *kind;
    const haft_site *site;
    const haft_site *store; /* of a bad write that was caught in the act, which is news */
    _Atomic uint64_t seen;
    _Atomic uint64_t held_back; /* repeats that would have been printed */
} occurrences;

static haft_intern_table counted_misuses;

static void forget_the_parents(void)
{
    atomic_store(&finding_count, 0);
    for (uint32_t number = 1; number <= counted_misuses.count; number++) {
        occurrences *const each = haft_numbered(&counted_misuses, number, sizeof *each);
        each->seen = each->held_back = 0;
    }
}

/* NULL for a finding without a site, or when there is no memory. */
static occurrences *occurrences_of(const haft_finding *finding)
{
    if (finding->clue_count == 0)
        return NULL;
    const haft_clue *const last = &finding->clues[finding->clue_count - 1];
    const occurrences none = {haft_name_keep(finding->problem),
                              haft_name_keep(finding->kind),
                              finding->clues[0].site,
                              strcmp(last->role, HAFT_ROLE_WRITTEN) == 0 ? last->site : NULL,
                              0,
                              0};
    if (!none.problem || !none.kind)
        return NULL;
    return haft_entry_of(&counted_misuses, &none, offsetof(occurrences, seen), sizeof none);
}

void haft_report_repeats(void)
{
    for (uint32_t number = 1; number <= counted_misuses.count; number++) {
        occurrences *const each = haft_numbered(&counted_misuses, number, sizeof *each);
        const uint64_t repeats = atomic_exchange(&each->held_back, 0);
        atomic_store(&each->seen, 0);
        char site[HAFT_TEXT_LIMIT];
        if (repeats)
            haft_print_line("%s of %s happened %" PRIu64 " more time%s at %s", each->problem,
                            each->kind, repeats, haft_plural(repeats),
                            haft_site_text(each->site, site));
    }
}

__attribute__((constructor(101))) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_FINDING, .in_child = forget_the_parents};
    haft_fork_watch(&hooks);
}

/* Says whether the finding is still to be printed. */
static bool call_hook(const haft_scope *scope, const haft_finding *finding)
{
    haft_lock_take(&hook_lock);
    const haft_hook hook = scope && scope->hook.function ? scope->hook : process_hook;
    haft_lock_drop(&hook_lock);
    if (!hook.function || in_hook)
        return true;
    HAFT_UNCANCELLABLE; /* the hook may print, from within a free */
    in_hook = true;
    const bool print = hook.function(finding, hook.argument);
    in_hook = false;
    return print;
}

static void stop_if_wanted(void)
{
    if (haft_option_value(HAFT_OPTION_ON_ERROR) != HAFT_ON_ERROR_ABORT)
        return;
    haft_log_close();
    abort();
}

/* Counts and saves a finding, and passes it to the hook. Returns whether it belongs on the
 * terminal, and then prints it if @p print. */
static bool publish(const haft_scope *scope, const haft_finding *given, bool first, bool print)
{
    haft_finding finding = *given;
    char detail[HAFT_DETAIL_LIMIT];
    if (scope) {
        const int room = (int)(sizeof detail - sizeof " in scope " - strlen(scope->name));
        snprintf(detail, sizeof detail, "%.*s%sin scope %s", room, given->detail,
                 given->detail[0] ? " " : "", scope->name);
        finding.detail = detail;
    }
    atomic_fetch_add(&finding_count, 1);
    const bool saved = haft_store_finding(&finding, first);
    const bool wanted =
        call_hook(scope, &finding) && (haft_option_value(HAFT_OPTION_PRINT) || !saved);
    if (wanted && print)
        haft_print_finding(&finding);
    return wanted;
}

static void deliver(const haft_scope *scope, const haft_finding *finding)
{
    occurrences *const counted = occurrences_of(finding);
    const bool first = !counted || atomic_fetch_add(&counted->seen, 1) == 0;
    if (publish(scope, finding, first, first) && !first)
        atomic_fetch_add(&counted->held_back, 1);
    stop_if_wanted();
}

/* Room for one waiting finding, so that the first needs no malloc: a long overrun, which is what it
 * may be about, can have destroyed malloc's own records. */
static waiting reserve;
static atomic_bool reserve_taken;

static void deliver_waiting(void)
{
    if (haft_lock_any_held())
        return;
    haft_deferred_work = NULL;
    const int saved_errno = errno;
    waiting *oldest = queue;
    queue = NULL;
    while (oldest) {
        waiting *const next = oldest->next;
        deliver(oldest->scope, &oldest->finding);
        if (oldest == &reserve)
            atomic_store(&reserve_taken, false);
        else
            haft_raw_free(oldest);
        oldest = next;
    }
    stop_if_wanted(); /* for one that could not be held */
    errno = saved_errno;
}

static void hold(const haft_scope *scope, const haft_finding *finding)
{
    haft_deferred_work = deliver_waiting;
    /* Past fault injection: a test that fails allocations still wants its hook called. */
    waiting *const copy = atomic_exchange(&reserve_taken, true)
                              ? haft_backend_get()->allocate(sizeof *copy)
                              : &reserve;
    if (!copy) { /* printing needs no memory, so the finding is not lost */
        atomic_fetch_add(&finding_count, 1);
        haft_print_finding(finding);
        return;
    }
    copy->scope = scope;
    copy->finding = *finding;
    copy->finding.clue_count = (uint32_t)haft_min(finding->clue_count, HAFT_CLUE_LIMIT);
    for (uint32_t i = 0; i < copy->finding.clue_count; i++)
        copy->clues[i] = finding->clues[i];
    snprintf(copy->detail, sizeof copy->detail, "%s", finding->detail);
    copy->finding.clues = copy->clues;
    copy->finding.detail = copy->detail;
    DL_APPEND(queue, copy);
}

void haft_report_in(const haft_scope *scope, const haft_finding *finding)
{
    const int saved_errno = errno;
    if (haft_lock_any_held())
        hold(scope, finding);
    else
        deliver(scope, finding);
    errno = saved_errno;
}

void haft_report_misuse(const haft_scope *scope, const char *problem, const char *kind,
                        const haft_clue clues[static HAFT_MISUSE_CLUES], const char *format, ...)
{
    char detail[HAFT_DETAIL_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    haft_clue known[HAFT_MISUSE_CLUES];
    uint32_t count = 0;
    for (size_t i = 0; i < HAFT_MISUSE_CLUES; i++)
        if (clues[i].site)
            known[count++] = clues[i];
    haft_report_in(scope, &(haft_finding){problem, kind, detail, 1, 0, known, count});
}

bool haft_report_group(const haft_scope *scope, const haft_finding *finding, bool print)
{
    return publish(scope, finding, true, print);
}

void haft_report_end(const char *summary, bool fatal)
{
    if (summary && haft_option_value(HAFT_OPTION_PRINT))
        haft_print_line("%s", summary);
    if (fatal)
        stop_if_wanted();
}

static void report_setting(const char *sentence)
{
    haft_report_misuse(NULL, "setting", "", HAFT_CLUES({0}), "%s", sentence);
}

void haft_start(void)
{
    if (haft_likely(haft_started()))
        return;
    haft_options_fix();
    if (!atomic_exchange(&started, true))
        haft_options_check_environment(report_setting);
}

bool haft_started(void)
{
    return atomic_load(&started);
}
