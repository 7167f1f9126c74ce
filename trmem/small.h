/* One thread's small blocks. Each size has a queue that is quarantine and cache at once: a freed
 * block joins its end, becomes ready once enough others have followed it, and has its poison
 * checked when it is reused.
 *
 *   | from the slabs | used up | ready | waiting | room |
 *
 * Queues of its own let a thread work without a lock, but they hold memory. So only the first
 * threads and the busy ones get them, within a budget, and they are shorter the more threads there
 * are. The other threads share one set of queues, under locks.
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
    uint32_t shared_uses; /* how often the thread has made do with a shared queue */
} haft_small_cache;

static inline haft_queue *haft_queue_of(haft_small_cache *cache, size_t slot_size)
{
    /* The index is slot_size / HAFT_SLAB_GRAIN - 1; this way needs no shifts. */
    return (haft_queue *)((char *)cache + slot_size * (sizeof(haft_queue) / HAFT_SLAB_GRAIN)) - 1;
}

/* A slot has left the processor's caches by the time that its quarantine ends. */
HAFT_INLINE void haft_queue_prefetch(const haft_queue *queue, size_t slot_size)
{
    if (queue->ready == queue->ready_end)
        return;
    __builtin_prefetch(queue->ready->record, 1);
    const char *const slot = queue->ready->block - HAFT_SLAB_GUARD;
    /* The processor fetches the rest of a long slot by itself, if that is read. */
    const size_t head = slot_size > HAFT_WORK_ARRAY_LEAST ? HAFT_WORK_ARRAY_POISON : slot_size;
    for (size_t at = 0; at < head; at += 64)
        __builtin_prefetch(slot + at);
    __builtin_prefetch(slot + slot_size - 1);
}

/* Makes the first ready slot a live block. */
HAFT_INLINE char *haft_queue_take(haft_queue *queue, const haft_block *wanted)
{
    const haft_slot slot = *queue->ready++;
    slot.record->number = wanted->number;
    haft_slot_state *const state = &slot.record->state;
    state->size = (uint16_t)wanted->size;
    state->mem_class = (uint8_t)wanted->mem_class;
    state->created = wanted->created;
    state->live = true;
    return slot.block;
}

HAFT_INLINE haft_slot_record haft_slot_read(const haft_slot_record *record)
{
    return (haft_slot_record){.state.word = __atomic_load_n(&record->state.word, __ATOMIC_RELAXED),
                              .number = __atomic_load_n(&record->number, __ATOMIC_RELAXED)};
}

/* Marks a block as freed, if it is still the one @p seen. Of racing frees exactly one succeeds,
 * however long another has stalled since it looked, and only that one may touch the slot. A plain
 * store would not do: the slot may have been handed out again by then. */
HAFT_INLINE bool haft_slot_claim(haft_slot_record *record, haft_slot_record seen)
{
    const uint64_t freed = seen.state.word & ~(haft_slot_state){.live = true}.word;
    HAFT_STEP("heap: checked");
    if (haft_unlikely(!__sync_bool_compare_and_swap(&record->state.word, seen.state.word, freed)))
        return false;
    if (haft_likely(__atomic_load_n(&record->number, __ATOMIC_RELAXED) == seen.number))
        return true;
    /* A later block of the same size and site. */
    __atomic_store_n(&record->state.word, seen.state.word, __ATOMIC_RELAXED);
    return false;
}

/* Poisons a claimed block and queues it; there must be room. */
HAFT_INLINE void haft_queue_put(haft_queue *queue, haft_slot slot, size_t slot_size,
                                haft_site_id site, bool may_call)
{
    *queue->waiting_end++ = slot;
    const haft_slot_state was = slot.record->state;
    const bool is_work_array =
        may_call && slot_size > HAFT_WORK_ARRAY_LEAST &&
        haft_work_array_note_free(was.created, was.size, slot.record->number);
    slot.record->number = (haft_slot_record){.freed = site, .is_work_array = is_work_array}.number;
    if (is_work_array) /* a shorter block has its guard here */
        haft_poison(slot.block + slot_size - HAFT_SLAB_GUARD - 2 * HAFT_GRAIN, 2 * HAFT_GRAIN,
                    false);
    haft_poison(slot.block, is_work_array ? HAFT_WORK_ARRAY_POISON : slot_size - HAFT_SLAB_GRAIN,
                may_call);
}

/* For a queue with nothing ready: makes ready the slots that have waited enough, if they are a
 * batch. */
static inline bool haft_queue_refill(haft_queue *queue)
{
    if (!queue->start)
        return false;
    const ptrdiff_t waiting = queue->waiting_end - queue->waiting;
    if (waiting < (ptrdiff_t)queue->held + (ptrdiff_t)queue->batch)
        return false;
    /* Now is the cheapest time to make room at the end: nothing is ready, and no lock is needed. */
    if (queue->end - queue->waiting_end < waiting - queue->held) {
        queue->waiting = memmove(queue->start, queue->waiting, waiting * sizeof *queue->start);
        queue->waiting_end = queue->start + waiting;
    }
    queue->ready = queue->waiting;
    queue->ready_end = queue->waiting = queue->waiting_end - queue->held;
    return true;
}

/* Allocation with every rare case handled. NULL if the slabs give nothing; see haft_slab_take. */
char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted);

/* As haft_slab_identify, and frees the block if it is live. */
haft_block_state haft_small_free(haft_small_cache *cache, const haft_slab *slab, char *pointer,
                                 haft_site_id site, haft_block *block);

/* For when address space has run out: gives the slabs all that @p cache and the shared queues
 * hold, and the system all that is then empty. */
void haft_small_trim(haft_small_cache *cache);

#endif
