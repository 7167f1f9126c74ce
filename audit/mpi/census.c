/* Walks the records, so that creating and freeing need keep no totals. */
#include "audit/mpi/census.h"

#include "audit/mpi/ledger.h"
#include "audit/mpi/proxy.h"
#include "audit/mpi/unknown.h"
#include "base/options.h"
#include "finding/report.h"

#include <stdio.h>
#include <stdlib.h>

void audit_census_add(audit_tally **found, audit_tally *tally, uint64_t bytes)
{
    if (!tally)
        return;
    if (tally->found++ == 0) {
        tally->next_found = *found;
        *found = tally;
    }
    tally->found_bytes += bytes;
}

static void survey_record(audit_record *record, void *found)
{
    if (record->state <= AUDIT_FREEING && !record->is_late)
        audit_census_add(found, record->tally, record->kind == AUDIT_MEMORY ? record->bytes : 0);
}

static int larger_first(const void *left, const void *right)
{
    const audit_share *one = left, *other = right;
    if (one->count != other->count)
        return one->count > other->count ? -1 : 1;
    return (int)one->tally->site - (int)other->tally->site;
}

bool audit_census_take(audit_kind kind, audit_census *census)
{
    audit_tally *found = NULL;
    size_t tallies = 0;
    /* The kind that is always locked, since the tallies' sums need the lock too. */
    bool locked = audit_ledger_lock(AUDIT_INFO);
    for (audit_kind each = 0; each < AUDIT_KIND_COUNT; each++) {
        if ((kind != AUDIT_EVERY_KIND && !audit_kinds_compete(kind, each)) ||
            audit_uncounted_kinds >> each & 1)
            continue;
        if (audit_has_proxies(each))
            audit_proxies_survey(each, &found);
        else
            audit_ledger_each(each, survey_record, &found);
    }
    for (const audit_tally *tally = found; tally; tally = tally->next_found)
        tallies++;

    *census = (audit_census){.shares = haft_calloc(tallies, sizeof(audit_share), HAFT_MEM_OTHER)};
    for (audit_tally *tally = found; tally; tally = tally->next_found) {
        if (census->shares)
            census->shares[census->share_count++] =
                (audit_share){tally, tally->found, tally->found_bytes};
        census->total += tally->found;
        tally->found = tally->found_bytes = 0;
    }
    audit_ledger_unlock(locked);
    if (!census->shares)
        return false;
    qsort(census->shares, census->share_count, sizeof(audit_share), larger_first);
    return true;
}

bool audit_report_leaks(void)
{
    audit_census census;
    if (!audit_census_take(AUDIT_EVERY_KIND, &census))
        return false;
    uint64_t printed = haft_option_value(HAFT_OPTION_LEAK_GROUPS);
    char text[HAFT_DETAIL_LIMIT];
    for (size_t i = 0; i < census.share_count; i++) {
        const audit_share *share = &census.shares[i];
        const audit_origin *origin = share->tally->origin;
        snprintf(text, sizeof text, "from %s", origin->plan->name);
        const haft_clue created = {.role = "created", .site = haft_site_get(origin->site)};
        haft_report_group(&(haft_finding){.problem = "leak",
                                          .kind = audit_kinds[share->tally->kind].name,
                                          .detail = text,
                                          .count = share->count,
                                          .bytes = share->bytes,
                                          .clues = &created,
                                          .clue_count = 1},
                          i < printed);
    }
    if (census.share_count > printed) {
        snprintf(text, sizeof text, "%zu more groups of leaks; HAFT_LEAK_GROUPS shows more",
                 census.share_count - (size_t)printed);
        haft_report_end(text, false);
    }
    haft_free(census.shares);
    return true;
}
