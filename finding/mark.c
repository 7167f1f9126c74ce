/* Runs of allocation numbers, and marks. */
#include "finding/mark.h"

#include "base/lock.h"
#include "base/options.h"
#include "finding/event_log.h"

#include <signal.h>

enum {
    RUN = 4096
};

_Atomic haft_mark haft_latest_mark;
static _Atomic uint64_t numbers_taken;
static haft_mark birth;

static void note_birth(void)
{
    birth = haft_mark_now();
}

uint64_t haft_allocation_number_from_new_run(haft_thread *thread)
{
    const uint64_t first = atomic_fetch_add(&numbers_taken, thread ? RUN : 1) + 1;
    if (thread) {
        thread->next_allocation = first + 1;
        thread->allocations_end = first + RUN;
    }
    return first;
}

/* Numbers are taken inside sections, where it would be too late for this. */
__attribute__((constructor(101))) static void watch_forks(void)
{
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_LEAF, .in_child = note_birth};
    haft_fork_watch(&hooks);
}

void haft_break_if_wanted(uint64_t number)
{
    if (haft_unlikely(number == haft_option_value(HAFT_OPTION_BREAK_AT)))
        raise(SIGTRAP);
}

haft_mark haft_mark_now(void)
{
    const haft_mark now = atomic_load(&numbers_taken);
    haft_mark latest = atomic_load(&haft_latest_mark);
    while (latest < now && !atomic_compare_exchange_weak(&haft_latest_mark, &latest, now))
        continue;
    return now;
}

haft_mark haft_mark_of_birth(void)
{
    return birth;
}

haft_mark haft_mark_take(const char *label)
{
    haft_log_mark(label ? label : "");
    return haft_mark_now();
}
