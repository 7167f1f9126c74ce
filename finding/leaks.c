/* Collects a census and turns it into findings. Items are summed into rows: one for each kind and
 * site, and under it one for each kind and site that it holds, and for each site of retains. So
 * only rows are ever sorted, and the time follows the number of items. */
#include "finding/leaks.h"

#include "base/hash.h"
#include "base/options.h"
#include "base/pages.h"
#include "finding/report.h"
#include "finding/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <utlist.h>

static const char holds[] = "holds what was created";

typedef struct haft_leak_tally {
    size_t item;
    const char *role;
    haft_site_id site;
    uint64_t count;
} tally;

typedef struct row_key {
    struct haft_leak_row *parent; /* NULL, like the role, for a row that heads a group */
    const char *role;
    const char *kind; /* NULL for a tally */
    uint64_t site;
} row_key;

typedef struct haft_leak_row {
    row_key key;
    uint64_t count, bytes;
    uint64_t first_number; /* UINT64_MAX if its things have no numbers */
    const char *call;
    /* For a row that heads a group. */
    uint64_t held_bytes;
    struct haft_leak_row *children;
    struct haft_leak_row *prev, *next; /* among its parent's children, or among the heads */
    UT_hash_handle hh;
} row;

static void leave_unlisted(haft_leaks *leaks, uint64_t count, uint64_t bytes)
{
    leaks->unlisted_count += count;
    leaks->unlisted_bytes += bytes;
}

/* In pages of their own, which grow without being copied and disturb no heap. */
HAFT_RARE static bool grow_items(haft_leaks *leaks)
{
    const size_t capacity = haft_max(2 * leaks->capacity, 1024);
    void *const grown = capacity < UINT32_MAX
                            ? haft_pages_grow(leaks->items, leaks->capacity * sizeof(haft_leak),
                                              capacity * sizeof(haft_leak))
                            : NULL;
    if (!grown)
        return false;
    leaks->items = grown;
    leaks->capacity = capacity;
    return true;
}

bool haft_leaks_add(haft_leaks *leaks, const haft_leak *leak)
{
    if (leak->number <= leaks->since)
        return false;
    if (leaks->count == leaks->capacity && !grow_items(leaks)) {
        leave_unlisted(leaks, 1, leak->size);
        return false;
    }
    leaks->items[leaks->count++] = *leak;
    return true;
}

void haft_leaks_add_tally(haft_leaks *leaks, const char *role, haft_site_id site, uint64_t count)
{
    if (haft_raw_grow(&leaks->tallies, leaks->tally_count, &leaks->tally_capacity, sizeof(tally)))
        leaks->tallies[leaks->tally_count++] = (tally){leaks->count - 1, role, site, count};
}

void haft_leaks_filter(haft_leaks *leaks, haft_leak_test *keep, void *argument)
{
    size_t kept = 0, tallies_kept = 0;
    for (size_t i = 0, next_tally = 0; i < leaks->count; i++) {
        const bool wanted = keep(&leaks->items[i], argument);
        for (; next_tally < leaks->tally_count && leaks->tallies[next_tally].item == i;
             next_tally++) {
            leaks->tallies[tallies_kept] = leaks->tallies[next_tally];
            leaks->tallies[tallies_kept].item = kept;
            tallies_kept += wanted;
        }
        if (wanted && kept++ != i)
            leaks->items[kept - 1] = leaks->items[i];
    }
    leaks->count = kept;
    leaks->tally_count = tallies_kept;
}

static row *find_row(haft_leaks *leaks, const row_key *key)
{
    row *found;
    HASH_FIND(hh, leaks->rows, key, sizeof *key, found);
    if (found || !(found = haft_raw_alloc(sizeof *found)))
        return found;
    found->key = *key;
    found->first_number = UINT64_MAX;
    HASH_ADD(hh, leaks->rows, key, sizeof *key, found);
    if (found->hh.tbl)
        return found;
    haft_raw_free(found);
    return NULL;
}

static void add_to_row(haft_leaks *leaks, row *sum, uint64_t count, uint64_t bytes, uint64_t number)
{
    if (!sum) {
        leave_unlisted(leaks, count, bytes);
        return;
    }
    sum->count += count;
    sum->bytes += bytes;
    sum->first_number = haft_min(sum->first_number, number);
}

