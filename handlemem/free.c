/* Frees that no fast path could finish, and reference counts.
 * state.h explains the protocol. The static functions report nothing, and return why they refuse.
 */
#include "handlemem/slow.h"

#include "base/step.h"
#include "handlemem/attach.h"
#include "handlemem/checked.h"
#include "handlemem/exchange.h"
#include "handlemem/lane.h"
#include "handlemem/pool.h"

/* A cache with room for one free, and the right to change it: by a section, or by the lock. */
typedef struct cache_access {
    haft_cache *cache;
    bool locked;
} cache_access;

__attribute__((noinline)) static haft_cache *lock_with_room(haft_table *table)
{
    haft_cache *const cache = haft_cache_lock(table); /* it is open: it has the caller's slot */
    if (!haft_cache_has_room(table, cache))
        haft_exchange_make_room(table, cache);
    return cache;
}

HAFT_INLINE cache_access enter_with_room(haft_table *table)
{
    haft_cache *const cache = haft_cache_try_enter(table);
    if (cache && cache->view.served && haft_outbox_count(cache) == HAFT_OUTBOX_ENTRIES)
        haft_lane_try_send(table, cache);
    if (haft_likely(cache && haft_cache_has_room(table, cache)))
        return (cache_access){cache, false};
    if (cache)
        haft_section_leave_quietly(haft_this_thread);
    return (cache_access){lock_with_room(table), true};
}

HAFT_INLINE void leave(haft_table *table, cache_access access)
{
    if (haft_unlikely(access.locked))
        haft_cache_unlock(table, access.cache);
    else
        haft_section_leave_quietly(haft_this_thread);
}

HAFT_RARE static void end_partnership(haft_table *table, haft_cache *owner)
{
    haft_lock_take(&table->lock);
    if (owner->partner)
        haft_exchange_part(table, owner);
    haft_lock_drop(&table->lock);
}

/* Starts again if the object's owner has a partner, and that is another thread. */
HAFT_INLINE bool free_owned(haft_table *table, haft_state *state, haft_handle handle)
{
    for (;;) {
        const cache_access access = enter_with_room(table);
        haft_cache *const cache = access.cache;
        haft_cache_announce(cache, cache->owner | handle);
        const uint64_t word = haft_peek(state);
        HAFT_STEP("free: read");
        haft_cache *const owner =
            (haft_handle)word == handle ? haft_cache_owning(table, word) : NULL;
        const bool barred = owner && owner->partner && owner->partner != cache;
        bool freed = owner && !barred;
        if (freed && owner == cache) {
            haft_poke(state, ~word);
            haft_cache_push(cache, word, state);
        } else {
            haft_cache_announce(cache, HAFT_ENTRY_NONE);
            freed = freed && haft_state_claim(state, word);
            if (freed) {
                const uint32_t sent = haft_outbox_count(cache);
                cache->outbox[sent] = word;
                haft_outbox_set_count(cache, sent + 1);
            }
        }
        leave(table, access);
        if (haft_likely(!barred))
            return freed;
        end_partnership(table, owner);
        if (!atomic_load(&table->open)) /* a finding's hook has destroyed it */
            return false;
    }
}

HAFT_RARE static void recycle_direct(haft_table *table, haft_slot_place place, haft_handle handle)
{
    haft_cache *const cache = haft_cache_lock(table); /* its count of slots must follow */
    table->central.out--;
    if (haft_epoch_advance(table, place))
        atomic_store(haft_place_state(place), ~(HAFT_USER | handle));
    haft_cache_unlock(table, cache);
}

/* Never inlined: a fiber may come back from the destructor before it on another thread. */
__attribute__((noinline)) haft_status haft_free_claimed(haft_table *table, haft_handle handle,
                                                        haft_site_id site)
{
    const haft_slot_place place = haft_place_of_issued(table, handle);
    if (haft_unlikely(table->layout.checked))
        haft_checked_end(table, place, site);
    if (haft_unlikely(place.page == table->direct)) {
        recycle_direct(table, place, handle);
        return HAFT_OK;
    }
    const cache_access access = enter_with_room(table);
    haft_cache_add(access.cache,
                   (haft_cache_entry){HAFT_USER | handle, (uint64_t *)haft_place_state(place)});
    leave(table, access);
    return HAFT_OK;
}

/* Takes @p hold, the user's or one retain, off an object, and stores what is left in @p rest. */
HAFT_INLINE haft_status subtract_hold(haft_state *state, haft_handle handle, uint64_t hold,
                                      uint64_t *rest)
{
    uint64_t word = atomic_load(state);
    do {
        if ((haft_handle)word != handle)
            return HAFT_UNRESOLVED;
        if (hold == HAFT_USER && !(word & HAFT_USER))
            return HAFT_ERR_FREED;
        if (word < hold)
            return HAFT_ERR_NOT_RETAINED;
        *rest = word - hold;
        HAFT_STEP("let go: read");
    } while (!atomic_compare_exchange_strong(
        state, &word, *rest == handle ? haft_state_claimed(HAFT_USER | handle) : *rest));
    return HAFT_OK;
}

/* The last hold to go ends the object. A history is written only by a call that has succeeded, and
 * then the object may be gone; so with tracing, the lock keeps that end waiting. */
