/* Which ranks differ from the rest. Each finding, the peak and an early end are traits with a value
 * on every rank. Ranks that stray from the usual value on the same traits form a group, so the
 * section's size depends on how many ways there are to differ, and not on the size of the job. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    SHOWN_GROUPS = 12,
    SHOWN_TRAITS = 6,
    COLOURS = 6, /* the last is for all the commoner groups */
    NUMBERED_RANKS = 128,
    MAP_COLUMNS = 100,
    MAP_CELLS = 1000,
    LEAST_PEAK_GAP = 16,
};

typedef enum trait_type {
    CUT_SHORT,
    FINDING,
    GROWTH,
    PEAK_OBJECTS,
    PEAK_BYTES,
} trait_type;

typedef struct trait {
    trait_type type;
    const char *title; /* markup */
    share_list values; /* a rank may come several times, or not at all */
    uint64_t usual;
} trait;

/* The ranks that differ as the parent's do, and on one more trait. */
typedef struct group {
    const struct group *parent;
    const trait *trait;
    share_list members;
    size_t number; /* on the page, from 1; 0 if it is not shown */
} group;

typedef struct comparison {
    page *to;
    size_t ranks;
    uint64_t *values; /* of one trait, by rank */
    uint64_t *sorted;
    group **groups; /* by rank */
    group rest;
} comparison;

static void load_values(comparison *all, const trait *of)
{
    memset(all->values, 0, all->ranks * sizeof *all->values);
    FOR_EACH (share, of->values) {
        const size_t index = html_rank_index(all->to, share.rank);
        if (index < all->ranks)
            all->values[index] = report_sum(all->values[index], share.count);
    }
}

static int rising(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Sets the trait's usual value, the median, and returns whether most ranks have just that. */
static bool find_usual(comparison *all, trait *of)
{
    size_t count = 0;
    for (size_t rank = 0; rank < all->ranks; rank++)
        if (all->values[rank] > 0)
            all->sorted[count++] = all->values[rank];
    const size_t zeros = all->ranks - count;
    const size_t middle = (all->ranks - 1) / 2;
    if (middle < zeros || (of->type == CUT_SHORT && zeros > 0)) {
        of->usual = 0;
        return true;
    }
    qsort(all->sorted, count, sizeof *all->sorted, rising);
    of->usual = all->sorted[middle - zeros];
    size_t equal = 0;
    for (size_t index = 0; index < count; index++)
        equal += all->sorted[index] == of->usual;
    return 2 * equal > all->ranks;
}

/* If most ranks have just the usual value (@p agreed), any other stands out. Otherwise, and for
 * peaks and growth, the larger of the two must be 1.5 times the smaller. */
static bool strays(const trait *of, uint64_t value, bool agreed)
{
    const uint64_t low = MIN(value, of->usual);
    const uint64_t gap = (value < of->usual ? of->usual : value) - low;
    if (of->type >= PEAK_OBJECTS)
        return gap >= LEAST_PEAK_GAP && gap >= low / 2;
    return gap > 0 && ((agreed && of->type != GROWTH) || gap >= low - low / 2);
}

static void add_trait(comparison *all, trait_type type, const char *title, share_list values)
{
    arena *const memory = &all->to->memory;
    trait *const added = arena_copy(memory, &(trait){type, title, values, 0}, sizeof *added);
    load_values(all, added);
    const bool agreed = find_usual(all, added);
    map children = {0};
    for (size_t rank = 0; rank < all->ranks; rank++) {
        if (!strays(added, all->values[rank], agreed))
            continue;
        const uintptr_t key[] = {(uintptr_t)all->groups[rank], all->values[rank] > added->usual};
        group *const child = map_record(memory, &children, key, sizeof key, sizeof *child);
        *child = (group){.parent = all->groups[rank], .trait = added};
        all->groups[rank] = child;
    }
}

/* @p number is the finding's on the page. */
static void add_finding(comparison *all, trait_type type, const report_finding *of, size_t number)
{
    page *const to = all->to;
    add_trait(all, type,
              html_format(to, "<a href=\"#%s-%zu\">%s of %s</a> at %s",
                          type == GROWTH ? "growth" : "finding", number, html_text(to, of->problem),
                          html_text(to, of->kind), html_frame(to, &of->site->at)),
              of->shares);
}

static void add_traits(comparison *all)
{
    const report *const job = all->to->job;
    arena *const memory = &all->to->memory;
    share_list cut_short = {0}, heaps = {0}, peaks[MEASURES] = {0};
    FOR_EACH (process, job->usage->processes) {
        ARRAY_ADD(memory, cut_short,
                  (report_share){process->rank, state_is_cut_short(process->state)});
        ARRAY_ADD(memory, heaps,
                  (report_share){process->rank, (uint64_t)process->heap.at_peak.bytes});
    }
    for (measure by = 0; job->timeline && by < MEASURES; by++)
        FOR_EACH_AT (log, job->timeline->logs)
            ARRAY_ADD(memory, peaks[by],
                      (report_share){job->files.items[log->file].rank,
                                     (uint64_t)level_by(log->peak, by)});

    add_trait(all, CUT_SHORT, "<b>cut short</b> before the audit", cut_short);
    for (size_t index = 0; index < job->findings.count && index < HTML_FULL_FINDINGS; index++)
        add_finding(all, FINDING, job->findings.items[index], index + 1);
    for (size_t index = 0; index < job->usage->growth.count && index < HTML_ROWS; index++)
        add_finding(all, GROWTH, &job->usage->growth.items[index]->finding, index + 1);
    add_trait(all, PEAK_BYTES, "<a href=\"#memory\">peak of the heap</a>", heaps);
    add_trait(all, PEAK_OBJECTS, "<a href=\"#timeline\">peak of objects</a>", peaks[BY_OBJECTS]);
    add_trait(all, PEAK_BYTES, "<a href=\"#timeline\">peak of bytes</a>", peaks[BY_BYTES]);
}

static void put_trait(comparison *all, const group *members, const trait *of)
{
    page *const to = all->to;
    if (of->type == CUT_SHORT) {
        html_put(to, "<li>%s</li>", of->title);
        return;
    }
    load_values(all, of);
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t rank = 0; rank < all->ranks; rank++) {
        if (all->groups[rank] != members)
            continue;
        least = MIN(all->values[rank], least);
        most = MAX(all->values[rank], most);
    }
    const measure by = of->type == PEAK_BYTES ? BY_BYTES : BY_OBJECTS;
    html_put(to, "<li>%s: <b>%s%s%s</b>, usually %s</li>", of->title, html_amount(to, by, least),
             most > least ? " to " : "", most > least ? html_amount(to, by, most) : "",
             of->usual ? html_amount(to, by, of->usual) : "none");
}

