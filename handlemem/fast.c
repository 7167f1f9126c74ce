/* Where the inline functions go when they cannot finish. The two common reasons have fast paths
 * here: the table is traced, or another thread allocated the object.
 *
 * These paths make no call but the last, so they save few registers. For that they pass on the
 * return address, and leave anything rare to alloc.c and free.c before they change a slot. */
#include "finding/mark.h"
#include "handlemem/cache.h"
#include "handlemem/checked.h"
#include "handlemem/slow.h"
#include "trmem/poison.h"
#include "trmem/traced.h"

#define NOINLINE __attribute__((noinline))

enum {
    /* Objects that are handed over tend to be freed in the order of their slots, and each claim
     * waits for its line to come from the owner. Fetching further ahead takes too many lines that
     * the owner is still writing. */
    CLAIMS_AHEAD = 6,
};

_Static_assert(HAFT_RED_ZONE == HAFT_GRAIN, "a red zone is checked as one grain");

HAFT_INLINE bool red_zones_are_intact(const char *object, size_t size)
{
    return haft_is_undamaged(haft_damage_at(object - HAFT_RED_ZONE) |
                             haft_damage_at(object + size));
}

/* Whether a freed object is poison from byte @p kept on, and so are its red zones. With kept bytes,
 * at least a grain must follow them. */
HAFT_INLINE bool freed_object_is_intact(const char *object, size_t kept, size_t size)
{
    const char *start = object - HAFT_RED_ZONE;
    if (haft_unlikely(kept)) {
        if (!haft_word_is_poison(start) || !haft_word_is_poison(start + sizeof(uint64_t)))
            return false;
        start = object + kept;
    }
    return haft_is_poison(start, (size_t)(object + size + HAFT_RED_ZONE - start), false);
}

NOINLINE static void *count_alloc(const haft_table *table, haft_tally *tally, haft_site_id site,
                                  void *object)
{
    haft_tally_alloc(tally, table->layout.params.name, site, table->layout.params.object_size);
    return object;
}

NOINLINE static haft_status count_free(const haft_table *table, haft_tally *tally,
                                       haft_site_id created)
{
    haft_tally_free(tally, table->layout.params.name, created, table->layout.params.object_size);
    return HAFT_OK;
}

/* The inline path has popped an entry, and stopped because a traced table's limit is 0. The entry
 * can be kept on the same terms, with `armed_limit` in that limit's place. */
HAFT_INLINE void *alloc_traced(haft_table *table, haft_cache *cache, haft_handle *handle,
                               haft_site_id site)
{
    const haft_table_params *const params = &table->layout.params;
    const haft_cache_entry *const entry =
        haft_entry_at(table, haft_word_load(&cache->view.top)) - 1;
    const uint64_t word = haft_word_load(&entry->word) + table->view.generation_step;
    if (haft_unlikely(word >= haft_word_load(&cache->view.armed_limit)))
        return haft_alloc_slowly(table, handle, site, NULL);
    haft_history *const history = (haft_history *)entry->state;
    char *const object = history->object;
    uint64_t number;
    if (haft_unlikely(!object) || haft_unlikely(!history->poisoned) ||
        haft_unlikely(!freed_object_is_intact(object, params->kept_bytes, params->object_size)) ||
        !haft_allocation_number_try(haft_this_thread, &number))
        return haft_alloc_slowly(table, handle, site, NULL);

    HAFT_STEP("alloc: taken");
    haft_checked_created(history, number, site);
    /* Release: pairs with the audits, which read the history next, and with haft_reference_get. */
    atomic_store_explicit(&history->state, word, memory_order_release);
    *handle = (haft_handle)word;
    return haft_unlikely(cache->tally) ? count_alloc(table, cache->tally, site, object) : object;
}

