/* Numbers allocations, and takes marks: points in that order, from which later ones can be listed.
 */
#include "finding/mark.h"

#include "base/lock.h"
#include "base/options.h"
#include "finding/record/event_log.h"

#include <signal.h>

enum {
    RUN = 4096
};

static _Atomic uint64_t marks_begun;
static _Atomic uint64_t numbers_taken;
static haft_mark birth;

static void note_birth(void)
{
    birth = haft_mark_now();
}

uint64_t haft_allocation_number(haft_thread *thread)
{
    uint64_t number;
    if (!thread)
        return atomic_fetch_add(&numbers_taken, 1) + 1;
    while (!haft_allocation_number_try(thread, &number)) {
        const uint64_t marks = atomic_load(&marks_begun);
        thread->next_allocation = atomic_fetch_add(&numbers_taken, RUN) + 1;
        atomic_store(&thread->allocations_end, thread->next_allocation + RUN);
        if (atomic_load(&marks_begun) != marks) /* it may have come too early to end this run */
            atomic_store(&thread->allocations_end, 0);
    }
    return number;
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
    atomic_fetch_add(&marks_begun, 1);
    for (haft_thread *thread = haft_threads(); thread; thread = thread->older)
        atomic_store(&thread->allocations_end, 0);
    return now;
}

haft_mark haft_mark_of_birth(void)
{
    return birth;
}

haft_mark haft_mark_take(const char *label)
{
    haft_log_mark(label);
    return haft_mark_now();
}
