/* Allocation, where the inline path could not finish. */
#include <haft/handlemem.h>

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
            atomic_store(state, haft_state_claimed(handle));
            *word = count_direct(table, index);
            return true;
        }
    }
    return false;
}

/* Returns 0, or the errno of the failure. */
static int take_under_lock(haft_table *table, uint64_t *word)
{
    haft_cache *const cache = haft_cache_lock(table);
    if (!cache)
        return EINVAL;
    int error = 0;
    if (table->central.direct_issued < table->layout.params.direct_count) {
        *word = count_direct(table, table->central.direct_issued++);
    } else {
        bool taken;
        while (!(taken = haft_cache_pop(table, cache, word)) && haft_exchange_refill(table, cache))
            continue;
        if (!taken && !reuse_direct(table, word))
            error = table->central.fresh < table->layout.slot_count ? ENOMEM : ENOSPC;
    }
    haft_cache_unlock(table, cache);
    return error;
}

static void *allocate(haft_table *table, haft_handle *handle, const haft_call *call)
{
    *handle = HAFT_HANDLE_NULL;
    if (haft_unlikely(table->layout.out_of_line) && haft_fault_strikes())
        return NULL;

    uint64_t word;
    haft_cache *const cache = haft_cache_try_enter(table);
    const bool taken = cache && haft_cache_pop(table, cache, &word);
    if (cache)
        haft_section_leave_quietly(haft_this_thread);
    const int error = taken ? 0 : take_under_lock(table, &word);
    if (haft_unlikely(error)) {
        if (error == ENOSPC)
            haft_report_full(table, call);
        errno = error;
        return NULL;
    }

    HAFT_STEP("alloc: taken");
    const haft_slot_place place = haft_place_of_issued(table, (haft_handle)word);
    if (haft_unlikely(table->layout.checked))
        haft_checked_begin(table, place,
                           table->layout.traced ? haft_site_of(call) : HAFT_SITE_UNKNOWN);
    /* Release: pairs with the audits, which read the history next, and with haft_reference_get. */
    atomic_store_explicit(haft_place_state(place), word, memory_order_release);
    *handle = (haft_handle)word;
    return haft_place_object(place);
}

static void undo_pop(haft_table *table)
{
    haft_cache *const cache = haft_cache_own(table);
    if (haft_likely(cache))
        haft_cache_move_top(cache, -HAFT_CACHE_POP);
    else
        __atomic_store_n(&table->no_cache.top, 0, __ATOMIC_RELAXED);
}

void *haft_object_alloc_resume(haft_table *table, haft_handle *handle, const char *file, int line,
                               const char *function)
{
    undo_pop(table);
    return allocate(table, handle, HAFT_THIS_CALL);
}

void *haft_object_alloc_at(haft_table *table, haft_handle *handle, const char *file, int line,
                           const char *function)
{
    void *object;
    if (haft_likely(haft_object_try_alloc(table, handle, &object)))
        return object;
    undo_pop(table);
    return allocate(table, handle, HAFT_THIS_CALL);
}
