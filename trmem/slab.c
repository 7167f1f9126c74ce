/* The slabs that threads share. They come here only a batch at a time. */
#include "trmem/slab.h"

#include "base/lock.h"
#include "base/pages.h"
#include "trmem/classes.h"

#include <assert.h>

enum {
    SLAB_SIZE = 1 << HAFT_SLAB_SHIFT,
    CHUNK_SIZE = 1 << HAFT_CHUNK_SHIFT,
    RECORDS_SIZE = SLAB_SIZE / 2, /* of one slab; the least slot is twice a record */
    HEADER_SIZE = 64 << 10,
    FIRST_SLAB = 11,
    /* The last piece stays empty, so that a long overrun does not reach the next chunk's header. */
    SLAB_COUNT = HAFT_SLABS_IN_CHUNK - FIRST_SLAB - 1,
    LOCK_COUNT = 8,
};

static_assert(HEADER_SIZE + SLAB_COUNT * RECORDS_SIZE < FIRST_SLAB * SLAB_SIZE,
              "records end before the first slab");

typedef struct chunk {
    haft_slab slabs[HAFT_SLABS_IN_CHUNK];
    struct chunk *older;
} chunk;

_Atomic uint64_t haft_chunk_map[HAFT_CHUNK_LIMIT / 64];

_Alignas(64) const unsigned char haft_poisoned_slot[] = {
    [0 ... HAFT_SIZE_CLASSES * HAFT_SLAB_GRAIN - 1] = HAFT_POISON};

static haft_lock class_locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] =
                                                HAFT_LOCK_INIT(HAFT_RANK_HEAP)};
static haft_slab *with_room[HAFT_SIZE_CLASSES];

static haft_lock spare_lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static haft_slab *spare;
static chunk *newest_chunk;

