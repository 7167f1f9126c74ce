/* Chained buckets. A shard that is small or cannot grow uses buckets of its own, so adding a record
 * never fails, and an empty shard holds no memory.
 *
 * A block is filed under its cell: its start divided by the least power of four that exceeds its
 * extent. An address within it then lies in that cell or next to it, so a search looks at three
 * cells for each such power that is in use, however many blocks there are. */
#include "trmem/large_map.h"

#include "base/backend.h"
#include "base/lock.h"
#include "base/pages.h"
#include "valgrind/annotate.h"

#include <stdalign.h>

enum {
    SHARD_COUNT = 16,
    OWN_BUCKETS = 64,
    LEAST_CELL = 256,
    RECORDS_AT_ONCE = 128,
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

static _Atomic uint64_t shifts_in_use; /* a bit for each size of cell */

/* By their start, the latest records of a program's heap. Most searches are for the start of a
 * young block, and then need no lock. */
static _Atomic(haft_large *) latest[1024];

struct haft_large_host haft_large_host;

static haft_lock spare_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static haft_large *spare;

/* Records lie in pages of their own, where no overrun of a block reaches them. */
haft_large *haft_large_record_new(void)
{
    haft_lock_take(&spare_lock);
    if (!spare && (spare = haft_pages_keep(RECORDS_AT_ONCE * sizeof *spare))) {
        haft_tool_add_roots(spare, RECORDS_AT_ONCE * sizeof *spare);
        for (size_t i = 1; i < RECORDS_AT_ONCE; i++)
            spare[i - 1].next_in_bucket = &spare[i];
    }
    haft_large *const record = spare;
    if (record)
        spare = record->next_in_bucket;
    haft_lock_drop(&spare_lock);
    return record;
}

void haft_large_record_free(haft_large *record)
{
    haft_lock_take(&spare_lock);
    *record = (haft_large){.next_in_bucket = spare};
    spare = record;
    haft_lock_drop(&spare_lock);
}

static uint64_t cell_hash(uintptr_t address, int shift)
{
    return haft_mix(address >> shift << 6 | (uint64_t)shift);
}

static _Atomic(haft_large *) *place_of(const void *start)
{
    return &latest[haft_hash_word(0, (uintptr_t)start) >> 54];
}

haft_large *haft_large_map_latest(const void *start)
{
    haft_large *const record = *place_of(start);
    return record && haft_large_start(record) == start ? record : NULL;
}

static size_t extent_with_gaps(const haft_large *record)
{
    return haft_large_extent(record) + 2 * (size_t)record->gap;
}

static int shift_for(size_t extent)
{
    return (65 - __builtin_clzll(extent | (LEAST_CELL - 1))) & ~1;
}

static int shift_of(const haft_large *record)
{
    return shift_for(extent_with_gaps(record));
}

bool haft_large_map_allows(const haft_large *record, size_t size)
{
    return shift_for(extent_with_gaps(record) - record->size + size) == shift_of(record);
}

static uint64_t hash_of(const haft_large *record)
{
    return cell_hash(~record->hidden_start, shift_of(record));
}

static shard *lock_shard(uint64_t hash)
{
    shard *const found = &shards[hash % SHARD_COUNT];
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

static haft_large **bucket_of(shard *part, uint64_t hash)
{
    return &buckets(part)[hash / SHARD_COUNT & (bucket_count(part) - 1)];
}

static void insert(shard *part, haft_large *record)
{
    haft_large **const bucket = bucket_of(part, hash_of(record));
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
    shard *const part = lock_shard(hash_of(record));
    const uint64_t bit = UINT64_C(1) << shift_of(record);
    if (!(atomic_load(&shifts_in_use) & bit))
        atomic_fetch_or(&shifts_in_use, bit);
    if (haft_large_host.stands_in) /* release: pairs with the load in haft_large_map_latest */
        atomic_store_explicit(place_of(haft_large_start(record)), record, memory_order_release);
    if (++part->count > bucket_count(part))
        grow(part);
    insert(part, record);
    haft_lock_drop(&part->lock);
}

void haft_large_map_remove(const haft_large *record)
{
    shard *const part = lock_shard(hash_of(record));
    haft_large **link = bucket_of(part, hash_of(record));
    while (*link != record)
        link = &(*link)->next_in_bucket;
    *link = record->next_in_bucket;
    if (haft_peek(place_of(haft_large_start(record))) == record)
        haft_poke(place_of(haft_large_start(record)), NULL);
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

haft_large *haft_large_map_claim(const void *start, haft_site_id freed)
{
    haft_large *found = haft_large_map_latest(start);
    if (found && haft_large_claim(found, freed))
        return found;
    found = NULL;
    for (uint64_t shifts = atomic_load(&shifts_in_use); shifts && !found; shifts &= shifts - 1) {
        const uint64_t hash = cell_hash((uintptr_t)start, __builtin_ctzll(shifts));
        shard *const part = lock_shard(hash);
        found = *bucket_of(part, hash);
        while (found && (haft_large_start(found) != start || !haft_large_claim(found, freed)))
            found = found->next_in_bucket;
        haft_lock_drop(&part->lock);
    }
    return found;
}

void haft_large_map_set_gone(haft_large *record)
{
    shard *const part = lock_shard(hash_of(record));
    record->state = HAFT_LARGE_GONE;
    haft_lock_drop(&part->lock);
}

static haft_large *search_cell(uint64_t hash, uintptr_t address, haft_large *best,
                               haft_large *found)
{
    shard *const part = lock_shard(hash);
    for (haft_large *each = *bucket_of(part, hash); each; each = each->next_in_bucket) {
        /* The memory of a block that is gone may be anyone's by now. */
        const bool holds = each->state == HAFT_LARGE_GONE
                               ? address == ~each->hidden_start
                               : address - (~each->hidden_start - each->front - each->gap) <
                                     extent_with_gaps(each);
        if (holds && (!found || is_newer(each, best))) {
            *best = *each;
            found = each;
        }
    }
    haft_lock_drop(&part->lock);
    return found;
}

haft_large *haft_large_map_find(const void *address, haft_large *copy)
{
    const uintptr_t at = (uintptr_t)address;
    haft_large *found = haft_large_map_latest(address);
    if (found)
        *copy = *found;
    if (found && copy->state == HAFT_LARGE_LIVE && haft_large_start(copy) == address)
        return found;
    found = NULL;
    for (uint64_t shifts = atomic_load(&shifts_in_use); shifts; shifts &= shifts - 1) {
        const int shift = __builtin_ctzll(shifts);
        const uintptr_t cell = (uintptr_t)1 << shift;
        const uintptr_t near[] = {at, at - cell, at + cell};
        for (size_t i = 0; i < HAFT_COUNT_OF(near); i++) {
            found = search_cell(cell_hash(near[i], shift), at, copy, found);
            if (found && copy->state == HAFT_LARGE_LIVE)
                return found;
        }
    }
    return found;
}

haft_large *haft_large_map_next(const haft_large *record)
{
    if (record && record->next_in_bucket)
        return record->next_in_bucket;
    shard *part = &shards[record ? hash_of(record) % SHARD_COUNT : 0];
    size_t i = record ? (size_t)(bucket_of(part, hash_of(record)) - buckets(part)) + 1 : 0;
    for (; part < shards + SHARD_COUNT; part++, i = 0)
        for (; i < bucket_count(part); i++)
            if (buckets(part)[i])
                return buckets(part)[i];
    return NULL;
}
