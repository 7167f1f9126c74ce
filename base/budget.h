/* A budget of time, for measurements whose cost grows with the program. They may take a fixed time
 * at once, and after that one part in a hundred. The user serialises the calls. */
#ifndef HAFT_BASE_BUDGET_H
#define HAFT_BASE_BUDGET_H

#include "base/common.h"
#include "base/io.h"

#include <time.h>

#define HAFT_BUDGET_SHARE 100
#define HAFT_BUDGET_AT_ONCE_NS UINT64_C(20000000)

/* All zero is unused. */
typedef struct haft_budget {
    uint32_t factor;     /* optional: it allows this many times as much */
    uint32_t at_once_ns; /* optional: in place of HAFT_BUDGET_AT_ONCE_NS */
    uint64_t repaid_ns;  /* when the time spent so far will have been earned back */
    uint64_t began_ns;   /* in processor time, or being descheduled would use the budget up */
} haft_budget;

/* Returns whether the work may start. It always may if it is @p urgent, but is still charged. */
static inline bool haft_budget_begin(haft_budget *budget, bool urgent)
{
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    const uint64_t at_once_ns = budget->at_once_ns ?: HAFT_BUDGET_AT_ONCE_NS;
    if (!urgent && budget->repaid_ns > now + at_once_ns * HAFT_BUDGET_SHARE)
        return false;
    budget->repaid_ns = haft_max(budget->repaid_ns, now);
    budget->began_ns = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    return true;
}

/* Returns the time that the work took. */
static inline uint64_t haft_budget_end(haft_budget *budget)
{
    const uint64_t cost_ns = haft_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - budget->began_ns;
    budget->repaid_ns += cost_ns * HAFT_BUDGET_SHARE / (budget->factor ?: 1);
    return cost_ns;
}

#endif
