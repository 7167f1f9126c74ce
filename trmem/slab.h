/* Slabs of haft's own for small traced blocks: several times faster than a map over another
 * allocator, and half its overhead.
 *
 *   chunk: | slab headers | records of slab 0, 1, ... | gap | slab 0 | slab 1 | ...
 *   slot:  | 8 guard bytes | block, aligned to 16 | 8 to 23 guard bytes |
 *
 * A bitmap of chunks says whether a pointer is haft's, and the records lie far from the blocks. So
 * no pointer can crash a check, and no overrun can mislead one. */
#ifndef HAFT_TRMEM_SLAB_H
#define HAFT_TRMEM_SLAB_H

#include "trmem/block.h"
#include "trmem/poison.h"

enum {
    HAFT_SLAB_GRAIN = 16,
    HAFT_SLAB_GUARD = 8,
    HAFT_SIZE_CLASSES = 64,
    HAFT_SMALL_LIMIT = (HAFT_SIZE_CLASSES - 1) * HAFT_SLAB_GRAIN,

    HAFT_CHUNK_SHIFT = 23,
    HAFT_SLAB_SHIFT = 18,
    HAFT_SLABS_IN_CHUNK = 1 << (HAFT_CHUNK_SHIFT - HAFT_SLAB_SHIFT),
    HAFT_ADDRESS_BITS = 48, /* Linux maps nothing higher unless asked to */
};

typedef enum haft_slot_state {
    HAFT_SLOT_POOLED, /* in its slab's free list, or beyond the slots in use */
    HAFT_SLOT_CACHED, /* in a thread's quarantine or bins */
    HAFT_SLOT_LIVE,
} haft_slot_state;

/* The size in the record of a slot that has never held a block. */
#define HAFT_SLOT_UNUSED UINT16_MAX

typedef struct haft_slot_record {
    uint16_t size;
    uint8_t mem_class;
    uint8_t state;
    haft_site_id created;
    union {
        uint64_t number; /* live */
        struct {
            haft_site_id freed;
            uint32_t holder; /* cached: the thread's id; pooled: the next free slot */
        };
    };
} haft_slot_record;

typedef struct haft_slot {
    char *block;
    haft_slot_record *record;
} haft_slot;

/* One for each piece of a chunk; those that hold no blocks have no slots. */
typedef struct haft_slab {
    haft_slot_record *records;
    uint32_t slot_size;
    uint32_t reciprocal; /* 2^32 / slot_size, rounded up */
    _Atomic uint32_t slots_in_use;
    uint32_t free_count, first_free;
    struct haft_slab *previous, *next;
} haft_slab;

extern _Atomic uint8_t haft_chunk_map[(size_t)1 << (HAFT_ADDRESS_BITS - HAFT_CHUNK_SHIFT - 3)];

static inline size_t haft_size_class(size_t size)
{
    return (size + HAFT_SLAB_GRAIN - 1) / HAFT_SLAB_GRAIN;
}

/* The slab that @p address lies in, or NULL. */
static inline haft_slab *haft_slab_of(const void *address)
{
    const uint64_t chunk = (uintptr_t)address >> HAFT_CHUNK_SHIFT;
    if (chunk / 8 >= sizeof haft_chunk_map ||
        !(atomic_load(&haft_chunk_map[chunk / 8]) >> chunk % 8 & 1))
        return NULL;
    haft_slab *const slabs = (haft_slab *)(uintptr_t)(chunk << HAFT_CHUNK_SHIFT);
    return &slabs[((uintptr_t)address >> HAFT_SLAB_SHIFT) % HAFT_SLABS_IN_CHUNK];
}

/* How far @p address lies past the slab's first block; huge if it lies before. */
static inline uint32_t haft_slab_offset(const void *address)
{
    return (uint32_t)((uintptr_t)address % (1U << HAFT_SLAB_SHIFT)) - HAFT_SLAB_GRAIN;
}

/* The record of the slot whose block starts exactly at @p block, or NULL. */
static inline haft_slot_record *haft_slab_record(const haft_slab *slab, const void *block)
{
    const uint32_t offset = haft_slab_offset(block);
    const uint32_t index = (uint32_t)((uint64_t)offset * slab->reciprocal >> 32);
    if (index >= haft_peek(&slab->slots_in_use) || index * slab->slot_size != offset)
        return NULL;
    return &slab->records[index];
}

/* Hands up to @p wanted poisoned slots to the thread @p holder. Returns how many; 0 without memory.
 */
size_t haft_slab_take(size_t size_class, uint32_t holder, haft_slot *slots, size_t wanted);
void haft_slab_give(size_t size_class, const haft_slot *slots, size_t count);

haft_block_state haft_slab_identify(const haft_slab *slab, const void *pointer, haft_block *block);

/* Checks a slot's guards or poison, as its state requires. Returns whether it was damaged. */
bool haft_slot_check(haft_slot slot, haft_site_id found);

uint64_t haft_slabs_validate(haft_site_id found);
void haft_slabs_each(haft_live_block_visitor *visit, void *argument);

/* The bytes of all slots in use, with their records. */
uint64_t haft_slabs_footprint(void);

#endif
