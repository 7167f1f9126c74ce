/* A hash table of records, each found by two words. The caller locks. */
#ifndef HAFT_AUDIT_MPI_MAP_H
#define HAFT_AUDIT_MPI_MAP_H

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

/* Adds a zeroed record of @p size bytes under a new key. NULL without memory. */
void *audit_map_add(audit_mapped **map, audit_key key, size_t size);

/* Removes the record and frees it. */
void audit_map_remove(audit_mapped **map, audit_mapped *record);

#endif
