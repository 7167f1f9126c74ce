/* Calls the user's callbacks that lend pages to a table, and that set up and end its slots.
 * Registering memory is slow, and may itself use haft. So a page is acquired before the lock is
 * taken (see take_locking in alloc.c), and a trim takes its pages out of the pool, drops the
 * lock for the callbacks, and then shelves them. */
#include "handlemem/costly.h"

#include "base/text.h"
#include "handlemem/exchange.h"
#include "handlemem/pool.h"
#include "valgrind/annotate.h"

void *haft_costly_acquire(const haft_table *table)
{
    const haft_table_params *const params = &table->layout.params;
    void *const memory =
        params->page_acquire(table->layout.page_size, params->alignment, params->page_argument);
    if ((uintptr_t)memory % params->alignment == 0)
        return memory;
    haft_print_line("page_acquire of table %s returned %p, which is not aligned to %zu bytes",
                    params->name, memory, params->alignment);
    haft_costly_release(table, memory);
    return NULL;
}

void haft_costly_release(const haft_table *table, void *memory)
{
    const haft_table_params *const params = &table->layout.params;
    if (memory && params->page_release)
        params->page_release(memory, table->layout.page_size, params->page_argument);
}

bool haft_costly_make(const haft_table *table, haft_slot_place place)
{
    const haft_table_params *const params = &table->layout.params;
    if (place.page->made[place.index])
        return true;
    char *const object = haft_place_object(place);
    if (table->layout.annotated && haft_page_is_own(table, place.page))
        haft_tool_allow_unwritten(object, params->object_size);
    const bool made = !params->slot_init || params->slot_init(object, params->slot_argument) == 0;
    place.page->made[place.index] = made;
    return made;
}

bool haft_costly_unmake(const haft_table *table, haft_page *page, bool live_too)
{
    bool any = false;
    const haft_table_params *const params = &table->layout.params;
    if (!table->layout.made_once)
        return false;
    HAFT_EACH_PLACE (place, page) {
        if (!page->made[place.index] ||
            (!live_too && haft_state_is_live(atomic_load(haft_place_state(place)))))
            continue;
        page->made[place.index] = false;
        any = true;
        if (params->slot_fini)
            params->slot_fini(haft_place_object(place), params->slot_argument);
    }
    return any;
}

void haft_costly_give_back(const haft_table *table, const haft_page *page)
{
    if (table->layout.lent && page != table->direct && !page->trimmed)
        haft_costly_release(table, haft_peek(&page->objects));
}

size_t haft_costly_trim(haft_table *table)
{
    if (table->layout.lent && !table->layout.params.page_release)
        return 0;
    haft_lock_take(&table->lock);
    haft_exchange_reclaim(table);
    haft_page *const first = haft_pool_withdraw(table);
    /* The source may give these addresses to another thread as soon as it has them back. */
    for (haft_page *page = first; page; page = page->next_shelved)
        haft_regions_forget(&table->lent_pages, (uintptr_t)page->objects,
                            (uintptr_t)page->objects + table->layout.page_size);
    table->central.trims += first != NULL;
    haft_lock_drop(&table->lock);
    if (!first)
        return 0;

    for (haft_page *page = first; page; page = page->next_shelved) {
        haft_costly_unmake(table, page, true);
        haft_costly_give_back(table, page);
    }

    haft_lock_take(&table->lock);
    const size_t bytes = haft_pool_shelve(table, first);
    table->central.trims--;
    haft_lock_drop(&table->lock);
    return bytes;
}
