/* The slabs that threads share, and the chunks that they lie in. An empty slab gives its pages
 * back and can take another slot size, and an empty chunk is unmapped.
 *
 * A slab in which one block survives keeps its size, so a program whose sizes drift would leave
 * ever more of them behind. malloc has no such trouble, since it merges the holes. So once the
 * slabs take clearly more than their blocks ever needed at one time, new blocks are left to malloc.
 */
#include "trmem/slab.h"

#include "base/lock.h"
#include "base/pages.h"
#include "finding/record/vitals.h"

#include <utlist.h>

enum {
    SLAB_SIZE = 1 << HAFT_SLAB_SHIFT,
    CHUNK_SIZE = 1 << HAFT_CHUNK_SHIFT,
    /* A chunk's last pieces stay empty, so that a long overrun does not reach the next header. */
    SLABS_END = HAFT_SLABS_IN_CHUNK - 4,
    /* Slots of this size and above need few records, and have chunks of their own with less room
     * set aside for those. */
    WIDE_SLOT = 128,
    /* What the slabs may waste in any case, and which share of their peak besides. */
    HOLES_ALLOWED = 8 << 20,
    HOLES_SHARE = 4,
};

/* The start of a chunk's first piece. */
typedef struct chunk {
    haft_slab slabs[HAFT_SLABS_IN_CHUNK];
    struct chunk *prev, *next;
    uint32_t slabs_in_use;
    bool wide;
} chunk;

_Atomic uint64_t haft_chunk_map[HAFT_CHUNK_LIMIT / 64];

static haft_slab *with_room[HAFT_SIZE_CLASSES];

/* The bytes of the slots that have been touched, and of those that have been handed out. */
static _Atomic int64_t touched_bytes, taken_bytes, peak_taken_bytes, diverted_bytes;

static haft_lock chunks_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static haft_slab *spare[2]; /* by `wide` */
static chunk *newest_chunk;
/* One is kept, or a heap that rises and falls across a chunk's end would keep mapping it. */
static chunk *empty_chunk;

static chunk *chunk_of(const haft_slab *slab)
{
    return (chunk *)((uintptr_t)slab & ~(uintptr_t)(CHUNK_SIZE - 1));
}

static size_t records_size(const chunk *home)
{
    return SLAB_SIZE / (home->wide ? WIDE_SLOT : haft_slot_size(1)) * sizeof(haft_slot_record);
}

/* The header and the gap before the first slab take one piece each. */
static size_t slab_count(const chunk *home)
{
    return (size_t)(SLABS_END - 2) * SLAB_SIZE / (SLAB_SIZE + records_size(home));
}

static char *slab_start(const haft_slab *slab)
{
    chunk *const home = chunk_of(slab);
    return (char *)home + (size_t)(slab - home->slabs) * SLAB_SIZE;
}

static haft_slot slot_at(const haft_slab *slab, uint32_t index)
{
    return (haft_slot){slab_start(slab) + (size_t)(index + 1) * slab->slot_size,
                       &slab->records[index]};
}

static uint32_t capacity_of(const haft_slab *slab)
{
    return SLAB_SIZE / slab->slot_size - 1;
}

static bool has_room(const haft_slab *slab)
{
    return slab->free_count > 0 || haft_peek(&slab->slots_in_use) < capacity_of(slab);
}

static void toggle_in_map(const chunk *which)
{
    const uintptr_t number = (uintptr_t)which >> HAFT_CHUNK_SHIFT;
    atomic_fetch_xor(&haft_chunk_map[number / 64], UINT64_C(1) << number % 64);
}

static void add_chunk(bool wide)
{
    chunk *const added = haft_pages_map(CHUNK_SIZE, CHUNK_SIZE);
    if (!added)
        return;
    added->wide = wide;
    for (size_t i = 0; i < slab_count(added); i++) {
        haft_slab *const slab = &added->slabs[SLABS_END - 1 - i];
        slab->records =
            (haft_slot_record *)((char *)added + SLAB_SIZE + i * records_size(added)) + 1;
        DL_PREPEND(spare[wide], slab);
    }
    DL_PREPEND(newest_chunk, added);
    toggle_in_map(added);
}

/* Unmaps the chunk that was kept empty, and keeps @p next, which may be NULL. So only a second free
 * that stalls until two chunks have been emptied could still look at the first. */
static void replace_empty_chunk(chunk *next)
{
    chunk *const gone = empty_chunk;
    empty_chunk = next;
    if (!gone)
        return;
    toggle_in_map(gone);
    for (size_t i = 0; i < slab_count(gone); i++)
        DL_DELETE(spare[gone->wide], &gone->slabs[SLABS_END - 1 - i]);
    DL_DELETE(newest_chunk, gone);
    haft_pages_unmap(gone, CHUNK_SIZE);
}

