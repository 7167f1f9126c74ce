/* One thread's small blocks: the fast path of tracing. A freed block waits in a ring, the
 * quarantine, then goes to the bin of its size, and has its poison checked when it is reused. */
#ifndef HAFT_TRMEM_SMALL_H
#define HAFT_TRMEM_SMALL_H

#include "trmem/slab.h"

enum {
    HAFT_BIN_CAPACITY = 127
};

typedef struct haft_bin {
    size_t count;
    haft_slot slots[HAFT_BIN_CAPACITY];
} haft_bin;

typedef struct haft_small_cache {
    uint32_t id;
    haft_slot *ring, *ring_end; /* empty places are NULL */
    haft_slot *oldest;
    haft_slot least_ring; /* the ring, if there is no other */
    haft_bin bins[HAFT_SIZE_CLASSES];
} haft_small_cache;

void haft_small_start(haft_small_cache *cache, uint32_t id);

typedef uint64_t haft_grain __attribute__((vector_size(HAFT_SLAB_GRAIN), may_alias));

HAFT_INLINE uint64_t haft_word_damage(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word ^ HAFT_POISON_WORD;
}

HAFT_INLINE bool haft_small_poison_intact(const char *block, size_t size_class)
{
    const char *const end = block + size_class * HAFT_SLAB_GRAIN;
    haft_grain damage = {0, 0};
    for (const char *at = block; at < end; at += HAFT_SLAB_GRAIN)
        damage |= *(const haft_grain *)at ^ HAFT_POISON_WORD;
    return !(damage[0] | damage[1] | haft_word_damage(block - HAFT_SLAB_GUARD) |
             haft_word_damage(end));
}

/* Three words that may overlap cover the 8 to 23 bytes behind the block. */
HAFT_INLINE bool haft_small_guards_intact(const char *block, size_t size)
{
    const size_t last = haft_size_class(size) * HAFT_SLAB_GRAIN;
    return !(haft_word_damage(block - HAFT_SLAB_GUARD) | haft_word_damage(block + size) |
             haft_word_damage(block + haft_min(size + HAFT_SLAB_GUARD, last)) |
             haft_word_damage(block + last));
}

/* Makes the bin's top slot, whose poison is intact, a live block. */
HAFT_INLINE char *haft_small_take(haft_bin *bin, size_t size, haft_mem_class mem_class,
                                  haft_site_id site, uint64_t number)
{
    const haft_slot slot = bin->slots[--bin->count];
    *slot.record = (haft_slot_record){.size = (uint16_t)size,
                                      .mem_class = (uint8_t)mem_class,
                                      .state = HAFT_SLOT_LIVE,
                                      .created = site,
                                      .number = number};
    return slot.block;
}

/* Whether the ring's oldest slot can go to its bin as it is. If two threads freed a block at once,
 * both have it in their rings; it is the one whose store came last that keeps it. */
HAFT_INLINE bool haft_small_can_put(const haft_small_cache *cache)
{
    const haft_slot_record *const oldest = cache->oldest->record;
    return !oldest || (oldest->state == HAFT_SLOT_CACHED && oldest->holder == cache->id &&
                       cache->bins[haft_size_class(oldest->size)].count < HAFT_BIN_CAPACITY);
}

/* Poisons a live block and quarantines it, which haft_small_can_put must allow. */
HAFT_INLINE void haft_small_put(haft_small_cache *cache, haft_slot slot, haft_site_id site)
{
    haft_slot *const place = cache->oldest;
    const size_t size = slot.record->size;
    if (haft_likely(place->record)) {
        haft_bin *const bin = &cache->bins[haft_size_class(place->record->size)];
        bin->slots[bin->count++] = *place;
    }
    *place = slot;
    cache->oldest = place + 1 == cache->ring_end ? cache->ring : place + 1;

    slot.record->state = HAFT_SLOT_CACHED;
    slot.record->freed = site;
    slot.record->holder = cache->id;
    for (char *at = slot.block; at < slot.block + size; at += HAFT_SLAB_GRAIN) {
        *(haft_grain *)at = (haft_grain){HAFT_POISON_WORD, HAFT_POISON_WORD};
        __asm__("" : "+r"(at)); /* keeps a few stores from becoming a call of memset */
    }
}

/* The same two operations with every rare case handled. The first returns NULL without memory. */
char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted);
void haft_small_free(haft_small_cache *cache, haft_slot slot, haft_site_id site);

#endif
