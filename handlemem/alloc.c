/* Allocations that no fast path could finish. */
#include "handlemem/alloc.h"

#include "base/fault.h"
#include "base/step.h"
#include "handlemem/audit.h"
#include "handlemem/checked.h"
#include "handlemem/exchange.h"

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

/* Returns 0, or the errno of the failure. */
static int take_under_lock(haft_table *table, haft_cache *cache, uint64_t *word)
{
    if (table->central.direct_issued < table->layout.params.direct_count) {
        *word = count_direct(table, table->central.direct_issued++);
        return 0;
    }
    if (pop_or_refill(table, cache, word))
        return 0;
    haft_exchange_reclaim(table);
    if (!atomic_load(&table->open)) /* a finding's hook has destroyed it */
        return EINVAL;
    haft_cache_arm(table, cache);
    if (pop_or_refill(table, cache, word) || reuse_direct(table, word))
        return 0;
    return table->central.fresh < table->layout.slot_count ? ENOMEM : ENOSPC;
}

/* Takes a slot from wherever there is one, and returns its next state; or sets errno and returns
 * 0. */
static uint64_t take_slot(haft_table *table)
{
    if (haft_unlikely(table->layout.out_of_line) && haft_fault_strikes())
        return 0;
    uint64_t word;
    haft_cache *cache = haft_cache_try_enter(table);
    if (haft_likely(cache)) {
        const bool taken = haft_cache_pop(table, cache, &word);
        haft_section_leave_quietly(haft_this_thread);
        if (taken)
            return word;
    }
    cache = haft_cache_lock(table);
    const int error = cache ? take_under_lock(table, cache, &word) : EINVAL;
    if (cache)
        haft_cache_unlock(table, cache);
    if (haft_likely(!error))
        return word;
    errno = error;
    return 0;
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
    if (haft_unlikely(table->layout.checked))
        haft_checked_begin(table, place, site);
    /* Release: pairs with the audits, which read the history next, and with haft_reference_get. */
    atomic_store_explicit(haft_place_state(place), word, memory_order_release);
    return haft_place_object(place);
}