/* Blocks in the backend are slower and have larger records. So if the program's heap has since
 * grown far beyond the holes, slabs are the better choice again. */
static bool should_divert(void)
{
    const int64_t peak = haft_peek(&peak_taken_bytes), touched = haft_peek(&touched_bytes);
    return touched > peak + peak / HOLES_SHARE + HOLES_ALLOWED &&
           haft_peek(&diverted_bytes) < 2 * (touched - haft_peek(&taken_bytes));
}

void haft_slabs_count_diverted(int64_t bytes)
{
    atomic_fetch_add(&diverted_bytes, bytes);
}

static haft_slab *new_slab(size_t slot_size)
{
    const bool wide = slot_size >= WIDE_SLOT;
    haft_lock_take(&chunks_lock);
    if (!spare[wide])
        add_chunk(wide);
    haft_slab *const slab = spare[wide];
    if (slab) {
        DL_DELETE(spare[wide], slab);
        chunk_of(slab)->slabs_in_use++;
        if (empty_chunk == chunk_of(slab))
            empty_chunk = NULL;
        slab->slot_size = (uint32_t)slot_size;
        slab->reciprocal = UINT32_MAX / slab->slot_size + 1;
    }
    haft_lock_drop(&chunks_lock);
    return slab;
}

static bool is_sound(haft_slot slot, size_t slot_size)
{
    const haft_slot_state state = slot.record->state;
    return state.live ? haft_slot_guards_intact(slot.block, state.size, slot_size)
                      : haft_slot_is_poison(slot, slot_size, state.created, true);
}

static uint64_t validate_slab(const haft_slab *slab, haft_site_id found)
{
    uint64_t damaged = 0;
    for (uint32_t i = 0; i < haft_peek(&slab->slots_in_use); i++)
        if (!is_sound(slot_at(slab, i), slab->slot_size))
            damaged += haft_slot_check(slot_at(slab, i), found);
    return damaged;
}

static void count_touched(int64_t bytes)
{
    const int64_t sum = atomic_fetch_add(&touched_bytes, bytes) + bytes;
    haft_poke(&haft_own_resident()->in_slabs, (uint32_t)((uint64_t)sum / HAFT_RESIDENT_UNIT));
}

static void release_if_empty(haft_slab **list, haft_slab *slab)
{
    if (slab->free_count != haft_peek(&slab->slots_in_use))
        return;
    chunk *const home = chunk_of(slab);
    DL_DELETE(*list, slab);
    validate_slab(slab, HAFT_SITE_UNKNOWN);
    count_touched(-(int64_t)slab->free_count * slab->slot_size);
    haft_poke(&slab->slots_in_use, 0);
    slab->free_count = 0;
    haft_pages_discard(slab_start(slab), SLAB_SIZE);
    haft_pages_discard(slab->records - 1, records_size(home));
    haft_lock_take(&chunks_lock);
    DL_PREPEND(spare[home->wide], slab);
    if (--home->slabs_in_use == 0)
        replace_empty_chunk(home);
    haft_lock_drop(&chunks_lock);
}

static haft_slot take_slot(haft_slab *slab)
{
    if (slab->free_count > 0) {
        const haft_slot slot = slot_at(slab, slab->first_free);
        slab->first_free = slot.record->next_free;
        slab->free_count--;
        return slot;
    }
    const uint32_t index = haft_peek(&slab->slots_in_use);
    const haft_slot slot = slot_at(slab, index);
    memset(slot.block - HAFT_SLAB_GUARD, HAFT_POISON, slab->slot_size);
    *slot.record = (haft_slot_record){.state.size = HAFT_SLOT_UNUSED};
    haft_poke(&slab->slots_in_use, index + 1);
    return slot;
}

size_t haft_slab_take(size_t slot_size, haft_slot *slots, size_t wanted)
{
    haft_slab **const list = &with_room[slot_size / HAFT_SLAB_GRAIN - 1];
    haft_slab *const added = *list || should_divert() ? NULL : new_slab(slot_size);
    if (added)
        DL_PREPEND(*list, added);
    size_t count = 0, fresh = 0;
    while (count < wanted && *list) {
        haft_slab *const slab = *list;
        fresh += slab->free_count == 0;
        slots[count++] = take_slot(slab);
        if (!has_room(slab))
            DL_DELETE(*list, slab);
    }
    if (fresh)
        count_touched((int64_t)(fresh * slot_size));
    const int64_t more = (int64_t)(count * slot_size),
                  taken = atomic_fetch_add(&taken_bytes, more) + more;
    if (taken > haft_peek(&peak_taken_bytes))
        haft_poke(&peak_taken_bytes, taken);
    return count;
}

