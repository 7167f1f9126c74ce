/* The one hash table for records that are stored once and kept for the life of the process: names,
 * modules and return points. uthash would not do: this is used from inside malloc, and
 * finding a record takes no lock. */
#ifndef HAFT_FINDING_SITE_INTERN_H
#define HAFT_FINDING_SITE_INTERN_H

#include "base/common.h"

typedef bool haft_intern_matcher(const void *record, const void *key);

/* What lies just before each record. */
typedef struct haft_intern_header {
    uint32_t hash, id;
} haft_intern_header;

/* Open addressing, at most half full. */
typedef struct haft_intern_index {
    size_t mask;
    _Atomic(const haft_intern_header *) slots[];
} haft_intern_index;

/* Memory for records of one kind. Those that are read often then share pages and cache lines. */
typedef struct haft_intern_room {
    char *next;
    size_t left, taken;
} haft_intern_room;

/* One table, in static storage. Its user sets the functions. */
typedef struct haft_intern_type {
    haft_intern_matcher *matches;
    /* Fills the zeroed record number @p id, under the lock; false if it cannot. Without this
     * function, a record starts as a copy of its key. */
    bool (*fill)(void *record, const void *key, uint32_t id);
    uint32_t count;
    haft_intern_room room;
    _Atomic(haft_intern_index *) index;
} haft_intern_type;

/* The record that matches @p key, or NULL. @p matches is passed so that it can be inlined. */
HAFT_INLINE const void *haft_intern_find(const haft_intern_type *type, uint64_t hash,
                                         haft_intern_matcher *matches, const void *key)
{
    const haft_intern_index *const index = atomic_load(&type->index);
    for (size_t at = (uint32_t)hash; index; at++) {
        const haft_intern_header *const each = atomic_load(&index->slots[at & index->mask]);
        if (!each)
            break;
        if (each->hash == (uint32_t)hash && matches(each + 1, key))
            return each + 1;
    }
    return NULL;
}

/* The same, adding a record of @p size bytes if there is none. NULL without memory, and where
 * adding would deadlock: in a signal handler that interrupted another addition, or during fork. */
const void *haft_intern(haft_intern_type *type, uint64_t hash, const void *key, size_t size);

/* The lock for additions, which numbering.h shares. Taking it fails in those same two cases. */
bool haft_intern_lock(void);
void haft_intern_unlock(void);

/* Longer text keeps its first HAFT_NAME_LIMIT bytes. */
#define HAFT_NAME_LIMIT 4095

/* The stored copy of the name of a file, function, table or class, so that equal names are equal
 * pointers. NULL counts as "". Returns NULL when memory runs out. */
const char *haft_name_keep(const char *text);

/* Records of one type are numbered from 1 without gaps. */
static inline uint32_t haft_intern_id(const void *record)
{
    return ((const haft_intern_header *)record)[-1].id;
}

#endif
