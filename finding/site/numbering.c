/* Adds values, under the lock of intern.h. An index that is seven eighths full is replaced by a
 * larger one; a reader that is still in the old one finds nothing, and asks again under the lock.
 */
#include "finding/site/numbering.h"

#include "base/pages.h"
#include "finding/site/intern.h"

#include <errno.h>

enum {
    FIRST_SLOTS = 512
};

static void insert(const haft_numbering *table, haft_number_index *index, uint32_t number,
                   size_t size)
{
    const uint64_t hash = haft_hash_bytes(0, haft_numbered(table, number, size), size);
    uint64_t at = hash;
    while (haft_peek(&index->slots[at & index->mask]))
        at++;
    /* Release: pairs with the load in haft_number_find. */
    atomic_store_explicit(&index->slots[at & index->mask], haft_number_slot(hash, number),
                          memory_order_release);
}

static bool make_room(haft_numbering *table, size_t size)
{
    char **const block = &table->blocks[(table->count + 1) / HAFT_NUMBERS_IN_BLOCK];
    if (!*block && !(*block = haft_pages_keep(HAFT_NUMBERS_IN_BLOCK * size)))
        return false;
    haft_number_index *const old = table->index;
    const size_t old_slots = old ? old->mask + 1 : 0;
    if (table->count < old_slots / 8 * 7)
        return true;
    const size_t slots = haft_max(2 * old_slots, FIRST_SLOTS);
    haft_number_index *const index = haft_pages_keep(sizeof *index + slots * sizeof *index->slots);
    if (!index)
        return false;
    index->mask = slots - 1;
    for (uint32_t number = 1; number <= table->count; number++)
        insert(table, index, number, size);
    atomic_store(&table->index, index);
    if (old)
        haft_pages_discard(old->slots, old_slots * sizeof *old->slots);
    return true;
}

uint32_t haft_number_add(haft_numbering *table, const void *value, size_t size)
{
    const int saved_errno = errno;
    if (!haft_intern_lock())
        return 0;
    uint32_t number = haft_number_find(table, value, size);
    if (!number && table->count + 1 < HAFT_NUMBER_LIMIT && make_room(table, size)) {
        number = ++table->count;
        memcpy(haft_numbered(table, number, size), value, size);
        insert(table, table->index, number, size);
    }
    haft_intern_unlock();
    errno = saved_errno;
    return number;
}
