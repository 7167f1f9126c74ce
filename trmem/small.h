/* One thread's small blocks. Each size has a queue that is quarantine and cache at once: a freed
 * block joins its end, becomes ready once enough others have followed it, and has its poison
 * checked when it is reused.
 *
 *   | from the slabs | used up | ready | waiting | room |
 */
#ifndef HAFT_TRMEM_SMALL_H
#define HAFT_TRMEM_SMALL_H

#include "base/step.h"
#include "trmem/slab.h"

/* All zeros is a queue with nothing ready and no room. */
typedef struct haft_queue {
    _Alignas(64) haft_slot *ready;
    haft_slot *ready_end;
    haft_slot *waiting, *waiting_end;
    haft_slot *start, *end;
    uint32_t held; /* how many must follow a block */
    uint32_t batch;
} haft_queue;

typedef struct haft_small_cache {
    haft_queue queues[HAFT_SIZE_CLASSES];
    uint32_t holder; /* in the records of its slots */
} haft_small_cache;

typedef uint64_t haft_grain __attribute__((vector_size(HAFT_SLAB_GRAIN), may_alias, aligned(1)));

static inline haft_queue *haft_queue_of(haft_small_cache *cache, size_t slot_size)
{
    return &cache->queues[slot_size / HAFT_SLAB_GRAIN - 1];
}

HAFT_INLINE bool haft_word_is_poison(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return haft_likely(word == HAFT_POISON_WORD);
}

HAFT_INLINE haft_grain haft_damage_of_two(const char *at)
{
    const haft_grain *const grains = (const haft_grain *)at;
    return (grains[0] ^ HAFT_POISON_WORD) | (grains[1] ^ HAFT_POISON_WORD);
}

/* Both of these go two grains at a time, and the last two may overlap the others. */
HAFT_INLINE bool haft_slot_is_poison(const char *block, size_t slot_size)
{
    const char *at = block - HAFT_SLAB_GUARD, *const last = at + slot_size - 2 * sizeof(haft_grain);
    haft_grain damage = haft_damage_of_two(last);
    for (; at < last; at += 2 * sizeof(haft_grain))
        damage |= haft_damage_of_two(at);
    return (damage[0] | damage[1]) == 0;
}

HAFT_INLINE void haft_slot_poison(char *block, size_t slot_size)
{
    const haft_grain poison = {HAFT_POISON_WORD, HAFT_POISON_WORD};
    haft_grain *at = (haft_grain *)block, *const last = (haft_grain *)(block + slot_size) - 2;
    for (; at < last; at += 2) {
        at[0] = at[1] = poison;
        __asm__("" : "+r"(at)); /* keeps a few stores from becoming a call of memset */
    }
    *last = poison;
}

/* Three words that may overlap cover the 8 to 24 bytes behind the block. */
HAFT_INLINE bool haft_slot_guards_intact(const char *block, size_t size, size_t slot_size)
{
    const size_t last = slot_size - HAFT_SLAB_GRAIN;
    return haft_word_is_poison(block - HAFT_SLAB_GUARD) && haft_word_is_poison(block + size) &&
           haft_word_is_poison(block + (size + last) / 2) && haft_word_is_poison(block + last);
}

/* Makes the first ready slot a live block. */
HAFT_INLINE char *haft_queue_take(haft_queue *queue, const haft_block *wanted)
{
    const haft_slot slot = *queue->ready++;
    *slot.record = (haft_slot_record){.size = (uint16_t)wanted->size,
                                      .mem_class = (uint8_t)wanted->mem_class,
                                      .live = true,
                                      .created = wanted->created,
                                      .number = wanted->number};
    return slot.block;
}

/* Poisons a live block and queues it; there must be room. If two threads do this to one block at
 * once, both queue it, and the one whose store came last keeps it. */
HAFT_INLINE void haft_queue_put(haft_queue *queue, haft_slot slot, size_t slot_size,
                                uint32_t holder, haft_site_id site)
{
    HAFT_STEP("heap: checked");
    *queue->waiting_end++ = slot;
    slot.record->live = false;
    slot.record->freed = site;
    slot.record->holder = holder;
    haft_slot_poison(slot.block, slot_size);
}

/* For a queue with nothing ready: makes ready the slots that have waited enough, if they are a
 * batch. */
static inline bool haft_queue_ripen(haft_queue *queue)
{
    if (!queue->start || queue->waiting_end - queue->waiting < queue->held + queue->batch)
        return false;
    queue->ready = queue->waiting;
    queue->ready_end = queue->waiting = queue->waiting_end - queue->held;
    return true;
}

/* Allocation and free with every rare case handled. The first returns NULL without memory. */
char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted);
void haft_small_free(haft_small_cache *cache, const haft_slab *slab, char *block,
                     haft_site_id site);

/* With sections paused: reports, and drops, the slots that another thread freed as well. */
void haft_small_settle(haft_small_cache *cache);

#endif
