/* The counts are stored records, found without a lock and never freed; a summary sets them to 0. */
#include "finding/repeats.h"

#include "base/lock.h"
#include "finding/report.h"
#include "finding/site/intern.h"
#include "finding/text.h"

#include <inttypes.h>

typedef struct sort {
    const char *problem;
    const char *kind;
    const haft_site *site;
} sort;

typedef struct tally {
    sort sort;
    _Atomic uint64_t seen;
    _Atomic uint64_t held_back; /* repeats that would have been printed */
    _Atomic(struct tally *) newer;
} tally;

static _Atomic(tally *) oldest;

static bool matches(const void *record, const void *key)
{
    const sort *const a = record, *const b = key;
    return a->problem == b->problem && a->kind == b->kind && a->site == b->site;
}

static bool fill(void *record, const void *key, uint32_t id)
{
    (void)id;
    static _Atomic(tally *) *end = &oldest;
    tally *const added = record;
    added->sort = *(const sort *)key;
    atomic_store(end, added);
    end = &added->newer;
    return true;
}

static void forget_the_parents(void)
{
    for (tally *each = oldest; each; each = each->newer)
        each->seen = each->held_back = 0;
}

/* NULL for a finding without a site, or when there is no memory. */
static tally *tally_of(const haft_finding *finding)
{
    static haft_intern_type tallies = {.matches = matches, .fill = fill};
    static haft_fork_hooks hooks = {.rank = HAFT_RANK_FINDING, .in_child = forget_the_parents};
    if (finding->clue_count == 0)
        return NULL;
    haft_fork_watch(&hooks);

    const sort key = {haft_name_keep(finding->problem), haft_name_keep(finding->kind),
                      finding->clues[0].site};
    if (!key.problem || !key.kind)
        return NULL;
    const uint64_t hash =
        haft_mix((uintptr_t)key.problem + haft_mix((uintptr_t)key.kind) + (uintptr_t)key.site);
    return (tally *)haft_intern(&tallies, hash, &key, sizeof(tally));
}

bool haft_repeats_count(const haft_finding *finding)
{
    tally *const found = tally_of(finding);
    return !found || atomic_fetch_add(&found->seen, 1) == 0;
}

void haft_repeats_hold_back(const haft_finding *finding)
{
    tally *const found = tally_of(finding);
    if (found)
        atomic_fetch_add(&found->held_back, 1);
}

void haft_report_repeats(void)
{
    for (tally *each = oldest; each; each = each->newer) {
        const uint64_t repeats = atomic_exchange(&each->held_back, 0);
        atomic_store(&each->seen, 0);
        char site[HAFT_TEXT_LIMIT];
        if (repeats)
            haft_print_line("%s of %s happened %" PRIu64 " more time%s at %s", each->sort.problem,
                            each->sort.kind, repeats, haft_plural(repeats),
                            haft_site_text(each->sort.site, site));
    }
}