static char *slab_start(const haft_slab *slab)
{
    chunk *const home = (chunk *)((uintptr_t)slab & ~(uintptr_t)(CHUNK_SIZE - 1));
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

static void add_chunk(void)
{
    chunk *const added = haft_pages_map(CHUNK_SIZE, CHUNK_SIZE);
    if (!added)
        return;
    for (size_t i = SLAB_COUNT; i-- > 0;) {
        haft_slab *const slab = &added->slabs[FIRST_SLAB + i];
        slab->records = (haft_slot_record *)((char *)added + HEADER_SIZE + i * RECORDS_SIZE) + 1;
        slab->next = spare;
        spare = slab;
    }
    added->older = newest_chunk;
    newest_chunk = added;
    const uintptr_t number = (uintptr_t)added >> HAFT_CHUNK_SHIFT;
    atomic_fetch_or(&haft_chunk_map[number / 64], UINT64_C(1) << number % 64);
}

static haft_slab *new_slab(size_t slot_size)
{
    haft_lock_take(&spare_lock);
    if (!spare)
        add_chunk();
    haft_slab *const slab = spare;
    if (slab)
        spare = slab->next;
    haft_lock_drop(&spare_lock);
    if (!slab)
        return NULL;
    slab->slot_size = (uint32_t)slot_size;
    slab->reciprocal = UINT32_MAX / slab->slot_size + 1;
    return slab;
}

static void link_slab(haft_slab **list, haft_slab *slab)
{
    slab->previous = NULL;
    slab->next = *list;
    if (*list)
        (*list)->previous = slab;
    *list = slab;
}

static void unlink_slab(haft_slab **list, const haft_slab *slab)
{
    *(slab->previous ? &slab->previous->next : list) = slab->next;
    if (slab->next)
        slab->next->previous = slab->previous;
}

static bool is_sound(haft_slot slot, size_t slot_size)
{
    const haft_slot_state state = slot.record->state;
    return state.live ? haft_slot_guards_intact(slot.block, state.size, slot_size)
                      : haft_slot_is_poison(slot.block, slot_size, true);
}

static uint64_t validate_slab(const haft_slab *slab, haft_site_id found)
{
    uint64_t damaged = 0;
    for (uint32_t i = 0; i < haft_peek(&slab->slots_in_use); i++)
        if (!is_sound(slot_at(slab, i), slab->slot_size))
            damaged += haft_slot_check(slot_at(slab, i), found);
    return damaged;
}

static void release_slab(haft_slab *slab)
{
    validate_slab(slab, HAFT_SITE_UNKNOWN);
    haft_poke(&slab->slots_in_use, 0);
    slab->free_count = 0;
    haft_pages_discard(slab_start(slab), SLAB_SIZE);
    haft_pages_discard(slab->records - 1, RECORDS_SIZE);
    haft_lock_take(&spare_lock);
    slab->next = spare;
    spare = slab;
    haft_lock_drop(&spare_lock);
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
    const size_t size_class = slot_size / HAFT_SLAB_GRAIN - 1;
    haft_slab **const list = &with_room[size_class];
    size_t count = 0;
    haft_lock_take(&class_locks[size_class % LOCK_COUNT]);
    while (count < wanted) {
        if (!*list) {
            haft_slab *const added = count == 0 ? new_slab(slot_size) : NULL;
            if (!added)
                break;
            link_slab(list, added);
        }
        slots[count++] = take_slot(*list);
        if (!has_room(*list))
            unlink_slab(list, *list);
    }
    haft_lock_drop(&class_locks[size_class % LOCK_COUNT]);
    return count;
}

void haft_slab_give(size_t slot_size, const haft_slot *slots, size_t count)
{
    const size_t size_class = slot_size / HAFT_SLAB_GRAIN - 1;
    haft_slab **const list = &with_room[size_class];
    haft_lock_take(&class_locks[size_class % LOCK_COUNT]);
    for (size_t i = 0; i < count; i++) {
        haft_slab *const slab = haft_slab_of(slots[i].block);
        if (slab->free_count == 0 && !has_room(slab))
            link_slab(list, slab);
        slots[i].record->next_free = slab->first_free;
        slab->first_free = (uint32_t)(slots[i].record - slab->records);
        /* A class keeps its last slab, or one block coming and going would cost system calls. */
        if (++slab->free_count == haft_peek(&slab->slots_in_use) &&
            (slab->previous || slab->next)) {
            unlink_slab(list, slab);
            release_slab(slab);
        }
    }
    haft_lock_drop(&class_locks[size_class % LOCK_COUNT]);
}

static haft_block describe(haft_slot slot)
{
    const haft_slot_record *const record = slot.record;
    const bool live = record->state.live;
    return (haft_block){.start = slot.block,
                        .size = record->state.size == HAFT_SLOT_UNUSED ? 0 : record->state.size,
                        .number = live ? record->number : 0,
                        .created = record->state.created,
                        .freed = live ? HAFT_SITE_UNKNOWN : record->freed,
                        .mem_class = record->state.mem_class};
}

haft_block_state haft_slab_identify(const haft_slab *slab, const void *pointer, haft_block *block)
{
    const uint32_t count = haft_peek(&slab->slots_in_use);
    const uint32_t index =
        count ? (haft_slab_offset(pointer) + HAFT_SLAB_GUARD) / slab->slot_size - 1 : 0;
    if (index >= count || slab->records[index].state.size == HAFT_SLOT_UNUSED)
        return HAFT_BLOCK_FOREIGN;
    *block = describe(slot_at(slab, index));
    if (!slab->records[index].state.live)
        return pointer == block->start ? HAFT_BLOCK_FREED : HAFT_BLOCK_FREED_INTERIOR;
    return pointer == block->start ? HAFT_BLOCK_LIVE : HAFT_BLOCK_INTERIOR;
}

haft_guarded haft_slot_guarded(const haft_block *block, size_t slot_size)
{
    return (haft_guarded){HAFT_BLOCK_KIND,
                          block->start,
                          block->size,
                          HAFT_SLAB_GUARD,
                          slot_size - HAFT_SLAB_GUARD - block->size,
                          block->created,
                          block->freed,
                          haft_class_scope(block->mem_class)};
}

bool haft_slot_check(haft_slot slot, haft_site_id found)
{
    const haft_block block = describe(slot);
    const size_t slot_size = haft_slab_of(slot.block)->slot_size;
    if (slot.record->state.size == HAFT_SLOT_UNUSED) { /* only a neighbour's overrun gets here */
        memset(slot.block - HAFT_SLAB_GUARD, HAFT_POISON, slot_size);
        return false;
    }
    const haft_guarded guarded = haft_slot_guarded(&block, slot_size);
    return slot.record->state.live ? haft_check_guards(&guarded, found)
                                   : haft_check_poison(&guarded, 0, found);
}

#define EACH_SLAB(slab)                                                                         \
    for (const chunk *each = newest_chunk; each; each = each->older)                            \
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
                const haft_block block = describe(slot_at(slab, i));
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
