/* Gives the watches their turns. Each has a rank, and the four highest are on the watchpoints.
 *
 * A new watch's rank is its lead. Each tick takes one from the ranks of those that were set, and a
 * rank that would not stay above 0 becomes the lowest of all. So the leads run out, and then all go
 * round. The tick runs only while there are watches.
 *
 * A change of turns takes some 40 microseconds, and a short test needs as many of them as a long
 * run. So for the watches without a lead, turns begin short and grow with the time run. */
#include "audit/fault/watch.h"

#include "audit/fault/instruction.h"
#include "audit/fault/perf.h"
#include "audit/fault/signals.h"
#include "audit/memory/context.h"
#include "audit/start.h"
#include "base/pages.h"
#include "base/section.h"

#include <errno.h>
#include <sched.h>
#include <time.h>

enum {
    ROOM = 448,
    SEASON_NANOSECONDS = 1 << 24,
    YEAR_NANOSECONDS = 1 << 29,
    ALLOWANCE_NANOSECONDS = 200000000,
    HIT_NANOSECONDS = 20000,
    WASTE_WEIGHT = 16, /* so that an allowance costs at most a sixteenth of itself */
    SURE_TURNS = 2,    /* of a watch with a lead; the first may be cut short */
    FIRST_TURN_NANOSECONDS = 60000,
    TURN_GROWTH = 48, /* each turn is longer than the last by this share */
    LONGEST_TURN_NANOSECONDS = 4 * AUDIT_TICK_NANOSECONDS,
    PROLONGED_NANOSECONDS = 40000000,
    MOST_PROLONGINGS = 4, /* in a row; one more is earned in so many years */
    CREDIT_NANOSECONDS = 6000000,
    LOCK_TRIES = 100,
    MOST_OPENINGS = 16, /* for a program that keeps closing all descriptors */
};

typedef struct entry {
    audit_watch watch;
    int64_t rank;
    uint64_t number; /* rises with each that is added; 0 if the entry is free */
    uint32_t turns;
    bool ended;
    bool is_set;
} entry;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_TABLE);
static entry *entries; /* in pages that the leak check does not search, or they would hide leaks */
static entry *on_watchpoint[AUDIT_WATCHPOINTS];
static uint32_t entries_end; /* those from here on are free */
static int64_t lowest_rank;

/* The time that watchpoints may still be set out of season: for watches without a lead, and with.
 */
static int64_t allowance[2] = {ALLOWANCE_NANOSECONDS, ALLOWANCE_NANOSECONDS};

/* Most code is not slowed by a watchpoint. So watches without a lead also stay set while this is
 * positive: it is the time that they may still waste. Each season renews it, so that the ranks of a
 * program that is slowed all lose their time together. */
static int64_t credit;
static uint32_t prolongings_left = MOST_PROLONGINGS;
static uint32_t tickings; /* how often the ordinary tick has begun anew */

static bool is_open, is_ticking, is_ticking_quickly;
static uint64_t turn_length = FIRST_TURN_NANOSECONDS; /* of the watches without a lead */
static const char *refusal;

static uint64_t coarse_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool audit_watch_in_season(void)
{
    return coarse_time() % YEAR_NANOSECONDS < SEASON_NANOSECONDS;
}

bool audit_watch_leads_are_cheap(void)
{
    return __atomic_load_n(&allowance[1], __ATOMIC_RELAXED) > 0;
}

static int64_t *allowance_of(const entry *each)
{
    return &allowance[each->watch.lead > 0];
}

/* Counts time that the program has lost to watchpoints. */
static void charge(bool has_lead, int64_t wasted)
{
    credit -= has_lead ? 0 : wasted;
    allowance[has_lead] -= WASTE_WEIGHT * wasted;
}

static bool may_be_set(const entry *each, bool in_season)
{
    return each->number && !each->ended &&
           (in_season || *allowance_of(each) > 0 ||
            (each->watch.lead ? each->turns < SURE_TURNS : credit > 0));
}

static bool goes_before(const entry *one, const entry *other)
{
    return !other ||
           (one->rank != other->rank ? one->rank > other->rank : one->number > other->number);
}

/* The events are closed, or are the parent's. The next watch opens new ones. */
static void lose_events(void)
{
    audit_perf_close();
    is_open = is_ticking = is_ticking_quickly = false;
    memset(on_watchpoint, 0, sizeof on_watchpoint);
    for (uint32_t i = 0; i < entries_end; i++)
        entries[i].is_set = false;
}

/* Puts @p next, which may be NULL, in place of what @p watchpoint has. */
static void set(uint32_t watchpoint, entry *next)
{
    const bool has_lead = (next ?: on_watchpoint[watchpoint])->watch.lead;
    if (on_watchpoint[watchpoint])
        on_watchpoint[watchpoint]->is_set = false;
    on_watchpoint[watchpoint] = next;
    if (next) {
        if (next->watch.move)
            next->watch.move(&next->watch);
        next->is_set = true;
    }
    const uint64_t before = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    if (!(next ? audit_perf_watch(watchpoint, next->watch.start, next->watch.length,
                                  next->watch.only_stores)
               : audit_perf_unwatch(watchpoint)))
        lose_events();
    /* That is measured, since it grows with the number of threads. */
    charge(has_lead, (int64_t)(haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before));
}

