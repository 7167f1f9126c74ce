/* The points of a history end windows in which the program allocated, or touched new pages. What
 * counts is the floor, the least that was held in each window, which short-lived objects do not
 * raise. Freeing everything at the end counts for nothing.
 *
 * An amount has grown if:
 *
 * - its floor rose by at least `least_rise`, to well above any earlier height;
 * - the rise took half of the run, or a quarter if it went on to the end. Half of that again is
 *   enough for a large amount, since starting MPI may take most of a short run. The run is measured
 *   in windows and by the clock, and either will do. Imports may take longer still, so a second
 *   and 1/LEAST_PART of the time are also enough for a rise that went on to the end;
 * - each of PARTS parts of the rise brought at least 1/LEAST_PART of it;
 * - the rise is a quarter of what is held, or else took half of the run and did not slow;
 * - the amount then stayed level for at most a quarter as long as the rise took;
 * - it did not fall and rise again afterwards, as the teeth of a saw do;
 * - and the clock agrees; see has_settled, is_one_phase and works_on_with_less. */
#include "cli/timeline/trend.h"

#include "cli/support/text.h"

enum {
    PARTS = 4,
    LEAST_PART = 16,
    LEAST_HALVINGS = 3, /* to show that an array is being copied */
    LAST_WINDOWS = 3,   /* a rise that ends within these went on to the end */
};

#define MOST_HELD (INT64_C(1) << 56) /* keeps a damaged file's figures from overflowing */

static int64_t least(const history *floors, size_t first, size_t last)
{
    int64_t found = INT64_MAX;
    for (size_t window = first; window <= last; window++)
        found = MIN(floors->points[window].amount, found);
    return found;
}

static int64_t most(const history *floors, size_t first, size_t last)
{
    int64_t found = 0;
    for (size_t window = first; window <= last; window++)
        found = MAX(floors->points[window].amount, found);
    return found;
}

/* Whether the floor climbs from window @p first to a new height at @p top, without falling back. */
static bool rises_steadily(const history *floors, const trend_rules *rules, size_t first,
                           size_t top)
{
    const int64_t height = floors->points[top].amount;
    const int64_t rise = height - least(floors, first, top);
    /* An amount that has been this high before only rises and falls by turns. */
    if (rise < rules->least_rise || 2 * (height - most(floors, 0, first)) < rise)
        return false;
    int64_t gains[PARTS];
    for (size_t part = 0; part < PARTS; part++) {
        const size_t from = first + (top - first) * part / PARTS;
        const size_t to = first + (top - first) * (part + 1) / PARTS;
        gains[part] = least(floors, to, top) - least(floors, from, top);
        if (gains[part] * LEAST_PART < rise)
            return false;
    }
    /* The tail of a cache that fills is a small rise, and over a long stretch it slows down. */
    return rise * PARTS >= height ||
           (top - first >= floors->count / 2 && gains[PARTS - 1] * PARTS >= gains[0] * (PARTS - 1));
}

/* The windows in which a rise began, reached its top, and was last held. */
typedef struct rise {
    size_t first, top, last;
} rise;

static uint64_t time_of(const history *line, size_t window)
{
    return line->points[window].ns;
}

/* When the amount fell again, or else the process ended. */
static uint64_t held_until(const history *floors, const trend_rules *rules, rise found)
{
    return found.last + 1 < floors->count ? MIN(time_of(floors, found.last + 1), rules->end_ns)
                                          : rules->end_ns;
}

static bool find_rise(const history *held, const history *floors, const trend_rules *rules,
                      rise *found)
{
    const size_t windows = floors->count;
    const int64_t height = most(floors, 0, windows - 1);
    size_t top = 0;
    while (floors->points[top].amount != height)
        top++;
    size_t last = top;
    while (last + 1 < windows && floors->points[last + 1].amount > height / 2)
        last++;
    if (rules->by == BY_BYTES && last + 1 < windows &&
        most(floors, last + 1, windows - 1) > height / 2)
        return false;

    const uint64_t until_ns = held_until(floors, rules, (rise){.last = last});
    const bool to_the_end = last + LAST_WINDOWS >= windows || until_ns == rules->end_ns;
    const size_t share =
        (size_t)(to_the_end ? 4 : 2) * (rules->large && height >= rules->large ? 2 : 1);
    const uint64_t run_ns = history_end_ns(floors) - time_of(floors, 0);
    const uint64_t least_ns =
        MAX(SECOND_NS / 2,
            to_the_end ? MIN(run_ns / share, MAX(SECOND_NS, run_ns / LEAST_PART)) : run_ns / share);
    const uint64_t level_ns =
        MAX(MIN(time_of(floors, last), until_ns), time_of(floors, top)) - time_of(floors, top);
    for (size_t first = 0; first < top; first++) {
        const uint64_t rise_ns = time_of(floors, top) - time_of(floors, first + 1);
        const bool by_windows =
            top - first >= windows / share && (last - top) * PARTS <= top - first;
        /* A busy start or end may have most of the windows, and slow steps only one each. */
        const bool by_clock = rules->by == BY_BYTES && rise_ns >= least_ns &&
                              level_ns <= rise_ns / PARTS &&
                              most(held, 0, first) - least(floors, first, top) < height / PARTS;
        *found = (rise){first, top, last};
        if ((by_windows || by_clock) && rises_steadily(floors, rules, first, top))
            return true;
    }
    return false;
}

/* A history skips the time in which nothing is allocated. So data that a program builds and then
 * only computes on rises through all of its windows, and so does a cache that gains ever more
 * slowly. The clock tells those from growth. */
