/* The auditor's one use of uthash. */
#include "audit/mpi/objects/map.h"

#include "audit/mpi/calls/gaps.h"

static unsigned hash_of(audit_key key)
{
    return (unsigned)haft_mix(key.first * UINT64_C(0x9e3779b97f4a7c15) + key.second);
}

void *audit_map_find(audit_mapped *map, audit_key key)
{
    const unsigned hash = hash_of(key);
    audit_mapped *record;
    HASH_FIND_BYHASHVALUE(hh, map, &key, sizeof key, hash, record);
    return record;
}

void *audit_map_add(audit_mapped **map, audit_key key, size_t size)
{
    audit_mapped *record = haft_raw_alloc(size);
    if (record) {
        record->key = key;
        HASH_ADD_BYHASHVALUE(hh, *map, key, sizeof key, hash_of(key), record);
        if (record->hh.tbl)
            return record;
    }
    haft_raw_free(record);
    audit_note_gap(AUDIT_GAP_NO_MEMORY);
    return NULL;
}

void audit_map_remove(audit_mapped **map, audit_mapped *record)
{
    HASH_DEL(*map, record);
    haft_raw_free(record);
}
