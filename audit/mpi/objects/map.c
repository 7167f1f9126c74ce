/* The auditor's one use of uthash. */
#include "audit/mpi/objects/map.h"

#include "audit/mpi/calls/gaps.h"

void *audit_map_find(audit_mapped *map, audit_key key)
{
    audit_mapped *record;
    HASH_FIND(hh, map, &key, sizeof key, record);
    return record;
}

void *audit_map_add(audit_mapped **map, audit_key key, size_t size)
{
    audit_mapped *record = haft_raw_alloc(size);
    if (record) {
        record->key = key;
        HASH_ADD(hh, *map, key, sizeof key, record);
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