static bool has_settled(const history *held, const trend_rules *rules, rise found, int64_t gain,
                        uint64_t until_ns)
{
    size_t begun = found.first;
    while (begun < found.top && held->points[begun].amount <= held->points[found.first].amount)
        begun++;
    const uint64_t start_ns = time_of(held, begun);
    if (until_ns <= start_ns + rules->ending_ns)
        return false;
    /* Objects are made so quickly that their whole growth may be brief beside the end of MPI. */
    const uint64_t working_ns = until_ns - rules->ending_ns - start_ns;
    const uint64_t recent_ns =
        start_ns + (rules->by == BY_BYTES ? working_ns - working_ns / PARTS : working_ns / 100);
    size_t recent = begun;
    int64_t usual = 0, last = 0; /* gains of single windows */
    for (; recent < found.last && time_of(held, recent) < recent_ns; recent++) {
        usual = MAX(usual, last);
        last = held->points[recent + 1].amount - held->points[recent].amount;
    }
    /* Of what a point finds after a pause, about one window's gain came before the pause. */
    const int64_t lately = most(held, recent, found.last) - held->points[recent].amount +
                           MAX(last - usual - usual / 2, 0);
    return lately * LEAST_PART < gain;
}

/* Whether the rise was brief beside what came before, as when the results of a long computation are
 * gathered; or beside what came after it had been freed. */
static bool is_one_phase(const history *floors, const trend_rules *rules, rise found)
{
    const int64_t base = floors->points[found.first].amount;
    const int64_t slight = base + (floors->points[found.top].amount - base) / LEAST_PART;
    size_t begun = found.first;
    while (floors->points[begun + 1].amount <= slight && begun + 1 < found.top)
        begun++;
    const uint64_t before_ns = time_of(floors, begun) - time_of(floors, 0);
    const uint64_t rise_ns = time_of(floors, found.top) - time_of(floors, begun);
    const uint64_t after_ns =
        history_end_ns(floors) - MIN(held_until(floors, rules, found), history_end_ns(floors));
    return (before_ns > SECOND_NS && rise_ns < MIN(before_ns / LEAST_PART, SECOND_NS)) ||
           after_ns > rise_ns + rules->ending_ns;
}

/* Whether the program gave most of it back and worked on with the rest, as after a solver's set-up.
 * One that is ending only frees. */
static bool works_on_with_less(const history *floors, rise found)
{
    const int64_t height = floors->points[found.top].amount;
    size_t windows = 0;
    uint64_t level_ns = 0;
    for (size_t at = found.top + 1; at < floors->count; at++) {
        const int64_t amount = floors->points[at].amount;
        if (amount < floors->points[at - 1].amount || amount < height / LEAST_PART ||
            amount > height - height / PARTS)
            continue;
        windows++;
        level_ns += time_of(floors, at) - time_of(floors, at - 1);
    }
    return windows > LAST_WINDOWS &&
           level_ns > (time_of(floors, found.top) - time_of(floors, found.first + 1)) / PARTS;
}

/* Over the last quarter of the time, and at least the last few windows. */
static double last_rate(const history *floors, rise found)
{
    const uint64_t top_ns = time_of(floors, found.top);
    const uint64_t since_ns = top_ns - (top_ns - time_of(floors, found.first + 1)) / PARTS;
    size_t from = found.top - MIN(found.top - found.first, LAST_WINDOWS);
    while (from > found.first && time_of(floors, from) > since_ns)
        from--;
    return history_slope(floors, from, found.top);
}

/* Whether @p amount is an array together with its slightly larger copy. */
static bool is_doubled(int64_t amount, int64_t single)
{
    return single > 0 && amount >= single + single * 3 / 5 && amount <= 2 * single + single / 8;
}

/* An array that grows is moved or copied again and again, and a point may catch it absent or
 * present twice. */
static void mend_moves(history *held)
{
    struct history_point *const points = held->points;
    size_t halvings = 0, last = 0;
    for (size_t at = 1; at < held->count; at++) {
        const int64_t around =
            at + 1 < held->count ? MIN(points[at - 1].amount, points[at + 1].amount) : 0;
        if (points[at].amount < around / PARTS)
            points[at].amount = around;
        if (is_doubled(points[at - 1].amount, points[at].amount)) {
            halvings++;
            last = at;
        }
    }
    if (halvings < LEAST_HALVINGS)
        return;
    for (size_t at = last; at-- > 0;)
        if (is_doubled(points[at].amount, points[at + 1].amount))
            points[at].amount /= 2;
    for (size_t at = last + 1; at < held->count; at++)
        if (is_doubled(points[at].amount, points[at - 1].amount))
            points[at].amount /= 2;
}

bool trend_is_growth(const history *given, const trend_rules *rules, trend *result)
{
    if (!given->count || most(given, 0, given->count - 1) < rules->least_rise)
        return false;
    history held = *given;
    history *const floors = &result->floors;
    for (size_t window = 0; window < held.count; window++)
        held.points[window].amount = MAX(0, MIN(held.points[window].amount, MOST_HELD));
    if (rules->by == BY_BYTES)
        mend_moves(&held);
    *floors = held;
    for (size_t window = 0; rules->by == BY_BYTES && window < held.count; window++)
        floors->points[window].amount =
            MIN(held.points[window].amount, window ? held.points[window - 1].amount : 0);
    rise found;
    if (!find_rise(&held, floors, rules, &found))
        return false;
    result->from = least(floors, found.first, found.top);
    result->height = floors->points[found.top].amount;
    result->per_second = last_rate(floors, found);
    return !has_settled(&held, rules, found, result->height - result->from,
                        held_until(floors, rules, found)) &&
           !(rules->by == BY_BYTES &&
             (is_one_phase(floors, rules, found) || works_on_with_less(floors, found)));
}
