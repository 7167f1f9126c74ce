/* Collects a census and turns it into findings. Every item and tally becomes a row, keyed by the
 * kind and site of its root; sorting and merging equal rows gives the groups. */
#include "finding/leaks.h"

#include "base/backend.h"
#include "base/common.h"
#include "base/options.h"
#include "finding/report.h"
#include "finding/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char holds[] = "holds what was created";

typedef struct row {
    const char *root_kind;
    haft_site_id root_site;
    haft_site_id site;
    const char *role; /* NULL for the group's own items */
    const char *kind; /* NULL for a tally */
    uint64_t count, bytes, first_number;
} row;

/* A group's own row, followed by those that are listed under it. */
typedef struct group {
    row *rows;
    size_t row_count;
    uint64_t bytes; /* with all that it holds */
} group;

bool haft_leaks_add(haft_leaks *leaks, const haft_leak *leak)
{
    if (leak->number <= leaks->since)
        return false;
    if (!haft_raw_grow(&leaks->items, leaks->count, &leaks->capacity, sizeof *leak)) {
        leaks->unlisted_count++;
        leaks->unlisted_bytes += leak->size;
        return false;
    }
    leaks->items[leaks->count++] = *leak;
    return true;
}

void haft_leaks_add_tally(haft_leaks *leaks, const char *role, haft_site_id site, uint64_t count)
{
    if (haft_raw_grow(&leaks->tallies, leaks->tally_count, &leaks->tally_capacity,
                      sizeof *leaks->tallies))
        leaks->tallies[leaks->tally_count++] =
            (haft_leak_tally){leaks->count - 1, role, site, count};
}

void haft_leaks_clear(haft_leaks *leaks)
{
    haft_raw_free(leaks->items);
    haft_raw_free(leaks->tallies);
    haft_raw_free(leaks->roots);
    *leaks = (haft_leaks){.since = leaks->since};
}

#define ORDER_BY(a, b) \
    if ((a) != (b))    \
    return (a) < (b) ? -1 : 1

static int by_key(const void *left, const void *right)
{
    const row *const a = left, *const b = right;
    ORDER_BY(a->root_site, b->root_site);
    ORDER_BY((uintptr_t)a->root_kind, (uintptr_t)b->root_kind);
    ORDER_BY((uintptr_t)a->role, (uintptr_t)b->role);
    ORDER_BY(a->site, b->site);
    ORDER_BY((uintptr_t)a->kind, (uintptr_t)b->kind);
    return 0;
}

/* Retains explain the leak, so they come before what it holds. */
static int tallies_then_largest(const void *left, const void *right)
{
    const row *const a = left, *const b = right;
    ORDER_BY(a->kind != NULL, b->kind != NULL);
    ORDER_BY(b->bytes, a->bytes);
    ORDER_BY(b->count, a->count);
    ORDER_BY(a->site, b->site);
    return 0;
}

static int largest_group_first(const void *left, const void *right)
{
    const group *const a = left, *const b = right;
    ORDER_BY(b->bytes, a->bytes);
    ORDER_BY(b->rows->count, a->rows->count);
    ORDER_BY(a->rows->first_number, b->rows->first_number);
    return 0;
}

static const haft_leak *root_of(const haft_leaks *leaks, size_t item)
{
    return &leaks->items[leaks->roots ? leaks->roots[item] : item];
}

/* Appends @p next, or adds it to the last row if that has its key. */
static size_t merge_row(row *rows, size_t count, const row *next)
{
    if (count == 0 || by_key(&rows[count - 1], next) != 0) {
        rows[count] = *next;
        return count + 1;
    }
    rows[count - 1].count += next->count;
    rows[count - 1].bytes += next->bytes;
    rows[count - 1].first_number = haft_min(rows[count - 1].first_number, next->first_number);
    return count;
}

static size_t make_rows(const haft_leaks *leaks, row *rows)
{
    size_t count = 0;
    for (size_t i = 0; i < leaks->count; i++) {
        const haft_leak *const item = &leaks->items[i], *const root = root_of(leaks, i);
        const bool like_root = item->kind == root->kind && item->site == root->site;
        count = merge_row(rows, count,
                          &(row){root->kind, root->site, item->site, like_root ? NULL : holds,
                                 item->kind, 1, item->size, item->number});
    }
    for (size_t i = 0; i < leaks->tally_count; i++) {
        const haft_leak_tally *const tally = &leaks->tallies[i];
        const haft_leak *const root = root_of(leaks, tally->leak);
        rows[count++] =
            (row){root->kind, root->site, tally->site, tally->role, NULL, tally->count, 0, 0};
    }
    qsort(rows, count, sizeof *rows, by_key);
    size_t merged = 0;
    for (size_t i = 0; i < count; i++)
        merged = merge_row(rows, merged, &rows[i]);
    return merged;
}

