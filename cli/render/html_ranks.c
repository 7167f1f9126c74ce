/* Which ranks differ from the rest. Each finding, the peak and an early end are traits with a value
 * on every rank. Ranks that stray from the usual value on the same traits form a group, so the
 * section's size depends on how many ways there are to differ, and not on the size of the job. */
#include "cli/render/html_page.h"

#include "cli/timeline/timeline.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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
    PEAK_HEAP,
} trait_type;

typedef struct trait {
    trait_type type;
    const report_finding *finding;
    size_t number; /* of the finding on the page */
    uint64_t usual;
} trait;

/* The ranks that differ as the parent's do, and on one more trait. */
typedef struct group {
    struct group *parent;
    size_t trait;
    struct group *children[2]; /* by whether they have more; made for the trait `split_by` - 1 */
    size_t split_by;
    size_t first_rank;
    size_t size;
    size_t number; /* on the page, from 1; 0 if it is not shown */
} group;

typedef struct comparison {
    page *to;
    size_t ranks;
    ARRAY(trait) traits;
    uint64_t *values; /* of one trait, by rank */
    uint64_t *sorted;
    group **groups; /* by rank */
    group rest;
} comparison;

static void add_value(comparison *all, int32_t rank, uint64_t value)
{
    const size_t index = html_rank_index(all->to, rank);
    if (index < all->ranks)
        all->values[index] = report_sum(all->values[index], value);
}