/* 0 for the rest; the rarest groups get a colour of their own. */
static size_t colour_of(const group *members)
{
    if (!members->parent)
        return 0;
    return members->number > 0 && members->number < COLOURS ? members->number : COLOURS;
}

/* Lists the first traits on the way to @p step, which matter most. Returns how many there are. */
static size_t put_traits(comparison *all, const group *members, const group *step)
{
    if (!step->parent)
        return 0;
    const size_t before = put_traits(all, members, step->parent);
    if (before < SHOWN_TRAITS)
        put_trait(all, members, step->trait);
    return before + 1;
}

static void put_group(comparison *all, const group *shown)
{
    page *const to = all->to;
    html_put(to, "<tr><th scope=\"row\"><i class=\"key c%zu\"></i>%s", colour_of(shown),
             html_ranks(to, shown->members));
    if (shown->members.count > 1 && shown->members.count < all->ranks)
        html_put(to, " <small>%s</small>", html_counted(to, shown->members.count, "rank"));
    html_put(to, "</th><td><ul>%s", shown->parent ? "" : "<li>the rest</li>");
    const size_t traits = put_traits(all, shown, shown);
    if (traits > SHOWN_TRAITS)
        html_put(to, "<li>and %s</li>", html_counted(to, traits - SHOWN_TRAITS, "more difference"));
    html_put(to, "</ul></td></tr>\n");
}

static void put_numbered_map(const comparison *all)
{
    html_put(all->to, "<div class=\"rank-cells\" aria-hidden=\"true\">");
    for (size_t rank = 0; rank < all->ranks; rank++)
        html_put(all->to, "<span class=\"c%zu\">%" PRId32 "</span>", colour_of(all->groups[rank]),
                 all->to->ranks.items[rank]);
    html_put(all->to, "</div>\n");
}

