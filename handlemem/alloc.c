/* Allocations that no fast path could finish. */
#include "handlemem/slow.h"

#include "base/backend.h"
#include "base/step.h"
#include "handlemem/attach.h"
#include "handlemem/checked.h"
#include "handlemem/costly.h"
#include "handlemem/exchange.h"
#include "handlemem/lane.h"
#include "handlemem/pool.h"
#include "handlemem/tables.h"

#include <errno.h>

static uint64_t count_direct(haft_table *table, uint32_t index)
{
    struct haft_central *const central = &table->central;
    central->out++;
    central->allocations++;
    central->peak = haft_max(
        central->peak, (uint64_t)(central->out > central->held ? central->out - central->held : 0));
    return HAFT_USER | (uint32_t)HAFT_STORAGE_DIRECT << 30 |
           table->layout.params.kind << HAFT_PAYLOAD_BITS | index;
}

/* A direct slot that can be used again is free; one on its way, in or out, is claimed. */
static bool reuse_direct(haft_table *table, uint64_t *word)
{
    for (uint32_t index = 0; index < table->central.direct_issued; index++) {
        haft_state *const state = haft_place_state((haft_slot_place){table->direct, index});
        const haft_handle handle = haft_state_handle(atomic_load(state));
        if (atomic_load(state) == ~(HAFT_USER | handle)) {
            atomic_store(state, haft_state_claimed(HAFT_USER | handle));
            *word = count_direct(table, index);
            return true;
        }
    }
    return false;
}

static bool pop_or_refill(haft_table *table, haft_cache *cache, uint64_t *word)
{
    while (!haft_cache_pop(table, cache, word))
        if (!haft_exchange_refill(table, cache))
            return false;
    return true;
}

/* Returns 0, the errno of the failure, or EAGAIN if the pool awaits a page. */
static int take_under_lock(haft_table *table, haft_cache *cache, uint64_t *word)
{
    struct haft_central *const central = &table->central;
    if (central->direct_issued < table->layout.params.direct_count) {
        *word = count_direct(table, central->direct_issued++);
        return 0;
    }
    if (pop_or_refill(table, cache, word))
        return 0;
    if (haft_pool_awaits_page(table))
        return EAGAIN;
    haft_page_errand *const errand = central->errand;
    haft_exchange_reclaim(table); /* which may drop the lock */
    central->errand = errand;
    errand->needed = false;
    if (!atomic_load(&table->open)) /* a finding's hook has destroyed it */
        return EINVAL;
    haft_cache_arm(table, cache);
    if (pop_or_refill(table, cache, word) || reuse_direct(table, word))
        return 0;
    if (haft_pool_awaits_page(table))
        return EAGAIN;
    return central->fresh < table->layout.slot_count || central->shelved ? ENOMEM : ENOSPC;
}

/* The same, with the lock taken, and dropped whenever a page must be fetched. */
static int take_locking(haft_table *table, uint64_t *word)
{
    haft_page_errand errand = {0};
    int error = EAGAIN;
    for (uint32_t round = 0; error == EAGAIN; round++) {
        haft_cache *const cache = haft_cache_lock(table);
        if (!cache)
            return EINVAL;
        haft_exchange_seek_partner(table, cache);
        errand.needed = false;
        table->central.errand = &errand;
        error = take_under_lock(table, cache, word);
        table->central.errand = NULL;
        haft_cache_unlock(table, cache);
        if (error == EAGAIN && errand.needed && !errand.refused)
            errand.refused = !(errand.brought = haft_costly_acquire(table));
        else if (error == EAGAIN)
            haft_wait_briefly(round);
    }
    if (haft_unlikely(errand.brought)) /* another thread has freed a slot or brought a page */
        haft_costly_release(table, errand.brought);
    return error;
}

/* Takes a slot from wherever there is one, and returns its next state; or sets errno and returns
 * 0. */
static uint64_t take_slot(haft_table *table)
{
    if (haft_unlikely(table->layout.out_of_line) && haft_fault_strikes())
        return 0;
    uint64_t word;
    haft_cache *const cache = haft_cache_try_enter(table);
    if (haft_likely(cache)) {
        const bool taken =
            haft_cache_pop(table, cache, &word) ||
            (haft_lane_try_receive(table, cache) && haft_cache_pop(table, cache, &word));
        haft_section_leave_quietly(haft_this_thread);
        if (taken)
            return word;
    }
    const int error = take_locking(table, &word);
    if (haft_likely(!error))
        return word;
    errno = error;
    return 0;
}

/* Undoes take_slot for a slot that could not be made. */
HAFT_RARE static void put_back(haft_table *table, haft_slot_place place, uint64_t word)
{
    haft_cache *const cache = haft_cache_lock(table);
    const uint64_t last = word - table->view.generation_step;
    if (place.page == table->direct)
        atomic_store(haft_place_state(place), ~word);
    else
        haft_pool_give(table, &last, 1);
    table->central.out--;
    table->central.allocations--;
    haft_cache_unlock(table, cache);
}

static void undo_pop(haft_table *table)
{
    haft_cache *const cache = haft_cache_own(table);
    if (haft_likely(cache))
        haft_cache_move_top(cache, -HAFT_CACHE_POP);
    else
        __atomic_store_n(&table->no_cache.top, 0, __ATOMIC_RELAXED);
}

void *haft_alloc_slowly(haft_table *table, haft_handle *handle, haft_site_id site,
                        const haft_call *call)
{
    undo_pop(table);
    const uint64_t word = take_slot(table);
    *handle = (haft_handle)word;
    if (haft_unlikely(!word)) {
        const int error = errno;
        if (error == ENOSPC)
            haft_report_full(table, call ? haft_site_of(call) : site);
        errno = error;
        return NULL;
    }
    HAFT_STEP("alloc: taken");
    const haft_slot_place place = haft_place_of_issued(table, (haft_handle)word);
    if (haft_unlikely(table->layout.made_once) && !haft_costly_make(table, place)) {
        put_back(table, place, word);
        *handle = HAFT_HANDLE_NULL;
        errno = ENOMEM;
        return NULL;
    }
    if (haft_unlikely(table->layout.checked))
        haft_checked_begin(table, place, site);
    /* Release: pairs with the audits, which read the history next, and with haft_reference_get. */
    atomic_store_explicit(haft_place_state(place), word, memory_order_release);
    return haft_place_object(place);
}