static void load_values(comparison *all, const trait *of)
{
    const report *const job = all->to->job;
    memset(all->values, 0, all->ranks * sizeof *all->values);
    if (of->finding) {
        FOR_EACH_AT (share, of->finding->shares)
            add_value(all, share->rank, share->count);
    } else if (of->type == CUT_SHORT || of->type == PEAK_HEAP) {
        FOR_EACH (process, job->usage->processes)
            add_value(all, process->rank,
                      of->type == PEAK_HEAP ? (uint64_t)process->heap.at_peak.bytes
                                            : state_is_cut_short(process->state));
    } else {
        const measure by = of->type == PEAK_OBJECTS ? BY_OBJECTS : BY_BYTES;
        FOR_EACH_AT (log, job->timeline->logs)
            add_value(all, job->files.items[log->file].rank, (uint64_t)level_by(log->peak, by));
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

static void add_trait(comparison *all, trait added)
{
    load_values(all, &added);
    const bool agreed = find_usual(all, &added);
    ARRAY_ADD(&all->to->memory, all->traits, added);
    for (size_t rank = 0; rank < all->ranks; rank++) {
        if (!strays(&added, all->values[rank], agreed))
            continue;
        group *const parent = all->groups[rank];
        if (parent->split_by != all->traits.count) {
            parent->split_by = all->traits.count;
            parent->children[0] = parent->children[1] = NULL;
        }
        group **const child = &parent->children[all->values[rank] > added.usual];
        if (!*child) {
            *child = arena_new(&all->to->memory, sizeof **child);
            **child = (group){.parent = parent, .trait = all->traits.count - 1};
        }
        all->groups[rank] = *child;
    }
}

static void add_traits(comparison *all)
{
    const report *const job = all->to->job;
    add_trait(all, (trait){.type = CUT_SHORT});
    for (size_t index = 0; index < job->findings.count && index < HTML_FULL_FINDINGS; index++)
        add_trait(all, (trait){FINDING, job->findings.items[index], index + 1, 0});
    const growth_list *const growth = &job->usage->growth;
    for (size_t index = 0; index < growth->count && index < HTML_ROWS; index++)
        add_trait(all, (trait){GROWTH, &growth->items[index]->finding, index + 1, 0});
    add_trait(all, (trait){.type = PEAK_HEAP});
    if (!job->timeline)
        return;
    add_trait(all, (trait){.type = PEAK_OBJECTS});
    add_trait(all, (trait){.type = PEAK_BYTES});
}

static void put_trait(comparison *all, const group *members, const trait *of)
{
    page *const to = all->to;
    if (of->type == CUT_SHORT) {
        html_put(to, "<li><b>cut short</b> before the audit</li>");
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
    if (of->finding)
        html_put(to, "<li><a href=\"#%s-%zu\">%s of %s</a> at %s: ",
                 of->type == GROWTH ? "growth" : "finding", of->number,
                 html_text(to, of->finding->problem), html_text(to, of->finding->kind),
                 html_frame(to, &of->finding->site->at));
    else if (of->type == PEAK_HEAP)
        html_put(to, "<li><a href=\"#memory\">peak of the heap</a>: ");
    else
        html_put(to, "<li><a href=\"#timeline\">peak of %s</a>: ",
                 of->type == PEAK_BYTES ? "bytes" : "objects");
    const measure by = of->type >= PEAK_BYTES ? BY_BYTES : BY_OBJECTS;
    html_put(to, "<b>%s%s%s</b>, usually %s</li>", html_amount(to, by, least),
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

static void put_group(comparison *all, const group *members)
{
    page *const to = all->to;
    share_list shares = {0};
    for (size_t rank = 0; rank < all->ranks; rank++)
        if (all->groups[rank] == members)
            ARRAY_ADD(&to->memory, shares, (report_share){.rank = to->ranks.items[rank]});
    html_put(to, "<tr><th scope=\"row\"><i class=\"key c%zu\"></i>%s", colour_of(members),
             html_ranks(to, shares));
    if (members->size > 1 && members->size < all->ranks)
        html_put(to, " <small>%s</small>", html_counted(to, members->size, "rank"));
    arena_release(shares.items);

    /* The chain runs from the last trait to the first, which matters most. */
    size_t nearest_root[SHOWN_TRAITS] = {0};
    size_t depth = 0;
    for (const group *step = members; step->parent; step = step->parent)
        nearest_root[depth++ % SHOWN_TRAITS] = step->trait;
    html_put(to, "</th><td><ul>%s", depth == 0 ? "<li>the rest</li>" : "");
    for (size_t shown = 0; shown < depth && shown < SHOWN_TRAITS; shown++)
        put_trait(all, members,
                  &all->traits.items[nearest_root[(depth - 1 - shown) % SHOWN_TRAITS]]);
    if (depth > SHOWN_TRAITS)
        html_put(to, "<li>and %s</li>", html_counted(to, depth - SHOWN_TRAITS, "more difference"));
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
    const int order = ORDER(one->size, other->size);
    return order ? order : ORDER(one->first_rank, other->first_rank);
}

static void put_comparison(comparison *all)
{
    page *const to = all->to;
    group **const odd = arena_new(&to->memory, all->ranks * sizeof(group *));
    size_t count = 0;
    for (size_t rank = 0; rank < all->ranks; rank++) {
        group *const members = all->groups[rank];
        if (members->size++ == 0 && members != &all->rest) {
            members->first_rank = rank;
            odd[count++] = members;
        }
    }
    qsort(odd, count, sizeof(group *), rarest_first);
    const size_t shown = MIN(count, SHOWN_GROUPS);
    size_t unshown_ranks = all->ranks - all->rest.size;
    const char *const lead =
        count == 0 ? html_format(to, "None of the %s differs from the rest.",
                                 html_counted(to, all->ranks, "rank"))
                   : html_format(to, "%s of %s %s out.", html_count(to, unshown_ranks),
                                 html_counted(to, all->ranks, "rank"),
                                 unshown_ranks == 1 ? "stands" : "stand");
    for (size_t index = 0; index < shown; index++) {
        odd[index]->number = index + 1;
        unshown_ranks -= odd[index]->size;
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
        if (all->rest.size > 0)
            put_group(all, &all->rest);
        html_put(to, "</table>\n");
    }
    html_put(to, "</div></section>\n");
}

void html_rank_section(page *to)
{
    comparison all = {.to = to, .ranks = to->ranks.count};
    if (all.ranks < 2)
        return;
    all.values = arena_new(&to->memory, all.ranks * sizeof *all.values);
    all.sorted = arena_new(&to->memory, all.ranks * sizeof *all.sorted);
    all.groups = arena_new(&to->memory, all.ranks * sizeof(group *));
    for (size_t rank = 0; rank < all.ranks; rank++)
        all.groups[rank] = &all.rest;
    add_traits(&all);
    put_comparison(&all);
}
