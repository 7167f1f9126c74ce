/* The ticks that order events across threads, and so decide the peak.
 *
 * A counter shared by all threads would cost more than tracing itself as soon as two of them
 * allocate, so the processor's cycle counter is used where the kernel finds that it agrees across
 * cores. Elsewhere a tick is a nanosecond of the monotonic clock, made unique through one shared
 * word: that clock may be too coarse to tell a hand-over between threads from a tie. */
#ifndef HAFT_FINDING_RECORD_EVENT_LOG_CLOCK_H
#define HAFT_FINDING_RECORD_EVENT_LOG_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Chooses the clock, and returns whether it is the cycle counter. */
bool haft_log_clock_start(void);

/* Later than every tick taken by what happened before this call, on any thread. */
uint64_t haft_log_ordered_ticks(void);

/* The cycle counter, at a third of the cost. The processor may read it a few dozen nanoseconds
 * ahead of the instructions before it. */
static inline uint64_t haft_log_quick_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

#endif