HAFT_INLINE haft_status free_traced(haft_table *table, haft_cache *cache, haft_handle handle,
                                    haft_site_id site)
{
    const haft_layout *const layout = &table->layout;
    const uint32_t slot = handle & layout->slot_mask, page = slot >> layout->page_shift;
    if (haft_unlikely(page >= atomic_load(&table->page_count)) ||
        haft_unlikely(layout->params.destructor))
        return haft_free_slowly(table, handle, site, NULL);
    const haft_page *const found = haft_peek(&table->directory[page]);
    haft_history *const history = &found->histories[slot - found->first_slot];
    HAFT_STEP("let go: read");
    if (haft_unlikely(!haft_state_claim(&history->state, HAFT_USER | handle)))
        return haft_free_slowly(table, handle, site, NULL);

    haft_checked_claimed(history, handle, site);
    char *const object = history->object;
    const size_t size = layout->params.object_size;
    haft_thread *const thread = haft_this_thread;
    if (haft_unlikely(!object) || haft_unlikely(history->retained) ||
        haft_unlikely(!red_zones_are_intact(object, size)) || !haft_section_try(thread))
        return haft_free_claimed(table, handle, site);
    if (haft_unlikely(!haft_cache_is_armed(cache)) || haft_unlikely(haft_cache_top(cache) == 0)) {
        haft_section_leave_quietly(thread);
        return haft_free_claimed(table, handle, site);
    }
    const size_t kept = layout->params.kept_bytes;
    haft_poison(object + kept, size - kept, false);
    history->poisoned = true;
    const haft_site_id created = haft_history_site(&history->created);
    haft_cache_add(cache, (haft_cache_entry){HAFT_USER | handle, (uint64_t *)history});
    haft_section_leave_quietly(thread);
    return haft_unlikely(cache->tally) ? count_free(table, cache->tally, created) : HAFT_OK;
}

/* The site of a call, with its stack. An exported function has jumped to the one that uses these,
 * so that frame's caller is the user; unless the compiler has made the jump a call, which @p caller
 * tells. site_at_hand makes no call, and returns HAFT_SITE_UNKNOWN unless both caches have the
 * site. That saves 35 instructions of 580. */
HAFT_INLINE haft_site_id site_at_hand(haft_cache *cache, const char *file, int line,
                                      const char *function, const void *caller)
{
    haft_site_id place;
    if (haft_unlikely(haft_peek(&haft_allowed_path) != HAFT_PATH_STACKS) ||
        haft_unlikely(caller != __builtin_return_address(0)) ||
        haft_unlikely(!haft_site_is_cached(cache->sites, file, line, function, &place)))
        return HAFT_SITE_UNKNOWN;
    return haft_site_here_cached(HAFT_CALLER, place, haft_peek(&haft_traced_depth));
}

HAFT_INLINE haft_site_id site_of(haft_cache *cache, const haft_call *call)
{
    if (!cache->sites || call->return_address != __builtin_return_address(0))
        return haft_site_of(call);
    const haft_site_id place =
        haft_site_cached(cache->sites, call->file, call->line, call->function);
    const uint32_t depth = haft_peek(&haft_traced_depth);
    /* A caller that names no file is still told apart by its module and offset. */
    return depth || !call->file ? haft_site_here(HAFT_CALLER, place, depth ?: 1) : place;
}

NOINLINE static void *alloc_untraced(haft_table *table, haft_handle *handle, const char *file,
                                     int line, const char *function, const void *caller)
{
    return haft_alloc_slowly(table, handle, HAFT_SITE_UNKNOWN,
                             &(haft_call){file, function, line, caller});
}

NOINLINE static haft_status free_untraced(haft_table *table, haft_handle handle, const char *file,
                                          int line, const char *function, const void *caller)
{
    return haft_free_slowly(table, handle, HAFT_SITE_UNKNOWN,
                            &(haft_call){file, function, line, caller});
}

NOINLINE static void *alloc_any(haft_table *table, haft_handle *handle, const char *file, int line,
                                const char *function, const void *caller)
{
    const haft_call call = {file, function, line, caller};
    haft_cache *const cache = haft_cache_at_hand(table);
    const haft_site_id site = site_of(cache, &call);
    return cache->sites && haft_peek(&haft_allowed_path) != HAFT_PATH_GENERAL
               ? alloc_traced(table, cache, handle, site)
               : haft_alloc_slowly(table, handle, site, &call);
}

NOINLINE static haft_status free_any(haft_table *table, haft_handle handle, const char *file,
                                     int line, const char *function, const void *caller)
{
    const haft_call call = {file, function, line, caller};
    haft_cache *const cache = haft_cache_at_hand(table);
    const haft_site_id site = site_of(cache, &call);
    return cache->sites ? free_traced(table, cache, handle, site)
                        : haft_free_slowly(table, handle, site, &call);
}