/* Sets the highest watches that may be set, and no others. */
static void arrange(void)
{
    const bool in_season = audit_watch_in_season();
    while (is_open) {
        entry *best = NULL;
        for (entry *each = entries; each < entries + entries_end; each++)
            if (!each->is_set && may_be_set(each, in_season) && goes_before(each, best))
                best = each;
        uint32_t worst = 0;
        bool must_go = false;
        for (uint32_t i = 0; i < AUDIT_WATCHPOINTS && !must_go; i++) {
            const entry *each = on_watchpoint[i];
            must_go = each && !may_be_set(each, in_season);
            if (must_go || (on_watchpoint[worst] && goes_before(on_watchpoint[worst], each)))
                worst = i;
        }
        if (!must_go && !(best && goes_before(best, on_watchpoint[worst])))
            return;
        set(worst, best);
    }
}

static void end_turn(uint32_t watchpoint)
{
    entry *const each = on_watchpoint[watchpoint];
    each->rank = each->rank > 1 ? each->rank - 1 : --lowest_rank;
    if (each->watch.move)
        set(watchpoint, NULL);
}

static bool turns_are_quick(void)
{
    return turn_length < AUDIT_TICK_NANOSECONDS / 2;
}

static void end_turns_without_lead(void)
{
    for (uint32_t i = 0; i < AUDIT_WATCHPOINTS; i++)
        if (on_watchpoint[i] && !on_watchpoint[i]->watch.lead)
            end_turn(i);
    turn_length = haft_min(turn_length + turn_length / TURN_GROWTH, LONGEST_TURN_NANOSECONDS);
}

static void quick_tick(void)
{
    end_turns_without_lead();
    arrange();
    is_ticking_quickly = turns_are_quick() && entries_end > 0;
    audit_perf_set_quick_tick(is_ticking_quickly ? turn_length : 0);
    tickings += !is_ticking_quickly;
}

/* What watchpoints slow is the processor's own copying and clearing, which the kernel also uses. A
 * tick that falls due in the kernel does not come, so the next one is late. */
static bool was_slowed(const audit_signal *signal)
{
    static HAFT_THREAD_LOCAL uint64_t last;
    static HAFT_THREAD_LOCAL uint32_t last_ticking;
    const uint64_t now = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    const bool is_late = last_ticking == tickings && now - last > 3UL * AUDIT_TICK_NANOSECONDS / 2;
    last = now;
    last_ticking = tickings;
    return is_late || audit_is_copying(signal);
}

static void tick(const audit_signal *signal)
{
    const bool is_slowed = !is_ticking_quickly && was_slowed(signal);
    /* Each busy thread has ticks of its own. */
    static uint64_t last;
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    if (now - last < 3UL * AUDIT_TICK_NANOSECONDS / 4) {
        if (is_ticking_quickly)
            quick_tick();
        return;
    }
    last = now;
    static uint64_t year;
    const uint64_t this_year = coarse_time() / YEAR_NANOSECONDS;
    const bool is_new_year = year != this_year;
    year = this_year;
    if (is_new_year) {
        credit = CREDIT_NANOSECONDS;
        prolongings_left += prolongings_left < MOST_PROLONGINGS && year % MOST_PROLONGINGS == 0;
    }
    bool was_set[2] = {false, false};
    for (uint32_t i = 0; i < AUDIT_WATCHPOINTS; i++) {
        entry *each = on_watchpoint[i];
        if (!each)
            continue;
        was_set[each->watch.lead > 0] = true;
        each->turns++;
        if (each->watch.lead)
            end_turn(i);
    }
    static uint64_t in_this_turn;
    if (was_set[0] && (in_this_turn += AUDIT_TICK_NANOSECONDS) >= turn_length) {
        in_this_turn = 0;
        end_turns_without_lead();
    }
    for (uint32_t i = 0; i < HAFT_COUNT_OF(allowance); i++) {
        allowance[i] -= was_set[i] ? AUDIT_TICK_NANOSECONDS : 0;
        charge(i, was_set[i] && is_slowed ? AUDIT_TICK_NANOSECONDS : 0);
    }
    if (was_set[0] || was_set[1] || is_new_year)
        arrange();
    if (entries_end == 0 && is_open)
        is_ticking = !audit_perf_set_ticking(false);
}

static void hit(const audit_signal *signal)
{
    const entry *told = NULL;
    for (uint32_t i = 0; i < AUDIT_WATCHPOINTS; i++) {
        entry *each = on_watchpoint[i];
        if (!each || each->watch.start != signal->info->si_addr)
            continue;
        /* Two watches of one block may meet, and one access is to count once. */
        if (told && each->watch.context && told->watch.context == each->watch.context) {
            each->ended = told->ended;
            continue;
        }
        told = each;
        charge(each->watch.lead, HIT_NANOSECONDS);
        each->ended = !each->watch.handler(&each->watch, signal);
        if (!each->ended && each->watch.main_byte && each->watch.length > 1 &&
            audit_is_copying(signal)) {
            each->watch.start = each->watch.main_byte;
            each->watch.length = 1;
            set(i, each);
        }
    }
    arrange();
}

