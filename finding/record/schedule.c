/* A program that allocates seldom has longer gaps between its steps than were asked for. Those are
 * what must double, or its early steps would be thinned away. */
#include "finding/record/schedule.h"

#include "base/common.h"

enum {
    FIRST_PAUSE_NS = 1000000
};

uint64_t haft_schedule_advance(haft_schedule *schedule, uint64_t now_ns)
{
    uint64_t stride = 1;
    while (haft_round_up(schedule->next_step + 1, stride) >= stride * HAFT_HISTORY_STEPS)
        stride *= 2;
    schedule->next_step = haft_round_up(schedule->next_step + 1, stride);

    schedule->gap_logarithms +=
        63 - (uint64_t)__builtin_clzll((now_ns - schedule->last_step_ns) | 1);
    schedule->gap_count++;
    schedule->last_step_ns = now_ns;
    if (stride > haft_max(schedule->stride, 1)) {
        const uint64_t usual_gap = UINT64_C(1) << schedule->gap_logarithms / schedule->gap_count;
        schedule->pause_ns = 2 * haft_max(haft_max(schedule->pause_ns, FIRST_PAUSE_NS), usual_gap);
        schedule->stride = stride;
        schedule->gap_count = schedule->gap_logarithms = 0;
    }
    return haft_max(schedule->pause_ns, FIRST_PAUSE_NS);
}