void haft_slab_give(size_t slot_size, const haft_slot *slots, size_t count)
{
    haft_slab **const list = &with_room[slot_size / HAFT_SLAB_GRAIN - 1];
    taken_bytes -= (int64_t)(count * slot_size);
    for (size_t i = 0; i < count; i++) {
        haft_slab *const slab = haft_slab_of(slots[i].block);
        if (!has_room(slab))
            DL_PREPEND(*list, slab);
        slots[i].record->next_free = (uint16_t)slab->first_free;
        slab->first_free = (uint32_t)(slots[i].record - slab->records);
        slab->free_count++;
        /* A size keeps its last slab, or one block coming and going would cost system calls. */
        if ((*list)->next)
            release_if_empty(list, slab);
    }
}

void haft_slab_trim(size_t slot_size)
{
    haft_slab **const list = &with_room[slot_size / HAFT_SLAB_GRAIN - 1];
    for (haft_slab *slab = *list, *next; slab; slab = next) {
        next = slab->next;
        release_if_empty(list, slab);
    }
    haft_lock_take(&chunks_lock);
    replace_empty_chunk(NULL);
    haft_lock_drop(&chunks_lock);
}

static haft_block describe(const haft_slab *slab, haft_slot slot)
{
    const haft_slot_record *const record = slot.record;
    const bool live = record->state.live;
    return (haft_block){slot.block,
                        record->state.size,
                        live ? record->number : 0,
                        record->state.created,
                        live ? HAFT_SITE_UNKNOWN : record->freed,
                        record->state.mem_class,
                        HAFT_SLAB_GUARD,
                        slab->slot_size - HAFT_SLAB_GUARD - record->state.size,
                        false,
                        HAFT_EDGE_NONE};
}

haft_block_state haft_slab_identify(const haft_slab *slab, const void *pointer, haft_block *block)
{
    const uint32_t count = haft_peek(&slab->slots_in_use);
    const uint32_t index =
        count ? (haft_slab_offset(pointer) + HAFT_SLAB_GUARD) / slab->slot_size - 1 : 0;
    if (index >= count || slab->records[index].state.size == HAFT_SLOT_UNUSED)
        return HAFT_BLOCK_FOREIGN;
    *block = describe(slab, slot_at(slab, index));
    if (!slab->records[index].state.live)
        return pointer == block->start ? HAFT_BLOCK_FREED : HAFT_BLOCK_FREED_INTERIOR;
    return pointer == block->start ? HAFT_BLOCK_LIVE : HAFT_BLOCK_INTERIOR;
}

bool haft_slot_check(haft_slot slot, haft_site_id found)
{
    const haft_slab *const slab = haft_slab_of(slot.block);
    if (slot.record->state.size == HAFT_SLOT_UNUSED) { /* only a neighbour's overrun gets here */
        memset(slot.block - HAFT_SLAB_GUARD, HAFT_POISON, slab->slot_size);
        return false;
    }
    if (!slot.record->state.live && slot.record->is_work_array) /* the rest is as it was left */
        memset(slot.block + HAFT_WORK_ARRAY_POISON, HAFT_POISON,
               slab->slot_size - HAFT_SLAB_GUARD - 2 * HAFT_GRAIN - HAFT_WORK_ARRAY_POISON);
    const haft_guarded guarded = haft_block_guarded(describe(slab, slot));
    return slot.record->state.live ? haft_check_guards(&guarded, found)
                                   : haft_check_poison(&guarded, 0, found);
}

#define EACH_SLAB(slab)                                                                         \
    for (const chunk *each = newest_chunk; each; each = each->next)                             \
        for (const haft_slab *(slab) = each->slabs; (slab) < each->slabs + HAFT_SLABS_IN_CHUNK; \
             (slab)++)

uint64_t haft_slabs_validate(haft_site_id found)
{
    uint64_t damaged = 0;
    EACH_SLAB (slab)
        damaged += validate_slab(slab, found);
    return damaged;
}

void haft_slabs_each(haft_live_block_visitor *visit, void *argument)
{
    EACH_SLAB (slab)
        for (uint32_t i = 0; i < haft_peek(&slab->slots_in_use); i++)
            if (slab->records[i].state.live) {
                const haft_block block = describe(slab, slot_at(slab, i));
                visit(&block, argument);
            }
}

uint64_t haft_slabs_footprint(void)
{
    uint64_t bytes = 0;
    EACH_SLAB (slab)
        bytes += haft_peek(&slab->slots_in_use) * (slab->slot_size + sizeof(haft_slot_record));
    return bytes;
}

size_t haft_slabs_slot_count(void)
{
    size_t count = 0;
    EACH_SLAB (slab)
        count += haft_peek(&slab->slots_in_use);
    return count;
}
