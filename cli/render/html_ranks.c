/* Which ranks differ from the rest. Each finding, the peak and an early end are traits with a value
 * on every rank. Ranks that stray from the usual value on the same traits form a group, so the
 * section's size depends on how many ways there are to differ, and not on the size of the job. */
#include "cli/render/html_page.h"

#include <inttypes.h>

enum {
    SHOWN_GROUPS = 12,
    SHOWN_TRAITS = 6,
    COLOURS = 6, /* the last is for all the commoner groups */
    MAP_CELLS = 128,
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
    uint64_t usual;    /* the median */
    bool agreed;       /* most ranks have just that */
} trait;

/* Ranks that stray on the same traits, each in the same direction. */
typedef struct group {
    share_list members;
    size_t colour; /* 0 for the ranks that do not stray */
} group;

typedef struct comparison {
    page *to;
    size_t ranks;
    ARRAY(trait) traits;
    uint64_t *values; /* of one trait, by the rank's place among the page's */
    uint64_t *sorted;
    uint64_t *signatures; /* a digest of how each rank strays; 0 if it does not */
    group **groups;       /* each rank's */
} comparison;

/* The trait's ranks rise, as the page's do. */
static void load_values(comparison *all, const trait *of)
{
    const report_share *share = of->values.items;
    for (size_t place = 0, left = of->values.count; place < all->ranks; place++) {
        const int32_t rank = all->to->ranks.items[place];
        for (all->values[place] = 0; left && share->rank <= rank; share++, left--)
            if (share->rank == rank)
                all->values[place] = report_sum(all->values[place], share->count);
    }
}

