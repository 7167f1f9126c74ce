/* Frees that the inline path could not finish, and reference counts. */
#include <haft/handlemem.h>

#include "base/step.h"
#include "handlemem/checked.h"
#include "handlemem/diagnose.h"
#include "handlemem/exchange.h"
#include "handlemem/reference.h"

/* Objects that are handed over tend to be freed in the order of their slots, and each claim waits
 * for its line to come from the owner. Fetching further ahead runs past the end of too many
 * batches. */
enum {
    CLAIMS_AHEAD = 6
};

/* A cache with room for one free, and the right to change it: by a section, or by the lock. */
typedef struct cache_access {
    haft_cache *cache;
    bool locked;
} cache_access;

HAFT_INLINE cache_access enter_with_room(haft_table *table)
{
    haft_cache *cache = haft_cache_try_enter(table);
    if (haft_likely(cache && haft_cache_has_room(table, cache)))
        return (cache_access){cache, false};
    if (cache)
        haft_section_leave_quietly(haft_this_thread);
    cache = haft_cache_lock(table); /* it is open, since it has the caller's slot */
    if (!haft_cache_has_room(table, cache))
        haft_exchange_make_room(table, cache);
    return (cache_access){cache, true};
}

HAFT_INLINE void leave(haft_table *table, cache_access access)
{
    if (haft_unlikely(access.locked))
        haft_cache_unlock(table, access.cache);
    else
        haft_section_leave_quietly(haft_this_thread);
}

HAFT_INLINE bool free_owned(haft_table *table, haft_state *state, haft_handle handle)
{
    const cache_access access = enter_with_room(table);
    uint64_t word = haft_peek(state);
    bool freed = (haft_handle)word == handle;
    HAFT_STEP("free: read");
    if (freed && word == (access.cache->owner | handle)) {
        haft_poke(state, ~word);
        haft_cache_push(access.cache, word, state);
    } else if (freed) {
        __builtin_prefetch((const void *)((uintptr_t)state + CLAIMS_AHEAD * table->layout.stride),
                           1);
        freed = atomic_compare_exchange_strong(state, &word, haft_state_claimed(handle));
        if (freed)
            haft_cache_send(access.cache, word);
    }
    leave(table, access);
    return freed;
}

/* Adds @p handle to the ring. Returns the handle that it displaces, or none. */
static haft_handle quarantine(const haft_table *table, haft_cache *cache, haft_handle handle)
{
    const uint32_t count = haft_peek(&cache->quarantine_count),
                   length = table->layout.quarantine_length;
    haft_handle *const place = &cache->quarantine[cache->quarantine_next];
    const haft_handle displaced = count == length ? *place : HAFT_HANDLE_NULL;
    *place = handle;
    cache->quarantine_next = cache->quarantine_next + 1 == length ? 0 : cache->quarantine_next + 1;
    haft_poke(&cache->quarantine_count, count + (count < length));
    return displaced;
}

static void recycle(haft_table *table, haft_slot_place place, haft_handle handle)
{
    const uint64_t free_state = ~(HAFT_USER | handle);
    if (haft_unlikely(place.page == table->direct)) {
        haft_cache *const cache = haft_cache_lock(table); /* its count of slots must follow */
        table->central.out--;
        if (haft_epoch_advance(table, place))
            atomic_store(haft_place_state(place), free_state);
        haft_cache_unlock(table, cache);
        return;
    }
    haft_poke(haft_place_state(place), free_state);
    const cache_access access = enter_with_room(table);
    if (access.cache->quarantine)
        handle = quarantine(table, access.cache, handle);
    if (handle != HAFT_HANDLE_NULL)
        haft_cache_push(access.cache, HAFT_USER | handle,
                        haft_place_state(haft_place_of_word(table, handle)));
    leave(table, access);
}

/* Takes @p hold, the user's or one retain, off an object. The last to go ends the object. */
static haft_status let_go(haft_table *table, haft_slot_place place, haft_handle handle,
                          uint64_t hold, const haft_call *call)
{
    const haft_layout *const layout = &table->layout;
    const haft_action action = hold == HAFT_USER ? HAFT_ACTION_FREE : HAFT_ACTION_RELEASE;
    const haft_site_id site = layout->traced ? haft_site_of(call) : HAFT_SITE_UNKNOWN;
    haft_state *const state = haft_place_state(place);

    /* Whatever is noted of the object is noted first: once the hold is gone, it may be too. */
    uint64_t word = atomic_load(state), rest;
    for (bool noted = !layout->traced;; noted = true) {
        if ((haft_handle)word != handle)
            return haft_refuse(table, handle, action, HAFT_OK, call);
        if (action == HAFT_ACTION_FREE && !(word & HAFT_USER))
            return haft_refuse(table, handle, action, HAFT_ERR_FREED, call);
        if (word < hold)
            return haft_refuse(table, handle, action, HAFT_ERR_NOT_RETAINED, call);
        if (!noted && action == HAFT_ACTION_FREE)
            haft_history_note(&place.page->histories[place.index].freed, site);
        else if (!noted)
            haft_checked_tally(table, place, site, -1);
        rest = word - hold;
        HAFT_STEP("let go: read");
        if (atomic_compare_exchange_strong(state, &word,
                                           rest == handle ? haft_state_claimed(handle) : rest))
            break;
    }
    if (rest != handle)
        return HAFT_OK;

    if (layout->traced)
        haft_checked_claimed(place, handle);
    if (layout->params.destructor)
        layout->params.destructor(haft_place_object(place), layout->params.destructor_argument);
    if (layout->checked)
        haft_checked_end(table, place, site);
    recycle(table, place, handle);
    return HAFT_OK;
}

