/* Allocation numbers. One shared counter would be a locked instruction in every allocation, so a
 * thread takes a run of numbers at a time, and a mark makes all threads drop theirs. With one
 * thread the numbers are the same in every run, which HAFT_BREAK_AT relies on. */
#ifndef HAFT_FINDING_MARK_H
#define HAFT_FINDING_MARK_H

#include <haft/finding.h>

#include "base/thread.h"

extern _Atomic haft_mark haft_latest_mark;

uint64_t haft_allocation_number_from_new_run(haft_thread *thread);

/* The next number of @p thread, the caller, which may be NULL. It is above every earlier mark. */
static inline uint64_t haft_allocation_number(haft_thread *thread)
{
    if (haft_likely(thread && thread->next_allocation > haft_peek(&haft_latest_mark) &&
                    thread->next_allocation < thread->allocations_end))
        return thread->next_allocation++;
    return haft_allocation_number_from_new_run(thread);
}

/* Applies HAFT_BREAK_AT. Call it with no lock held. */
void haft_break_if_wanted(uint64_t number);

/* A mark that the event log does not show. */
haft_mark haft_mark_now(void);

/* The mark of the fork that made this process; what is older is the parent's to report. */
haft_mark haft_mark_of_birth(void);

#endif
