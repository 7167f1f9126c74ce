/* Chooses and reads the event log's clock; the header says why there are two. */
#include "finding/record/event_log_clock.h"

#include "base/io.h"

#include <stdatomic.h>
#include <string.h>

static bool counts_cycles;
static _Atomic uint64_t last_tick;

/* Linux takes the cycle counter off this list if it ever sees two cores disagree. */
static bool kernel_trusts_cycles(void)
{
    char sources[256] = "";
    const int list =
        haft_open("/sys/devices/system/clocksource/clocksource0/available_clocksource", O_RDONLY);
    haft_read(list, sources, sizeof sources - 1, HAFT_IN_SEQUENCE);
    haft_close(list);
    return strncmp(sources, "tsc ", 4) == 0 || strstr(sources, " tsc ");
}

bool haft_log_clock_start(void)
{
    counts_cycles = haft_log_quick_ticks() != 0 && kernel_trusts_cycles();
    return counts_cycles;
}

uint64_t haft_log_ordered_ticks(void)
{
#ifdef __x86_64__
    if (counts_cycles) {
        __builtin_ia32_lfence();
        return haft_log_quick_ticks();
    }
#endif
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    uint64_t last = atomic_load(&last_tick);
    uint64_t tick;
    do
        tick = now > last ? now : last + 1;
    while (!atomic_compare_exchange_weak(&last_tick, &last, tick));
    return tick;
}