static int rising(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Most traits are 0 on most ranks, and need no sorting. */
static void find_usual(comparison *all, trait *of)
{
    size_t count = 0;
    for (size_t rank = 0; rank < all->ranks; rank++)
        if (all->values[rank] > 0)
            all->sorted[count++] = all->values[rank];
    const size_t zeros = all->ranks - count;
    const size_t middle = (all->ranks - 1) / 2;
    of->agreed = true;
    if (middle < zeros || (of->type == CUT_SHORT && zeros > 0))
        return;
    qsort(all->sorted, count, sizeof *all->sorted, rising);
    of->usual = all->sorted[middle - zeros];
    size_t equal = 0;
    for (size_t index = 0; index < count; index++)
        equal += all->sorted[index] == of->usual;
    of->agreed = 2 * equal > all->ranks;
}

/* If most ranks have just the usual value, any other stands out. Otherwise, and for
 * peaks and growth, the larger of the two must be 1.5 times the smaller. */
static bool strays(const trait *of, uint64_t value)
{
    const uint64_t low = MIN(value, of->usual);
    const uint64_t gap = (value < of->usual ? of->usual : value) - low;
    if (of->type >= PEAK_OBJECTS)
        return gap >= LEAST_PEAK_GAP && gap >= low / 2;
    return gap > 0 && ((of->agreed && of->type != GROWTH) || gap >= low - low / 2);
}

static void add_trait(comparison *all, trait_type type, const char *title, share_list values)
{
    trait added = {.type = type, .title = title, .values = values};
    load_values(all, &added);
    find_usual(all, &added);
    ARRAY_ADD(&all->to->memory, all->traits, added);
    for (size_t rank = 0; rank < all->ranks; rank++) {
        const uint64_t way[] = {all->signatures[rank], all->traits.count,
                                all->values[rank] > added.usual};
        if (strays(&added, all->values[rank]))
            all->signatures[rank] = text_hash(TEXT_HASH_START, way, sizeof way);
    }
}

/* @p number is the finding's on the page. */
static void add_finding(comparison *all, trait_type type, const report_finding *of, size_t number)
{
    page *const to = all->to;
    add_trait(all, type,
              html_format(to, "<a href=\"#%s-%zu\">%s of %s</a> at %s",
                          type == GROWTH ? "growth" : "finding", number, html_text(to, of->problem),
                          html_text(to, of->kind),
                          type == GROWTH ? html_line(to, of->site) : html_frame(to, &of->site->at)),
              of->shares);
}

static void add_traits(comparison *all)
{
    const report *const job = all->to->job;
    arena *const memory = &all->to->memory;
    const process_usage *const first = usage_first_to_blame(job->usage);
    const share_list followers = usage_followers(memory, job->usage);
    share_list cut_short = {0}, heaps = {0}, peaks[MEASURES] = {0};
    FOR_EACH (process, job->usage->processes) {
        ARRAY_ADD(memory, cut_short,
                  (report_share){process->rank, state_is_cut_short(process->state) &&
                                                    !usage_followed(process, first)});
        ARRAY_ADD(memory, heaps,
                  (report_share){process->rank, (uint64_t)process->heap.at_peak.bytes});
    }
    for (measure by = 0; job->timeline && by < MEASURES; by++)
        FOR_EACH_AT (log, job->timeline->logs)
            ARRAY_ADD(memory, peaks[by],
                      (report_share){job->files.items[log->file].rank,
                                     (uint64_t)level_by(log->peak, by)});

    add_trait(all, CUT_SHORT,
              followers.count ? "<b>cut short</b> for a cause of its own"
                              : "<b>cut short</b> before the audit",
              cut_short);
    if (followers.count)
        add_trait(all, CUT_SHORT,
                  html_format(all->to, "only <b>followed</b> %s",
                              html_text(all->to, words_process(memory, first))),
                  followers);
    for (size_t index = 0; index < job->findings.count && index < HTML_FULL_FINDINGS; index++)
        add_finding(all, FINDING, job->findings.items[index], index + 1);
    for (size_t index = 0; index < job->usage->growth.count && index < HTML_ROWS; index++)
        add_finding(all, GROWTH, &job->usage->growth.items[index]->finding, index + 1);
    add_trait(all, PEAK_BYTES, "<a href=\"#memory\">peak of the heap</a>", heaps);
    add_trait(all, PEAK_OBJECTS, "<a href=\"#timeline\">peak of objects</a>", peaks[BY_OBJECTS]);
    add_trait(all, PEAK_BYTES, "<a href=\"#timeline\">peak of bytes</a>", peaks[BY_BYTES]);
}

/* Says how the group strays on a trait, if it does and that is to be @p shown. */
static bool put_trait(comparison *all, const group *members, const trait *of, bool shown)
{
    page *const to = all->to;
    load_values(all, of);
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    for (size_t rank = 0; rank < all->ranks; rank++) {
        if (all->groups[rank] != members)
            continue;
        if (!strays(of, all->values[rank]))
            return false;
        least = MIN(all->values[rank], least);
        most = MAX(all->values[rank], most);
    }
    const measure by = of->type == PEAK_BYTES ? BY_BYTES : BY_OBJECTS;
    if (shown && of->type == CUT_SHORT)
        html_put(to, "<li>%s</li>", of->title);
    else if (shown)
        html_put(to, "<li>%s: <b>%s</b>, usually %s</li>", of->title,
                 html_range(to, by, least, most),
                 of->usual ? html_amount(to, by, of->usual) : "none");
    return true;
}

static void put_group(comparison *all, const group *shown)
{
    page *const to = all->to;
    html_put(to, "<tr><th scope=\"row\"><i class=\"key c%zu\"></i>%s", shown->colour,
             html_ranks(to, shown->members));
    if (shown->members.count > 1 && shown->members.count < all->ranks)
        html_put(to, " <small>%s</small>", html_counted(to, shown->members.count, "rank"));
    html_put(to, "</th><td><ul>%s", shown->colour ? "" : "<li>the rest</li>");
    size_t traits = 0;
    FOR_EACH_AT (each, all->traits)
        traits += put_trait(all, shown, each, traits < SHOWN_TRAITS);
    if (traits > SHOWN_TRAITS)
        html_put(to, "<li>and %s</li>", html_counted(to, traits - SHOWN_TRAITS, "more difference"));
    html_put(to, "</ul></td></tr>\n");
}

/* A cell is named by its first rank, and takes the colour of the rarest group in it. */
static void put_map(const comparison *all)
{
    page *const to = all->to;
    const size_t per_cell = (all->ranks + MAP_CELLS - 1) / MAP_CELLS;
    html_put(to, "<div class=\"rank-cells\" aria-hidden=\"true\">");
    for (size_t first = 0; first < all->ranks; first += per_cell) {
        size_t rarest = 0;
        for (size_t rank = first; rank < MIN(first + per_cell, all->ranks); rank++) {
            const size_t colour = all->groups[rank]->colour;
            rarest = colour > 0 && (rarest == 0 || colour < rarest) ? colour : rarest;
        }
        html_put(to, "<span class=\"c%zu\">%" PRId32 "</span>", rarest, to->ranks.items[first]);
    }
    html_put(to, "</div>\n");
    if (per_cell > 1)
        html_put(to, "<p class=\"aside\">A cell is %zu ranks, from the one named.</p>\n", per_cell);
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
    map by_signature = {0};
    group rest = {0};
    ARRAY(group *) odd = {0};
    for (size_t rank = 0; rank < all->ranks; rank++) {
        const uint64_t *const key = &all->signatures[rank];
        group *const its = all->groups[rank] =
            *key ? map_record(&to->memory, &by_signature, key, sizeof *key, sizeof *its) : &rest;
        if (!its->members.count && its != &rest)
            ARRAY_ADD(&to->memory, odd, its);
        ARRAY_ADD(&to->memory, its->members, (report_share){.rank = to->ranks.items[rank]});
    }
    ARRAY_SORT(odd, rarest_first);
    for (size_t index = 0; index < odd.count; index++)
        odd.items[index]->colour = MIN(index + 1, COLOURS);

    size_t straying = all->ranks - rest.members.count;
    const char *const ranks = html_counted(to, all->ranks, "rank");
    html_section(to, "ranks", "Ranks",
                 !rest.members.count ? html_format(to, "The %s fall into %s.", ranks,
                                                   html_counted(to, odd.count, "group"))
                 : straying ? html_format(to, "%s of %s stand%s out.", html_count(to, straying),
                                          ranks, straying == 1 ? "s" : "")
                            : html_format(to, "None of the %s differs from the rest.", ranks));
    html_put(to, "<div class=\"card\">\n");
    put_map(all);
    html_put(to, "<table class=\"groups\">\n");
    FOR_FIRST (each, odd, SHOWN_GROUPS) {
        put_group(all, each);
        straying -= each->members.count;
    }
    if (straying)
        html_put(to, "<tr><th scope=\"row\"><i class=\"key c%d\"></i>%s</th><td>in %s</td></tr>\n",
                 COLOURS, html_counted(to, straying, "more rank"),
                 html_counted(to, odd.count - SHOWN_GROUPS, "other way"));
    if (odd.count && rest.members.count)
        put_group(all, &rest);
    html_put(to, "</table></div>\n");
}

void html_rank_section(page *to)
{
    comparison all = {.to = to, .ranks = to->ranks.count};
    all.values = arena_new(&to->memory, all.ranks * sizeof *all.values);
    all.sorted = arena_new(&to->memory, all.ranks * sizeof *all.sorted);
    all.groups = arena_new(&to->memory, all.ranks * sizeof(group *));
    all.signatures = arena_new(&to->memory, all.ranks * sizeof *all.signatures);
    add_traits(&all);
    put_comparison(&all);
}
