/* A hash table of records, each found by a key of two words. It remembers the order in which they
 * were added. The caller locks. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_MAP_H
#define HAFT_AUDIT_MPI_OBJECTS_MAP_H

#include "base/hash.h"

typedef struct audit_key {
    uint64_t first, second;
} audit_key;

/* The first member of each record. A map is a pointer to one, and starts as NULL. */
typedef struct audit_mapped {
    audit_key key;
    UT_hash_handle hh;
} audit_mapped;

/* The record with @p key, or NULL. */
void *audit_map_find(audit_mapped *map, audit_key key);

/* Adds a zeroed record of @p size bytes under a new key. Without memory it returns NULL, and
 * notes the gap. */
void *audit_map_add(audit_mapped **map, audit_key key, size_t size);

/* Removes the record and frees it. */
void audit_map_remove(audit_mapped **map, audit_mapped *record);

/* The record that was added last to a map that is not empty. The map itself points to the first,
 * and each record's `hh.next` to the next. */
static inline void *audit_map_newest(const audit_mapped *map)
{
    return ELMT_FROM_HH(map->hh.tbl, map->hh.tbl->tail);
}

#endif
