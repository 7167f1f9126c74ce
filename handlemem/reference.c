/* 64-bit references to objects, which unlike handles never repeat. A reference is a handle, with
 * its table in place of its kind, and the slot's epoch:
 *
 *   | table: 12 | epoch: 24 | storage class: 2 | payload: 26 |
 *
 * The epoch advances when a slot's handles are about to repeat, and only if a reference was taken
 * since the last time. That happens in the pool, so the fast paths know nothing of references. */
#include <haft/trmem.h>

#include "handlemem/slow.h"

enum {
    EPOCH_SHIFT = HAFT_PAYLOAD_BITS + 2,
    TABLE_SHIFT = EPOCH_SHIFT + HAFT_EPOCH_BITS
};

static uint32_t epoch_of(const haft_table *table, haft_slot_place place)
{
    const _Atomic uint32_t *const epochs = place.page ? atomic_load(&place.page->epochs) : NULL;
    return epochs ? atomic_load(&epochs[place.index]) : table->first_epoch;
}

static bool mark_taken(haft_table *table, haft_slot_place place)
{
    table->central.epochs_end =
        (uint32_t)haft_max(table->central.epochs_end, table->first_epoch + 1);
    if (!place.page) /* a builtin object */
        return true;
    if (!atomic_load(&place.page->epochs)) {
        const uint32_t count = place.page->slot_count;
        _Atomic uint32_t *const epochs = haft_malloc(count * sizeof *epochs, HAFT_MEM_TABLES);
        if (!epochs)
            return false;
        for (uint32_t i = 0; i < count; i++)
            atomic_init(&epochs[i], table->first_epoch);
        atomic_store(&place.page->epochs, epochs);
    }
    atomic_fetch_or(&atomic_load(&place.page->epochs)[place.index], HAFT_EPOCH_TAKEN);
    return true;
}

haft_status haft_reference_take(haft_table *table, haft_handle handle, haft_reference *reference)
{
    if (!table || !reference)
        return HAFT_ERR_ARGUMENT;
    *reference = 0;
    const haft_slot_place place = haft_place_of(table, handle);

    /* While the lock is held, the slot of a live handle cannot reach the pool. */
    haft_lock_take(&table->lock);
    haft_status status = haft_diagnose(table, handle);
    if (status == HAFT_OK && !mark_taken(table, place))
        status = HAFT_ERR_NO_MEMORY;
    if (status == HAFT_OK)
        *reference = (uint64_t)table->id << TABLE_SHIFT |
                     (uint64_t)(epoch_of(table, place) & HAFT_EPOCH_MASK) << EPOCH_SHIFT |
                     (uint64_t)haft_handle_storage(handle) << HAFT_PAYLOAD_BITS |
                     haft_handle_payload(handle);
    haft_lock_drop(&table->lock);
    return status;
}

void *haft_reference_get(haft_reference reference, haft_table **table, haft_handle *handle)
{
    haft_table *const named = haft_table_numbered((uint32_t)(reference >> TABLE_SHIFT));
    haft_handle found = HAFT_HANDLE_NULL;
    void *object = NULL;
    if (named && atomic_load(&named->open)) {
        found = (haft_handle)(reference >> HAFT_PAYLOAD_BITS & 3) << 30 |
                named->layout.params.kind << HAFT_PAYLOAD_BITS |
                haft_handle_payload((haft_handle)reference);
        /* The state first: a slot's epoch has advanced before its handle comes again. */
        object = haft_object_lookup(named, found);
        const haft_slot_place place = haft_place_of(named, found);
        const uint32_t wanted = ((uint32_t)(reference >> EPOCH_SHIFT) & HAFT_EPOCH_MASK) |
                                (place.page ? HAFT_EPOCH_TAKEN : 0);
        if (epoch_of(named, place) != wanted)
            object = NULL;
    }
    if (table)
        *table = object ? named : NULL;
    if (handle)
        *handle = object ? found : HAFT_HANDLE_NULL;
    return object;
}
