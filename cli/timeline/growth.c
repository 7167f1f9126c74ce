/* The test for growth. docs/timeline.md gives the rule in words. */
#include "cli/timeline/growth.h"

enum {
    LEAST_RISE = 16, /* objects; fewer are more likely a program's fixed set */
    PARTS = 4,       /* the rise must go on in each of this many parts of its stretch */
    LEAST_PART = 16, /* and each part must bring 1/16 of it */
    LAST_WINDOWS = 3,
    SETUP_SHARE = 100, /* built in under 1/100 of the time for which it is then held */
};

#define SETUP_LEAST_HELD_NS UINT64_C(1000000000)

static void reach(growth_track *track, size_t windows)
{
    while (track->count < windows)
        track->floors[track->count++] = track->live;
}

void growth_record(growth_track *track, size_t window, uint64_t ns, int64_t live)
{
    reach(track, window + 1);
    const uint32_t before = track->live;
    track->live = live < 0 ? 0 : live > UINT32_MAX ? UINT32_MAX : (uint32_t)live;
    if (track->live < track->floors[window])
        track->floors[window] = track->live;

    if (track->live > track->peak) {
        if (track->peak == 0)
            track->first_ns = ns;
        track->peak = track->live;
        track->peak_ns = ns;
        track->fell_ns = 0;
    } else if (track->live < before && track->fell_ns == 0) {
        track->fell_ns = ns;
    }
}

static uint32_t least(const uint32_t *floors, size_t first, size_t last)
{
    uint32_t found = floors[first];
    for (size_t window = first; window <= last; window++)
        found = floors[window] < found ? floors[window] : found;
    return found;
}

static uint32_t most(const uint32_t *floors, size_t first, size_t last)
{
    uint32_t found = floors[first];
    for (size_t window = first; window <= last; window++)
        found = floors[window] > found ? floors[window] : found;
    return found;
}

void growth_widen(growth_track *track)
{
    reach(track, GROWTH_WINDOWS);
    track->count = GROWTH_WINDOWS / 2;
    for (size_t window = 0; window < track->count; window++)
        track->floors[window] = least(track->floors, 2 * window, 2 * window + 1);
}

/* Whether the floor climbs from window @p first to a new height at @p top, without falling back. */
static bool rises_steadily(const uint32_t *floors, size_t windows, size_t first, size_t top)
{
    const int64_t rise = (int64_t)floors[top] - least(floors, first, top);
    /* A height that was reached before is the next tooth of a saw. */
    if (rise < LEAST_RISE || 2 * ((int64_t)floors[top] - most(floors, 0, first)) < rise)
        return false;
    int64_t gains[PARTS];
    for (size_t part = 0; part < PARTS; part++) {
        const size_t from = first + (top - first) * part / PARTS;
        const size_t to = first + (top - first) * (part + 1) / PARTS;
        gains[part] = (int64_t)least(floors, to, top) - least(floors, from, top);
        if (gains[part] * LEAST_PART < rise)
            return false;
    }
    /* The tail of a cache that fills is a small rise, and over a long stretch it slows down. */
    return rise * PARTS >= floors[top] ||
           (top - first >= windows / 2 && gains[PARTS - 1] * PARTS >= gains[0] * (PARTS - 1));
}

/* Counted in allocations, a pool that is built at once and then only used looks like growth. */
static bool is_setup(const growth_track *track, uint64_t end_ns)
{
    const uint64_t held = (track->fell_ns ? track->fell_ns : end_ns) - track->peak_ns;
    return held >= SETUP_LEAST_HELD_NS && track->peak_ns - track->first_ns < held / SETUP_SHARE;
}

bool growth_judge(growth_track *track, size_t windows, uint64_t end_ns, uint32_t *from)
{
    reach(track, windows);
    if (track->peak < LEAST_RISE || is_setup(track, end_ns))
        return false;

    const uint32_t *const floors = track->floors;
    const uint32_t height = most(floors, 0, windows - 1);
    size_t top = 0;
    while (floors[top] != height)
        top++;
    size_t held = 0;
    while (top + held + 1 < windows && floors[top + held + 1] > height / 2)
        held++;

    /* A rise that is still going at the end needs less proof than one that was undone. */
    const size_t shortest = top + held + LAST_WINDOWS >= windows ? windows / 4 : windows / 2;
    for (size_t first = 0; first < top && top - first >= shortest; first++) {
        if (held * PARTS <= top - first && rises_steadily(floors, windows, first, top)) {
            *from = least(floors, first, top);
            return true;
        }
    }
    return false;
}