/* A cell takes the colour of the rarest group in it. */
static void put_map(const comparison *all)
{
    page *const to = all->to;
    const size_t per_cell = (all->ranks + MAP_CELLS - 1) / MAP_CELLS;
    const size_t cells = (all->ranks + per_cell - 1) / per_cell;
    size_t colours[MAP_CELLS] = {0};
    for (size_t rank = 0; rank < all->ranks; rank++) {
        const size_t colour = colour_of(all->groups[rank]);
        size_t *const cell = &colours[rank / per_cell];
        *cell = colour > 0 && (*cell == 0 || colour < *cell) ? colour : *cell;
    }
    /* A colour that is everywhere would drown the rare ones. */
    size_t counts[COLOURS + 1] = {0};
    for (size_t cell = 0; cell < cells; cell++)
        counts[colours[cell]]++;
    html_put(to, "<svg class=\"rank-map\" viewBox=\"0 0 %d %zu\" aria-hidden=\"true\">",
             6 * MAP_COLUMNS - 1, 6 * ((cells + MAP_COLUMNS - 1) / MAP_COLUMNS));
    for (size_t colour = 0; colour <= COLOURS; colour++) {
        html_put(to, "<path class=\"c%zu%s\" d=\"", colour,
                 colour > 0 && counts[colour] > cells / 4 ? " faint" : "");
        for (size_t cell = 0; cell < cells; cell++)
            if (colours[cell] == colour)
                html_put(to, "M%zu %zuh5", 6 * (cell % MAP_COLUMNS), 6 * (cell / MAP_COLUMNS) + 3);
        html_put(to, "\"/>");
    }
    html_put(to, "</svg><p class=\"aside\">A square is %s, and a row %s.</p>\n",
             html_counted(to, per_cell, "rank"), html_count(to, per_cell * MAP_COLUMNS));
}

static int rarest_first(const void *left, const void *right)
{
    const group *one = *(group *const *)left;
    const group *other = *(group *const *)right;
    const int order = ORDER(one->members.count, other->members.count);
    return order ? order : ORDER(one->members.items->rank, other->members.items->rank);
}

static void put_comparison(comparison *all)
{
    page *const to = all->to;
    group **const odd = arena_new(&to->memory, all->ranks * sizeof(group *));
    size_t count = 0;
    for (size_t rank = 0; rank < all->ranks; rank++) {
        group *const its = all->groups[rank];
        if (!its->members.count && its != &all->rest)
            odd[count++] = its;
        ARRAY_ADD(&to->memory, its->members, (report_share){.rank = to->ranks.items[rank]});
    }
    qsort(odd, count, sizeof(group *), rarest_first);
    const size_t shown = MIN(count, SHOWN_GROUPS);
    size_t unshown_ranks = all->ranks - all->rest.members.count;
    const char *const lead =
        count == 0 ? html_format(to, "None of the %s differs from the rest.",
                                 html_counted(to, all->ranks, "rank"))
                   : html_format(to, "%s of %s %s out.", html_count(to, unshown_ranks),
                                 html_counted(to, all->ranks, "rank"),
                                 unshown_ranks == 1 ? "stands" : "stand");
    for (size_t index = 0; index < shown; index++) {
        odd[index]->number = index + 1;
        unshown_ranks -= odd[index]->members.count;
    }

    html_section(to, "ranks", "Ranks", lead);
    html_put(to, "<div class=\"card\">\n");
    (all->ranks <= NUMBERED_RANKS ? put_numbered_map : put_map)(all);
    if (count > 0) {
        html_put(to, "<table class=\"groups\">\n");
        for (size_t index = 0; index < shown; index++)
            put_group(all, odd[index]);
        if (count > shown)
            html_put(to,
                     "<tr><th scope=\"row\"><i class=\"key c%d\"></i>%s</th><td>in %s</td></tr>\n",
                     COLOURS, html_counted(to, unshown_ranks, "more rank"),
                     html_counted(to, count - shown, "other way"));
        if (all->rest.members.count > 0)
            put_group(all, &all->rest);
        html_put(to, "</table>\n");
    }
    html_put(to, "</div></section>\n");
}

void html_rank_section(page *to)
{
    comparison all = {.to = to, .ranks = to->ranks.count};
    all.values = arena_new(&to->memory, all.ranks * sizeof *all.values);
    all.sorted = arena_new(&to->memory, all.ranks * sizeof *all.sorted);
    all.groups = arena_new(&to->memory, all.ranks * sizeof(group *));
    for (size_t rank = 0; rank < all.ranks; rank++)
        all.groups[rank] = &all.rest;
    add_traits(&all);
    put_comparison(&all);
}