static bool is_builtin(haft_table *table, haft_handle handle)
{
    return haft_handle_storage(handle) == HAFT_STORAGE_BUILTIN && haft_object_lookup(table, handle);
}

HAFT_INLINE haft_status free_object(haft_table *table, haft_handle handle, const haft_call *call)
{
    /* Withdraws the inline path's announcement, for which another thread may be waiting. */
    haft_cache *const own = haft_cache_own(table);
    if (haft_likely(own) && haft_cache_top(own) > 0)
        __atomic_store_n(&own->entries[haft_cache_top(own) - 1].word, HAFT_ENTRY_NONE,
                         __ATOMIC_RELAXED);

    const haft_slot_place place = haft_place_of(table, handle);
    if (haft_unlikely(!place.page))
        return haft_refuse(table, handle, HAFT_ACTION_FREE,
                           is_builtin(table, handle) ? HAFT_ERR_BUILTIN : HAFT_OK, call);
    if (table->layout.shared || haft_unlikely(place.page == table->direct))
        return let_go(table, place, handle, HAFT_USER, call);
    if (haft_likely(free_owned(table, haft_place_state(place), handle)))
        return HAFT_OK;
    return haft_refuse(table, handle, HAFT_ACTION_FREE, HAFT_OK, call);
}

haft_status haft_object_free_resume(haft_table *table, haft_handle handle, const char *file,
                                    int line, const char *function)
{
    return free_object(table, handle, HAFT_THIS_CALL);
}

haft_status haft_object_free_at(haft_table *table, haft_handle handle, const char *file, int line,
                                const char *function)
{
    return haft_object_try_free(table, handle) ? HAFT_OK
                                               : free_object(table, handle, HAFT_THIS_CALL);
}

/* Finds the slot of a counted object. If there is none, @p status is the call's result. */
static bool find_counted(haft_table *table, haft_handle handle, haft_action action,
                         const haft_call *call, haft_slot_place *place, haft_status *status)
{
    *place = haft_place_of(table, handle);
    if (haft_likely(place->page && table->layout.params.counted))
        return true;
    const haft_status reason = haft_object_lookup(table, handle) ? HAFT_ERR_ARGUMENT : HAFT_OK;
    *status =
        is_builtin(table, handle) ? HAFT_OK : haft_refuse(table, handle, action, reason, call);
    return false;
}

haft_status haft_object_retain_at(haft_table *table, haft_handle handle, const char *file, int line,
                                  const char *function)
{
    const haft_call *const call = HAFT_THIS_CALL;
    haft_slot_place place;
    haft_status status;
    if (!find_counted(table, handle, HAFT_ACTION_RETAIN, call, &place, &status))
        return status;

    haft_state *const state = haft_place_state(place);
    uint64_t word = atomic_load(state);
    do {
        if ((haft_handle)word != handle)
            return haft_refuse(table, handle, HAFT_ACTION_RETAIN, HAFT_OK, call);
        if ((word + HAFT_RETAIN) & HAFT_CLAIMED)
            return haft_refuse(table, handle, HAFT_ACTION_RETAIN, HAFT_ERR_LIMIT, call);
    } while (!atomic_compare_exchange_weak(state, &word, word + HAFT_RETAIN));
    if (table->layout.traced)
        haft_checked_tally(table, place, haft_site_of(call), 1);
    return HAFT_OK;
}

haft_status haft_object_release_at(haft_table *table, haft_handle handle, const char *file,
                                   int line, const char *function)
{
    const haft_call *const call = HAFT_THIS_CALL;
    haft_slot_place place;
    haft_status status;
    if (!find_counted(table, handle, HAFT_ACTION_RELEASE, call, &place, &status))
        return status;
    return let_go(table, place, handle, HAFT_RETAIN, call);
}

uint32_t haft_object_retains(haft_table *table, haft_handle handle)
{
    const haft_slot_place place = haft_place_of(table, handle);
    const uint64_t word =
        place.page && table->layout.params.counted ? atomic_load(haft_place_state(place)) : 0;
    return (haft_handle)word == handle ? (uint32_t)(word / HAFT_RETAIN) : 0;
}