/* A signal handler must not wait for good: this very thread may be half way into a lock. */
static bool try_lock(int tries)
{
    if (haft_lock_any_held())
        return false;
    for (; !haft_lock_try(&lock); sched_yield())
        if (--tries == 0)
            return false;
    return true;
}

static bool claim(const audit_signal *signal)
{
    const audit_trap trap = audit_perf_trap(signal->info);
    if (trap < AUDIT_TRAP_TICK || !try_lock(trap == AUDIT_TRAP_HIT ? LOCK_TRIES : 1))
        return trap != AUDIT_TRAP_OTHER;
    if (trap == AUDIT_TRAP_HIT)
        hit(signal);
    else
        tick(signal);
    haft_lock_drop(&lock);
    return true;
}

static void end_all_in_child(void)
{
    lose_events();
    for (uint32_t i = 0; i < entries_end; i++)
        entries[i].ended = true;
}

static void open_events(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_TABLE, .in_child = end_all_in_child};
    static uint32_t openings;
    if (openings++ == 0) {
        haft_fork_watch(&hooks);
        audit_signals_claim(SIGTRAP, claim);
    }
    refusal = !audit_signals_handled ? "haft cannot handle signals in this process"
              : openings > MOST_OPENINGS
                  ? "the program closes the descriptors of haft's watchpoints"
                  : audit_perf_open();
    is_open = !refusal;
}

static bool are_wanted(void)
{
    return audit_signals_handled && haft_option_value(HAFT_OPTION_CHECK_ACCESSES) &&
           haft_option_value(HAFT_OPTION_WATCHPOINTS);
}

bool audit_watches_are_expected(void)
{
    return are_wanted() &&
           (haft_option_value(HAFT_OPTION_BUFFERS) || audit_heap.mode == AUDIT_HEAP_EXACT);
}

/* Threads inherit the events, so they are opened before there are any. */
__attribute__((constructor)) static void open_early(void)
{
    const int saved_errno = errno;
    haft_lock_take(&lock);
    if (!is_open && audit_watches_are_expected())
        open_events();
    haft_lock_drop(&lock);
    errno = saved_errno;
}

/* Also starts the tick. */
static bool has_events(void)
{
    static bool refusal_recorded;
    if (!is_open && !refusal && are_wanted())
        open_events();
    if (refusal && !refusal_recorded)
        haft_store_unchecked(HAFT_GAP_PARTIAL, "the reads and writes that only watchpoints see",
                             "%s", refusal);
    refusal_recorded = refusal;
    tickings += !is_ticking;
    if (is_open && !is_ticking && !(is_ticking = audit_perf_set_ticking(true)))
        lose_events();
    return is_open;
}

audit_watch_id audit_watch_add(const audit_watch *watch)
{
    static uint64_t added;
    const int saved_errno = errno;
    haft_lock_take(&lock);
    uint32_t place = 0;
    entries = entries ?: haft_pages_keep(ROOM * sizeof *entries);
    while (entries && place < ROOM && entries[place].number)
        place++;
    const bool has_room = entries && place < ROOM;
    if (has_room) /* this may only find that the program has closed the descriptors */
        has_events();
    const bool accepted = has_room && has_events();
    if (accepted) {
        entries[place] = (entry){
            .watch = *watch, .rank = watch->move ? --lowest_rank : watch->lead, .number = ++added};
        entries_end = (uint32_t)haft_max(entries_end, place + 1);
        if (may_be_set(&entries[place], audit_watch_in_season()))
            arrange();
        if (!is_open && has_events())
            arrange();
        if (!watch->lead && turns_are_quick() && !is_ticking_quickly)
            is_ticking_quickly = audit_perf_set_quick_tick(turn_length);
    }
    haft_lock_drop(&lock);
    errno = saved_errno;
    return accepted ? place + 1 : 0;
}

void audit_watch_remove(audit_watch_id id)
{
    if (!id)
        return;
    const int saved_errno = errno;
    haft_lock_take(&lock);
    entries[id - 1].number = 0;
    if (entries[id - 1].is_set)
        arrange();
    while (entries_end > 0 && !entries[entries_end - 1].number)
        entries_end--;
    haft_lock_drop(&lock);
    errno = saved_errno;
}

void audit_watch_prolong(void)
{
    haft_lock_take(&lock);
    if (allowance[0] < PROLONGED_NANOSECONDS / 2 && prolongings_left > 0) {
        prolongings_left--;
        allowance[0] = PROLONGED_NANOSECONDS;
    }
    haft_lock_drop(&lock);
}

haft_site_id audit_watch_site(const audit_signal *signal)
{
    audit_registers at = audit_signal_registers(signal);
    at.pc--; /* the trap comes after its instruction */
    const haft_site_id site = audit_native_site(at, audit_stack_depth());
    return audit_python_is_present() ? audit_python_site(site, HAFT_STACK_LIMIT) : site;
}
