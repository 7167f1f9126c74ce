/* Where the program cannot be given proxies, their records are found by MPI's own handle. Several
 * live objects may share one; the address that each was stored at tells them apart. */
#include "audit/mpi/objects/ledger.h"
#include "audit/mpi/objects/map.h"
#include "audit/mpi/objects/proxy.h"

/* All finished sends share a value, so a search among them is cut short. */
#define SEARCH_LIMIT 256

typedef struct reference {
    struct reference *older;
    const void *place;
    haft_handle handle;
} reference;

typedef struct shared_value {
    audit_mapped mapped; /* by kind and by MPI's handle */
    reference *newest;
} shared_value;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_mapped *values;

audit_proxy *audit_unproxied_add(audit_kind kind, audit_proxy *record, const void *place)
{
    reference *added = haft_malloc(sizeof *added, HAFT_MEM_OTHER);
    const audit_key key = {kind, record->real};
    haft_lock_take(&lock);
    shared_value *value =
        added ? audit_map_find(values, key) ?: audit_map_add(&values, key, sizeof *value) : NULL;
    if (value) {
        *added = (reference){value->newest, place, record->handle};
        value->newest = added;
    }
    haft_lock_drop(&lock);
    if (value)
        return record;
    haft_free(added);
    audit_tally_count(record->tally, -1, 0);
    haft_object_free(audit_proxy_tables[kind], record->handle);
    return NULL;
}

audit_proxy *audit_unproxied_take(audit_kind kind, audit_word real, const void *place)
{
    haft_handle handle = HAFT_HANDLE_NULL;
    haft_lock_take(&lock);
    shared_value *value = audit_map_find(values, (audit_key){kind, real});
    if (value && value->newest) {
        reference **link = &value->newest;
        for (size_t tried = 0; *link && (*link)->place != place && tried < SEARCH_LIMIT; tried++)
            link = &(*link)->older;
        if (!*link || (*link)->place != place)
            link = &value->newest;
        reference *taken = *link;
        *link = taken->older;
        handle = taken->handle;
        haft_free(taken);
        if (!value->newest)
            audit_map_remove(&values, &value->mapped);
    }
    haft_lock_drop(&lock);
    return haft_object_get(audit_proxy_tables[kind], handle);
}

bool audit_unproxied_is_live(audit_kind kind, audit_word real)
{
    haft_lock_take(&lock);
    bool live = audit_map_find(values, (audit_key){kind, real}) != NULL;
    haft_lock_drop(&lock);
    return live;
}
