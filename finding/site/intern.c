/* One chained hash table of fixed width, to which records are only ever added: so readers need no
 * lock, and nothing is moved or freed. */
#include "finding/site/intern.h"

#include "base/lock.h"
#include "base/pages.h"

#include <stdalign.h>

enum {
    BUCKETS = 1 << 16,
    CHUNK = 32 << 10
};

typedef struct entry {
    const struct entry *next;
    const haft_intern_type *type;
    uint32_t hash;
    uint32_t id;
    alignas(uint64_t) char record[];
} entry;

static _Atomic(const entry *) buckets[BUCKETS];
static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_INTERN);

static entry *new_entry(size_t record_size)
{
    static char *room;
    static size_t room_left;
    const size_t size = haft_round_up(sizeof(entry) + record_size, alignof(entry));
    if (size > room_left) {
        const size_t chunk_size = haft_max(size, CHUNK);
        char *const chunk = haft_pages_keep(chunk_size);
        if (!chunk)
            return NULL;
        room = chunk;
        room_left = chunk_size;
    }
    room_left -= size;
    room += size;
    return (entry *)(room - size);
}

const void *haft_intern_find(const haft_intern_type *type, uint64_t hash, const void *key)
{
    for (const entry *each = atomic_load(&buckets[hash % BUCKETS]); each; each = each->next)
        if (each->hash == hash >> 32 && each->type == type && type->matches(each->record, key))
            return each->record;
    return NULL;
}

static const void *add(haft_intern_type *type, uint64_t hash, const void *key, size_t size)
{
    entry *const added = new_entry(size);
    if (!added)
        return NULL;
    *added = (entry){atomic_load(&buckets[hash % BUCKETS]), type, hash >> 32, type->count + 1};
    if (!type->fill(added->record, key, added->id))
        return NULL;
    type->count++;
    atomic_store(&buckets[hash % BUCKETS], added);
    return added->record;
}

const void *haft_intern(haft_intern_type *type, uint64_t hash, const void *key, size_t size)
{
    const void *record = haft_intern_find(type, hash, key);
    if (record)
        return record;
    haft_lock_take(&lock);
    record = haft_intern_find(type, hash, key);
    if (!record)
        record = add(type, hash, key, size);
    haft_lock_drop(&lock);
    return record;
}

uint32_t haft_intern_id(const void *record)
{
    return ((const entry *)((const char *)record - offsetof(entry, record)))->id;
}

uint64_t haft_hash_bytes(uint64_t seed, const void *bytes, size_t size)
{
    const char *next = bytes;
    uint64_t hash = seed + size, word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    word = 0;
    if (size)
        memcpy(&word, next, size);
    return haft_mix(hash ^ word);
}