HAFT_INLINE haft_status let_go(haft_table *table, haft_slot_place place, haft_handle handle,
                               uint64_t hold, haft_site_id site, bool with_destructor)
{
    const haft_layout *const layout = &table->layout;
    haft_history *const history = layout->traced ? &place.page->histories[place.index] : NULL;
    const bool locked = history && layout->params.counted;
    haft_state *const state = haft_place_state(place);
    uint64_t rest;
    if (locked)
        haft_lock_take(&table->lock);
    const haft_status status = subtract_hold(state, handle, hold, &rest);
    if (history && status == HAFT_OK && hold == HAFT_USER)
        haft_history_note(&history->freed, site);
    else if (history && status == HAFT_OK)
        haft_checked_tally(history, site, -1);
    if (locked)
        haft_lock_drop(&table->lock);
    if (status != HAFT_OK || rest != handle)
        return status;

    if (history)
        haft_checked_claimed(history, handle, haft_history_site(&history->freed));
    if (layout->params.destructor && with_destructor)
        layout->params.destructor(haft_place_object(place), layout->params.destructor_argument);
    return haft_free_claimed(table, handle, site);
}

static bool is_builtin(const haft_table *table, haft_handle handle)
{
    return handle - table->builtins.first < table->builtins.count;
}

HAFT_INLINE haft_status free_one(haft_table *table, haft_handle handle, haft_site_id site,
                                 bool with_destructor)
{
    const haft_slot_place place = haft_place_of(table, handle);
    if (haft_unlikely(!place.page))
        return is_builtin(table, handle) ? HAFT_ERR_BUILTIN : HAFT_UNRESOLVED;
    if (table->layout.shared || haft_unlikely(place.page == table->direct))
        return let_go(table, place, handle, HAFT_USER, site, with_destructor);
    return free_owned(table, haft_place_state(place), handle) ? HAFT_OK : HAFT_UNRESOLVED;
}

haft_status haft_free_slowly(haft_table *table, haft_handle handle, haft_site_id site,
                             const haft_call *call)
{
    const haft_status reason = free_one(table, handle, site, true);
    return haft_likely(reason == HAFT_OK) ? HAFT_OK
                                          : haft_refuse(table, handle, HAFT_ACTION_FREE, reason,
                                                        call ? haft_site_of(call) : site);
}

void haft_free_unseen(haft_table *table, size_t count, const haft_handle *handles,
                      haft_site_id site)
{
    for (size_t i = 0; i < count; i++)
        free_one(table, handles[i], site, false);
    haft_lock_take(&table->lock);
    table->central.allocations -= atomic_load(&table->open) ? count : 0;
    haft_lock_drop(&table->lock);
}

static haft_status retain(haft_table *table, haft_slot_place place, haft_handle handle,
                          haft_site_id site)
{
    haft_state *const state = haft_place_state(place);
    uint64_t word = atomic_load(state);
    do {
        if ((haft_handle)word != handle)
            return HAFT_UNRESOLVED;
        if ((word + HAFT_RETAIN) & HAFT_CLAIMED)
            return HAFT_ERR_LIMIT;
    } while (!atomic_compare_exchange_weak(state, &word, word + HAFT_RETAIN));
    if (table->layout.traced) {
        haft_lock_take(&table->lock);
        haft_checked_tally(&place.page->histories[place.index], site, 1);
        haft_lock_drop(&table->lock);
    }
    return HAFT_OK;
}

/* Retains or releases, and reports a refusal. */
HAFT_INLINE haft_status change_count(haft_table *table, haft_handle handle, haft_action action,
                                     const haft_call *call)
{
    const haft_slot_place place = haft_place_of(table, handle);
    const haft_site_id site =
        place.page && table->layout.traced ? haft_site_of(call) : HAFT_SITE_UNKNOWN;
    haft_status reason;
    if (haft_likely(place.page && table->layout.params.counted))
        reason = action == HAFT_ACTION_RETAIN
                     ? retain(table, place, handle, site)
                     : let_go(table, place, handle, HAFT_RETAIN, site, true);
    else if (is_builtin(table, handle))
        reason = HAFT_OK;
    else
        reason = haft_object_lookup(table, handle) ? HAFT_ERR_ARGUMENT : HAFT_UNRESOLVED;
    return reason == HAFT_OK ? HAFT_OK
                             : haft_refuse(table, handle, action, reason, haft_site_of(call));
}

haft_status haft_object_retain_at(haft_table *table, haft_handle handle, const char *file, int line,
                                  const char *function)
{
    return change_count(table, handle, HAFT_ACTION_RETAIN, HAFT_THIS_CALL);
}

haft_status haft_object_release_at(haft_table *table, haft_handle handle, const char *file,
                                   int line, const char *function)
{
    return change_count(table, handle, HAFT_ACTION_RELEASE, HAFT_THIS_CALL);
}

uint32_t haft_object_retains(haft_table *table, haft_handle handle)
{
    const haft_slot_place place = haft_place_of(table, handle);
    const uint64_t word =
        place.page && table->layout.params.counted ? atomic_load(haft_place_state(place)) : 0;
    return (haft_handle)word == handle ? (uint32_t)(word / HAFT_RETAIN) : 0;
}