void haft_leaks_add_count(haft_leaks *leaks, const char *kind, haft_site_id site, const char *call,
                          uint64_t count, uint64_t bytes)
{
    if (count == 0)
        return;
    row *const sum = find_row(leaks, &(row_key){.kind = kind, .site = site});
    add_to_row(leaks, sum, count, bytes, UINT64_MAX);
    if (sum)
        sum->call = call;
}

void haft_leaks_clear(haft_leaks *leaks)
{
    row *each = leaks->rows;
    HASH_CLEAR(hh, leaks->rows);
    for (row *next; each; each = next) {
        next = each->hh.next;
        haft_raw_free(each);
    }
    haft_raw_free(leaks->tallies);
    haft_pages_unmap(leaks->items, leaks->capacity * sizeof *leaks->items);
    haft_pages_unmap(leaks->roots, leaks->capacity * sizeof *leaks->roots);
    *leaks = (haft_leaks){.since = leaks->since, .scope = leaks->scope};
}

/* The same few rows come again and again, and a comparison costs less than a hash. */
enum {
    RECENT_ROWS = 64
};

static inline row *row_for(haft_leaks *leaks, row **recent_rows, row *parent, const char *role,
                           const char *kind, haft_site_id site)
{
    row **const recent = &recent_rows[(2 * site + (parent != NULL)) % RECENT_ROWS];
    const row_key *const key = *recent ? &(*recent)->key : NULL;
    if (!key || key->site != site || key->kind != kind || key->parent != parent ||
        key->role != role)
        *recent = find_row(leaks, &(row_key){parent, role, kind, site});
    return *recent;
}

static inline row *row_of_root(haft_leaks *leaks, row **recent, size_t item)
{
    const haft_leak *const root = &leaks->items[leaks->roots ? leaks->roots[item] : item];
    return row_for(leaks, recent, NULL, NULL, root->kind, root->site);
}

static void sum_into_rows(haft_leaks *leaks)
{
    row *recent[RECENT_ROWS] = {0};
    for (size_t i = 0; i < leaks->count; i++) {
        const haft_leak *const item = &leaks->items[i];
        row *sum = row_of_root(leaks, recent, i);
        if (sum && (sum->key.kind != item->kind || sum->key.site != item->site))
            sum = row_for(leaks, recent, sum, holds, item->kind, item->site);
        add_to_row(leaks, sum, 1, item->size, item->number);
    }
    for (size_t i = 0; i < leaks->tally_count; i++) {
        const tally *const each = &leaks->tallies[i];
        row *const root = row_of_root(leaks, recent, each->item);
        row *const sum = root ? row_for(leaks, recent, root, each->role, NULL, each->site) : NULL;
        if (sum)
            sum->count += each->count;
    }
}

#define ORDER_BY(a, b) \
    if ((a) != (b))    \
    return (a) < (b) ? -1 : 1

/* Retains explain a leak, so they come before what it holds. */
static int tallies_then_largest(const row *a, const row *b)
{
    ORDER_BY(a->key.kind != NULL, b->key.kind != NULL);
    ORDER_BY(b->bytes + b->held_bytes, a->bytes + a->held_bytes);
    ORDER_BY(b->count, a->count);
    ORDER_BY(a->first_number, b->first_number);
    ORDER_BY(a->key.site, b->key.site);
    return 0;
}

/* Returns the head of the largest group, or NULL. */
static const row *make_groups(haft_leaks *leaks)
{
    sum_into_rows(leaks);
    for (const row *each = leaks->rows; each; each = each->hh.next)
        if (each->key.parent)
            each->key.parent->held_bytes += each->bytes;
    HASH_SORT(leaks->rows, tallies_then_largest);
    row *heads = NULL;
    for (row *each = leaks->rows; each; each = each->hh.next) {
        row **const list = each->key.parent ? &each->key.parent->children : &heads;
        DL_APPEND(*list, each);
    }
    return heads;
}

