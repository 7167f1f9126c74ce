/* Walks the records, so that creating and freeing need keep no totals. */
#include "audit/mpi/objects/live.h"

#include "audit/heap/heap.h"
#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/unknown.h"

typedef struct listing {
    haft_leaks *list;
    bool with_heap;
    uint64_t count;
} listing;

static void add(listing *found, audit_tally *tally, uint64_t bytes)
{
    /* With --heap, what MPI kept for this line's objects is known, as one sum. */
    if (found->with_heap && audit_heap_bytes_at && tally->kind != AUDIT_MEMORY &&
        tally == tally->origin->tallies && !tally->heap_listed) {
        tally->heap_listed = true;
        bytes = audit_heap_bytes_at(tally->site);
    }
    haft_leaks_add_count(found->list, audit_kinds[tally->kind].name, tally->site,
                         tally->origin->plan->name, 1, bytes);
    found->count++;
}

static void add_record(audit_record *record, void *found)
{
    if (record->tally && record->state <= AUDIT_FREEING && !record->is_late)
        add(found, record->tally, record->kind == AUDIT_MEMORY ? record->bytes : 0);
}

static bool add_proxy(void *object, haft_handle handle, void *found)
{
    const audit_proxy *record = object;
    /* Another thread may have only just allocated it. */
    audit_tally *tally = record->handle == handle ? record->tally : NULL;
    if (tally && !record->is_late)
        add(found, tally, 0);
    return true;
}

uint64_t audit_list_live(haft_leaks *list, unsigned kinds)
{
    listing found = {list, kinds == AUDIT_EVERY_KIND, 0};
    kinds &= ~audit_uncounted_kinds;
    for (audit_kind kind = 0; kind < AUDIT_KIND_COUNT; kind++) {
        if (!(kinds >> kind & 1))
            continue;
        bool locked = audit_ledger_lock(kind);
        if (audit_has_proxies(kind))
            haft_table_each(audit_proxy_tables[kind], add_proxy, &found);
        else
            audit_ledger_each(kind, add_record, &found);
        audit_ledger_unlock(locked);
    }
    return found.count;
}