NOINLINE static void *alloc_with_stack(haft_table *table, haft_handle *handle, const char *file,
                                       int line, const char *function, const void *caller)
{
    haft_cache *const cache = haft_cache_at_hand(table);
    const haft_site_id site = site_at_hand(cache, file, line, function, caller);
    return haft_likely(site) ? alloc_traced(table, cache, handle, site)
                             : alloc_any(table, handle, file, line, function, caller);
}

NOINLINE static haft_status free_with_stack(haft_table *table, haft_handle handle, const char *file,
                                            int line, const char *function, const void *caller)
{
    haft_cache *const cache = haft_cache_at_hand(table);
    const haft_site_id site = site_at_hand(cache, file, line, function, caller);
    return haft_likely(site) ? free_traced(table, cache, handle, site)
                             : free_any(table, handle, file, line, function, caller);
}

HAFT_INLINE void *resume_alloc(haft_table *table, haft_handle *handle, const char *file, int line,
                               const char *function)
{
    haft_cache *const cache = haft_cache_at_hand(table);
    if (!cache->sites) {
        const void *const caller = __builtin_return_address(0);
        if (table->layout.traced)
            return alloc_any(table, handle, file, line, function, caller);
        return alloc_untraced(table, handle, file, line, function, caller);
    }
    haft_site_id site;
    if (haft_peek(&haft_allowed_path) >= HAFT_PATH_STACKS ||
        !haft_site_is_cached(cache->sites, file, line, function, &site))
        return alloc_with_stack(table, handle, file, line, function, __builtin_return_address(0));
    return alloc_traced(table, cache, handle, site);
}

NOINLINE static haft_status free_of_another(haft_table *table, haft_handle handle, const char *file,
                                            int line, const char *function, const void *caller)
{
    __builtin_prefetch((char *)haft_state_of(table, handle) + CLAIMS_AHEAD * table->view.stride, 1);
    return haft_likely(haft_claims_make(table, 1, &handle))
               ? HAFT_OK
               : free_untraced(table, handle, file, line, function, caller);
}

/* Not inlined, or a free of another thread's object would save this one's registers too. */
NOINLINE static haft_status free_at_known_site(haft_table *table, haft_handle handle,
                                               haft_site_id site, haft_cache *cache)
{
    return free_traced(table, cache, handle, site);
}

HAFT_INLINE haft_status resume_free(haft_table *table, haft_handle handle, const char *file,
                                    int line, const char *function)
{
    haft_cache *const cache = haft_cache_at_hand(table);
    if (!cache->sites) {
        const void *const caller = __builtin_return_address(0);
        if (haft_claims_are_quick(table))
            return free_of_another(table, handle, file, line, function, caller);
        if (table->layout.traced)
            return free_any(table, handle, file, line, function, caller);
        return free_untraced(table, handle, file, line, function, caller);
    }
    haft_site_id site;
    if (haft_peek(&haft_allowed_path) >= HAFT_PATH_STACKS ||
        !haft_site_is_cached(cache->sites, file, line, function, &site))
        return free_with_stack(table, handle, file, line, function, __builtin_return_address(0));
    return free_at_known_site(table, handle, site, cache);
}

void *haft_object_alloc_resume(haft_table *table, haft_handle *handle, const char *file, int line,
                               const char *function)
{
    return resume_alloc(table, handle, file, line, function);
}

void *haft_object_alloc_at(haft_table *table, haft_handle *handle, const char *file, int line,
                           const char *function)
{
    void *object;
    return haft_object_try_alloc(table, handle, &object)
               ? object
               : resume_alloc(table, handle, file, line, function);
}

haft_status haft_object_free_resume(haft_table *table, haft_handle handle, const char *file,
                                    int line, const char *function)
{
    return resume_free(table, handle, file, line, function);
}

haft_status haft_object_free_at(haft_table *table, haft_handle handle, const char *file, int line,
                                const char *function)
{
    return haft_object_try_free(table, handle) ? HAFT_OK
                                               : resume_free(table, handle, file, line, function);
}