static haft_clue clue_of(const row *sum, const char *role)
{
    return (haft_clue){role, haft_site_get((haft_site_id)sum->key.site), sum->key.kind, sum->count,
                       sum->bytes};
}

static void visit_group(haft_leaks *leaks, const row *head, const char *problem,
                        haft_group_visitor *visit, void *argument)
{
    haft_clue few[HAFT_CLUE_LIMIT];
    uint32_t count = 1;
    for (const row *child = head->children; child; child = child->next)
        count++;
    haft_clue *const many = count > HAFT_CLUE_LIMIT ? haft_raw_alloc(count * sizeof *few) : NULL;
    haft_clue *const clues = many ?: few;
    const uint32_t listed = many ? count : (uint32_t)haft_min(count, HAFT_CLUE_LIMIT);
    clues[0] = (haft_clue){.role = "created", .site = haft_site_get((haft_site_id)head->key.site)};
    uint32_t place = 1;
    for (const row *child = head->children; child; child = child->next) {
        if (place < listed)
            clues[place++] = clue_of(child, child->key.role);
        else if (child->key.kind)
            leave_unlisted(leaks, child->count, child->bytes);
    }
    char detail[96] = "";
    if (head->call)
        snprintf(detail, sizeof detail, "from %s", head->call);
    else if (head->first_number != UINT64_MAX)
        snprintf(detail, sizeof detail, "(%sallocation %" PRIu64 ")",
                 head->count > 1 ? "the first is " : "", head->first_number);
    visit(&(haft_finding){problem, head->key.kind, detail, head->count, head->bytes, clues, listed},
          argument);
    haft_raw_free(many);
}

void haft_leaks_each_group(haft_leaks *leaks, const char *problem, haft_group_visitor *visit,
                           void *argument)
{
    for (const row *head = make_groups(leaks); head; head = head->next)
        visit_group(leaks, head, problem, visit, argument);
    if (leaks->unlisted_count)
        visit(&(haft_finding){problem, "memory", "(there was no memory to find their sites)",
                              leaks->unlisted_count, leaks->unlisted_bytes, NULL, 0},
              argument);
}

typedef struct audit {
    const haft_scope *scope;
    uint64_t groups, shown; /* the second is the most that are printed */
    uint64_t count, bytes;
    bool wanted; /* on the terminal */
} audit;

static void report_group(const haft_finding *group, void *argument)
{
    audit *const sum = argument;
    sum->count += group->count;
    sum->bytes += group->bytes;
    for (uint32_t index = 1; index < group->clue_count; index++) {
        sum->count += group->clues[index].kind ? group->clues[index].count : 0;
        sum->bytes += group->clues[index].bytes;
    }
    sum->wanted |=
        haft_report_group(sum->scope, group, !group->clue_count || sum->groups++ < sum->shown);
}

uint64_t haft_leaks_report(haft_leaks *leaks, const char *problem, bool fatal)
{
    audit sum = {.scope = leaks->scope, .shown = haft_option_value(HAFT_OPTION_LEAK_GROUPS)};
    haft_leaks_each_group(leaks, problem, report_group, &sum);
    if (sum.count == 0)
        return 0;

    char summary[HAFT_DETAIL_LIMIT], hidden[96] = "";
    if (sum.groups > sum.shown)
        snprintf(hidden, sizeof hidden, "; %" PRIu64 " not shown (HAFT_LEAK_GROUPS=%" PRIu64 ")",
                 sum.groups - sum.shown, sum.shown);
    snprintf(summary, sizeof summary,
             "in all, %" PRIu64 " not freed, %" PRIu64 " byte%s, in %" PRIu64 " group%s%s",
             sum.count, sum.bytes, haft_plural(sum.bytes), sum.groups, haft_plural(sum.groups),
             hidden);
    haft_report_end(sum.wanted ? summary : NULL, fatal);
    return sum.count;
}

uint32_t haft_leaks_main_holders(haft_leaks *leaks, haft_clue *clues, uint32_t limit)
{
    uint32_t count = 0;
    for (const row *head = make_groups(leaks); head && count < limit; head = head->next)
        clues[count++] = clue_of(head, "holds");
    return count;
}