static size_t make_groups(row *rows, size_t row_count, group *groups)
{
    size_t count = 0;
    for (size_t start = 0, end; start < row_count; start = end) {
        for (end = start + 1; end < row_count && rows[end].role; end++)
            continue;
        qsort(&rows[start + 1], end - start - 1, sizeof *rows, tallies_then_largest);

        const size_t listed = haft_min(end - start, HAFT_CLUE_LIMIT);
        group *const whole = &groups[count++];
        *whole = (group){&rows[start], listed, 0};
        for (size_t i = start; i < start + listed; i++)
            whole->bytes += rows[i].bytes;
        /* What does not fit under its root is reported by itself, so that no site is lost. */
        for (size_t i = start + listed; i < end; i++)
            if (rows[i].kind)
                groups[count++] = (group){&rows[i], 1, rows[i].bytes};
    }
    qsort(groups, count, sizeof *groups, largest_group_first);
    return count;
}

/* Returns NULL if there is no memory. Free the result, which the rows follow. */
static group *find_groups(const haft_leaks *leaks, size_t *count)
{
    const size_t most = leaks->count + leaks->tally_count;
    group *const groups = haft_raw_alloc(most * (sizeof(group) + sizeof(row)));
    if (!groups)
        return NULL;
    row *const rows = (row *)&groups[most];
    *count = make_groups(rows, make_rows(leaks, rows), groups);
    return groups;
}

static bool report_group(const group *whole, const char *problem, bool print)
{
    const row *const own = whole->rows;
    haft_clue clues[HAFT_CLUE_LIMIT] = {{.role = "created", .site = haft_site_get(own->site)}};
    for (size_t i = 1; i < whole->row_count; i++) {
        const row *const under = &whole->rows[i];
        clues[i] = (haft_clue){under->role, haft_site_get(under->site), under->kind, under->count,
                               under->bytes};
    }
    char detail[HAFT_DETAIL_LIMIT];
    snprintf(detail, sizeof detail, "(%sallocation %" PRIu64 ")",
             own->count > 1 ? "the first is " : "", own->first_number);
    return haft_report_group(&(haft_finding){problem, own->kind, detail, own->count, own->bytes,
                                             clues, (uint32_t)whole->row_count},
                             print);
}

uint64_t haft_leaks_report(const haft_leaks *leaks, const char *problem, bool fatal)
{
    const uint64_t count = leaks->count + leaks->unlisted_count;
    if (count == 0)
        return 0;
    uint64_t bytes = leaks->unlisted_bytes;
    for (size_t i = 0; i < leaks->count; i++)
        bytes += leaks->items[i].size;

    size_t group_count = 0;
    group *const groups = find_groups(leaks, &group_count);
    const uint64_t shown = haft_option_value(HAFT_OPTION_LEAK_GROUPS);
    bool wanted = false;
    for (size_t i = 0; i < group_count; i++)
        wanted |= report_group(&groups[i], problem, i < shown);
    if (!groups || leaks->unlisted_count)
        wanted |= haft_report_group(
            &(haft_finding){problem, "memory", "(there was no memory to find their sites)",
                            groups ? leaks->unlisted_count : count,
                            groups ? leaks->unlisted_bytes : bytes, NULL, 0},
            true);
    haft_raw_free(groups);

    char summary[HAFT_DETAIL_LIMIT], hidden[96] = "";
    if (group_count > shown)
        snprintf(hidden, sizeof hidden, "; %" PRIu64 " not shown (HAFT_LEAK_GROUPS=%" PRIu64 ")",
                 group_count - shown, shown);
    snprintf(summary, sizeof summary,
             "in all, %" PRIu64 " not freed, %" PRIu64 " byte%s, in %zu group%s%s", count, bytes,
             haft_plural(bytes), group_count, haft_plural(group_count), hidden);
    haft_report_end(wanted ? summary : NULL, fatal);
    return count;
}

uint32_t haft_leaks_main_holders(const haft_leaks *leaks, haft_clue *clues, uint32_t limit)
{
    size_t count = 0;
    group *const groups = find_groups(leaks, &count);
    count = haft_min(count, limit);
    for (size_t i = 0; i < count; i++) {
        const row *const own = groups[i].rows;
        clues[i] =
            (haft_clue){"holds", haft_site_get(own->site), own->kind, own->count, own->bytes};
    }
    haft_raw_free(groups);
    return (uint32_t)count;
}
