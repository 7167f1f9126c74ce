/* Allocation numbers. One shared counter would be a locked instruction in every allocation, so a
 * thread takes a run of numbers at a time, and a mark makes all threads drop theirs. With one
 * thread the numbers are the same in every run, which HAFT_BREAK_AT relies on. */
#ifndef HAFT_FINDING_MARK_H
#define HAFT_FINDING_MARK_H

#include <haft/finding.h>

#include "base/thread.h"

/* The next number of @p thread, the caller, if its run has one left. */
static inline bool haft_allocation_number_try(haft_thread *thread, uint64_t *number)
{
    if (haft_unlikely(thread->next_allocation >= haft_peek(&thread->allocations_end)))
        return false;
    *number = thread->next_allocation++;
    return true;
}

/* The next number of @p thread, the caller, which may be NULL. It is above every earlier mark. */
uint64_t haft_allocation_number(haft_thread *thread);

/* Applies HAFT_BREAK_AT. Call it with no lock held. */
void haft_break_if_wanted(uint64_t number);

/* A mark that the event log does not show. */
haft_mark haft_mark_now(void);

/* The mark of the fork that made this process; what is older is the parent's to report. */
haft_mark haft_mark_of_birth(void);

#endif
