/* Each thread's list of the large work arrays that it has freed. */
#include "trmem/work_arrays.h"

#include "base/options.h"
#include "base/thread.h"
#include "trmem/slab.h"

enum {
    /* What all threads' work arrays may weigh together. */
    QUARANTINES = 2,
    /* Sizes drift, as with the particles in a cell, so one may be this much longer than is asked.
     */
    SPARE_SHARE = 8,
};

bool haft_work_array_fits(const haft_work_arrays *own, const haft_large *record)
{
    /* One alone is of no use, since the newest is never given out. */
    const uint64_t weight = haft_max(own->weight, record->allocated) + record->allocated;
    return own->count < HAFT_WORK_ARRAYS_HELD &&
           weight * haft_thread_count() <= QUARANTINES * haft_option_value(HAFT_OPTION_QUARANTINE);
}

void haft_work_array_hold(haft_work_arrays *own, haft_large *record)
{
    own->held[own->count++] = record;
    own->weight += record->allocated;
}

haft_large *haft_work_array_take(haft_work_arrays *own, uint32_t index)
{
    haft_large *const record = own->held[index];
    for (own->count--; index < own->count; index++) {
        own->held[index] = own->held[index + 1];
        __asm__("" : "+r"(index)); /* keeps one or two moves from becoming a call of memmove */
    }
    own->weight -= record->allocated;
    return record;
}

/* With the first @p head bytes of the block. */
HAFT_INLINE bool has_guards(const haft_large *record, size_t head)
{
    const char *const start = haft_large_start(record);
    return haft_is_poison(start - record->front, record->front + head, true) &&
           haft_is_poison(start + record->size, record->back, true);
}

bool haft_work_array_is_untouched(const haft_large *record)
{
    return has_guards(record, HAFT_WORK_ARRAY_POISON);
}

HAFT_INLINE bool can_become(const haft_large *record, size_t size)
{
    const size_t room = record->allocated - record->lead - record->back;
    return record->size == size || (room - size <= size / SPARE_SHARE && size <= room &&
                                    haft_large_map_allows(record, size));
}

int haft_work_array_find(const haft_work_arrays *own, size_t size, size_t alignment)
{
    for (uint32_t index = 0; index + 1 < own->count; index++)
        if (can_become(own->held[index], size) &&
            !((uintptr_t)haft_large_start(own->held[index]) & (alignment - 1)))
            return (int)index;
    return -1;
}

char *haft_work_array_revive(haft_large *record, const haft_block *wanted)
{
    if (record->created != wanted->created && !haft_site_has_work_arrays(wanted->created))
        memset(haft_large_start(record), HAFT_POISON, wanted->size);
    if (record->size != wanted->size)
        memset(haft_large_start(record) + wanted->size, HAFT_POISON, record->back);
    record->size = wanted->size;
    record->number = wanted->number;
    record->created = wanted->created;
    record->freed = HAFT_SITE_UNKNOWN;
    record->mem_class = (uint16_t)wanted->mem_class;
    record->held = NULL;
    record->is_work_array = false;
    /* Release: pairs with haft_large_claim. */
    atomic_store_explicit(&record->state, HAFT_LARGE_LIVE, memory_order_release);
    return haft_large_start(record);
}

bool haft_work_array_try_free(haft_work_arrays *own, haft_large *record, haft_site_id freed)
{
    if (haft_peek(&record->state) != HAFT_LARGE_LIVE || record->edge ||
        record->block_is_protected || !haft_work_array_fits(own, record) ||
        !haft_is_work_array(record->created, record->size, record->number) ||
        !has_guards(record, 0) || !haft_large_claim(record, freed))
        return false;
    record->is_work_array = true;
    haft_poison(haft_large_start(record), HAFT_WORK_ARRAY_POISON, true);
    haft_work_array_hold(own, record);
    return true;
}
