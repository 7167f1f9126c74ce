/* The memory of small traced blocks. A slab is 64 KiB of slots of one size, and slabs are mapped
 * a chunk at a time. That is several times faster than a table over another allocator's blocks,
 * and has half the overhead.
 *
 *   chunk: | slab headers | records of slab 0, 1, ... | gap | slab 0 | slab 1 | ...
 *   slot:  | 8 guard bytes | block, aligned to 16 | 8 to 24 guard bytes |
 *
 * A bitmap of chunks says whether a pointer is haft's, and the records lie far from the blocks. So
 * no pointer can crash a check, and no overrun can mislead one. */
#ifndef HAFT_TRMEM_SLAB_H
#define HAFT_TRMEM_SLAB_H

#include "trmem/block.h"
#include "trmem/work_array_sites.h"

enum {
    HAFT_SLAB_GRAIN = 16,
    HAFT_SLAB_GUARD = 8,
    HAFT_SIZE_CLASSES = 257, /* blocks of up to 4 KiB */
    HAFT_SMALL_LIMIT = (HAFT_SIZE_CLASSES - 1) * HAFT_SLAB_GRAIN,

    HAFT_CHUNK_SHIFT = 23,
    HAFT_SLAB_SHIFT = 16,
    HAFT_SLABS_IN_CHUNK = 1 << (HAFT_CHUNK_SHIFT - HAFT_SLAB_SHIFT),
    HAFT_CHUNK_LIMIT = 1 << (48 - HAFT_CHUNK_SHIFT), /* Linux maps nothing higher unless asked to */
};

/* The size in the record of a slot that has never held a block. */
#define HAFT_SLOT_UNUSED UINT16_MAX

/* One word, so that a free can check and change it in one step. */
typedef union haft_slot_state {
    struct {
        uint16_t size;
        uint8_t mem_class;
        bool live;
        haft_site_id created;
    };
    uint64_t word;
} haft_slot_state;

typedef struct haft_slot_record {
    haft_slot_state state;
    union {
        uint64_t number; /* live */
        struct {
            haft_site_id freed;
            uint16_t next_free; /* in its slab's free list */
            bool is_work_array; /* only its ends are poisoned */
        };
    };
} haft_slot_record;

typedef struct haft_slot {
    char *block;
    haft_slot_record *record;
} haft_slot;

/* One for each piece of a chunk; those that hold no blocks have no slots. */
typedef struct haft_slab {
    _Alignas(64) haft_slot_record *records;
    uint32_t slot_size;
    uint32_t reciprocal; /* 2^32 / slot_size, rounded up */
    _Atomic uint32_t slots_in_use;
    uint32_t free_count, first_free;
    struct haft_slab *prev, *next;
} haft_slab;

extern HAFT_HIDDEN _Atomic uint64_t haft_chunk_map[HAFT_CHUNK_LIMIT / 64];

/* For a block of at least one byte. */
static inline size_t haft_slot_size(size_t size)
{
    return haft_round_up(size + 2 * (size_t)HAFT_SLAB_GUARD, HAFT_SLAB_GRAIN);
}

/* The slab that @p address lies in, or NULL. */
static inline haft_slab *haft_slab_of(const void *address)
{
    const uint64_t chunk = (uintptr_t)address >> HAFT_CHUNK_SHIFT;
    if (haft_unlikely(chunk >= HAFT_CHUNK_LIMIT ||
                      !(atomic_load(&haft_chunk_map[chunk / 64]) >> chunk % 64 & 1)))
        return NULL;
    haft_slab *const slab = (haft_slab *)(uintptr_t)(chunk << HAFT_CHUNK_SHIFT) +
                            ((uintptr_t)address >> HAFT_SLAB_SHIFT) % HAFT_SLABS_IN_CHUNK;
    if (!slab)
        __builtin_unreachable();
    return slab;
}

static inline uint32_t haft_slab_offset(const void *address)
{
    return (uint32_t)((uintptr_t)address % (1U << HAFT_SLAB_SHIFT));
}

/* The record of the slot whose block would start exactly at @p block, or NULL. Blocks start at the
 * multiples of the slot size but 0, so one product gives both the index and whether it is exact. */
static inline haft_slot_record *haft_slab_record(const haft_slab *slab, const void *block)
{
    const uint64_t product = (uint64_t)haft_slab_offset(block) * slab->reciprocal;
    if ((uint32_t)product >= slab->reciprocal)
        return NULL;
    haft_slot_record *const record = slab->records + (product >> 32) - 1;
    if (!record)
        __builtin_unreachable();
    return record;
}

/* For a free slot that @p taker wants. A work array's passes only with @p may_call. */
HAFT_INLINE bool haft_slot_is_poison(haft_slot slot, size_t slot_size, haft_site_id taker,
                                     bool may_call)
{
    const char *const start = slot.block - HAFT_SLAB_GUARD;
    if (may_call && slot_size > HAFT_WORK_ARRAY_LEAST && slot.record->is_work_array &&
        (taker == slot.record->state.created || haft_site_has_work_arrays(taker)))
        return haft_is_long_poison(start, HAFT_SLAB_GUARD + HAFT_WORK_ARRAY_POISON) &&
               haft_is_poison(start + slot_size - 2 * HAFT_GRAIN, 2 * HAFT_GRAIN, false);
    return haft_is_poison(start, slot_size, may_call);
}

/* Three words that may overlap cover the 8 to 24 bytes behind the block. */
HAFT_INLINE bool haft_slot_guards_intact(const char *block, size_t size, size_t slot_size)
{
    const size_t last = slot_size - HAFT_SLAB_GRAIN;
    return haft_word_is_poison(block - HAFT_SLAB_GUARD) && haft_word_is_poison(block + size) &&
           haft_word_is_poison(block + (size + last) / 2) && haft_word_is_poison(block + last);
}

/* These three need the lock of @p slot_size, which small.c has.
 *
 * haft_slab_take hands out up to @p wanted poisoned slots, and returns how many. That is 0 without
 * memory, and also while the slabs are largely holes: then the block should come from the backend.
 */
size_t haft_slab_take(size_t slot_size, haft_slot *slots, size_t wanted);
void haft_slab_give(size_t slot_size, const haft_slot *slots, size_t count);

/* Gives the system even the empty slab and the empty chunk that are kept for the next block. */
void haft_slab_trim(size_t slot_size);

/* Counts the bytes of small blocks that lie in the backend's memory; a free is negative. */
void haft_slabs_count_diverted(int64_t bytes);

haft_block_state haft_slab_identify(const haft_slab *slab, const void *pointer, haft_block *block);

/* Checks a slot's guards or poison, as its state requires. Returns whether it was damaged. */
bool haft_slot_check(haft_slot slot, haft_site_id found);

uint64_t haft_slabs_validate(haft_site_id found);
void haft_slabs_each(haft_live_block_visitor *visit, void *argument);

size_t haft_slabs_slot_count(void);

/* The bytes of all slots in use, with their records. */
uint64_t haft_slabs_footprint(void);

#endif
