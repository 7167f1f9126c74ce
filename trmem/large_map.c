/* Chained buckets. A shard that is small or cannot grow uses buckets of its own, so adding a record
 * never fails, and an empty shard holds no memory. */
#include "trmem/large_map.h"

#include "base/backend.h"
#include "base/lock.h"

#include <stdalign.h>

enum {
    SHARD_COUNT = 16,
    OWN_BUCKETS = 64
};

typedef struct shard {
    alignas(128) haft_lock lock;
    size_t count;
    size_t grown_count;
    haft_large **grown;
    haft_large *own[OWN_BUCKETS];
} shard;

static shard shards[SHARD_COUNT] = {
    [0 ... SHARD_COUNT - 1] = {.lock = HAFT_LOCK_INIT(HAFT_RANK_HEAP)}};

static shard *lock_shard(uintptr_t hidden_start)
{
    shard *const found = &shards[haft_mix(hidden_start) % SHARD_COUNT];
    haft_lock_take(&found->lock);
    return found;
}

static size_t bucket_count(const shard *part)
{
    return part->grown ? part->grown_count : OWN_BUCKETS;
}

static haft_large **buckets(shard *part)
{
    return part->grown ? part->grown : part->own;
}

static haft_large **bucket_of(shard *part, uintptr_t hidden_start)
{
    return &buckets(part)[haft_mix(hidden_start) / SHARD_COUNT & (bucket_count(part) - 1)];
}

static void insert(shard *part, haft_large *record)
{
    haft_large **const bucket = bucket_of(part, record->hidden_start);
    record->next_in_bucket = *bucket;
    *bucket = record;
}

static void grow(shard *part)
{
    const size_t old_count = bucket_count(part);
    haft_large **const old = buckets(part);
    haft_large **const wider = haft_raw_alloc(4 * old_count * sizeof(void *));
    if (!wider)
        return;
    part->grown = wider;
    part->grown_count = 4 * old_count;
    for (size_t i = 0; i < old_count; i++)
        while (old[i]) {
            haft_large *const record = old[i];
            old[i] = record->next_in_bucket;
            insert(part, record);
        }
    if (old != part->own)
        haft_raw_free(old);
}

void haft_large_map_add(haft_large *record)
{
    shard *const part = lock_shard(record->hidden_start);
    if (++part->count > bucket_count(part))
        grow(part);
    insert(part, record);
    haft_lock_drop(&part->lock);
}

void haft_large_map_remove(const haft_large *record)
{
    shard *const part = lock_shard(record->hidden_start);
    haft_large **link = bucket_of(part, record->hidden_start);
    while (*link != record)
        link = &(*link)->next_in_bucket;
    *link = record->next_in_bucket;
    if (--part->count == 0 && part->grown) {
        haft_raw_free(part->grown);
        part->grown = NULL;
    }
    haft_lock_drop(&part->lock);
}

/* Numbers do not order the allocations of different threads, so the state comes first. */
static bool is_newer(const haft_large *record, const haft_large *other)
{
    return record->state != other->state ? record->state < other->state
                                         : record->number > other->number;
}

void haft_large_map_visit(const void *start, haft_large_visitor *visit, void *argument)
{
    const uintptr_t hidden_start = ~(uintptr_t)start;
    shard *const part = lock_shard(hidden_start);
    haft_large *newest = NULL;
    for (haft_large *each = *bucket_of(part, hidden_start); each; each = each->next_in_bucket)
        if (each->hidden_start == hidden_start && (!newest || is_newer(each, newest)))
            newest = each;
    if (newest)
        visit(newest, argument);
    haft_lock_drop(&part->lock);
}

void haft_large_map_each(haft_large_visitor *visit, void *argument)
{
    for (shard *part = shards; part < shards + SHARD_COUNT; part++) {
        haft_lock_take(&part->lock);
        for (size_t i = 0; i < bucket_count(part); i++)
            for (haft_large *each = buckets(part)[i]; each; each = each->next_in_bucket)
                visit(each, argument);
        haft_lock_drop(&part->lock);
    }
}
