/* Many objects in one call. The loops keep the cache's top in a register, and make every check of
 * the single calls; whatever they cannot finish goes to the slow path, one object at a time. */
#include <haft/handlemem.h>

#include "handlemem/lane.h"
#include "handlemem/slow.h"

#include <errno.h>

#define EACH_IN_GROUP(i, count) _Pragma("GCC unroll 4") for (size_t i = 0; (i) < (count); (i)++)

/* Makes @p count entries live, or none. Stores to one array come together, since a processor then
 * does two at a time. */
HAFT_INLINE bool allocate_group(const haft_table_view *view, uint64_t limit,
                                const haft_cache_entry *entries, size_t count, haft_handle *handles,
                                void **objects)
{
    uint64_t words[HAFT_GROUP];
    EACH_IN_GROUP (i, count) {
        words[i] = entries[i].word + view->generation_step;
        if (haft_unlikely(words[i] >= limit)) /* the end mark is above it too */
            return false;
    }
    EACH_IN_GROUP (i, count) /* release: pairs with haft_reference_get */
        __atomic_store_n(entries[i].state, words[i], __ATOMIC_RELEASE);
    EACH_IN_GROUP (i, count)
        handles[i] = (haft_handle)words[i];
    if (!objects)
        return true;
    char *found[HAFT_GROUP];
    EACH_IN_GROUP (i, count)
        found[i] = (char *)entries[i].state - view->state_offset;
    EACH_IN_GROUP (i, count)
        objects[i] = found[i];
    return true;
}

/* Does what the inline path would for up to @p count objects, and returns for how many. */
HAFT_INLINE size_t allocate_cached(haft_table *table, size_t count, haft_handle *handles,
                                   void **objects)
{
    haft_cache *const cache = haft_cache_try_enter(table);
    if (haft_unlikely(!cache))
        return 0;
    /* With a partner, the caller's array is likely part of a queue, and in the partner's cache. */
    const bool has_partner = cache->view.owner == HAFT_OWNER_BARRED;
    if (haft_unlikely(has_partner))
        for (size_t i = 0; i < haft_min(count, HAFT_OUTBOX_ENTRIES) + HAFT_HANDLES_IN_LINE - 1;
             i += HAFT_HANDLES_IN_LINE)
            __builtin_prefetch(&handles[haft_min(i, count)], 1);
    const haft_cache_entry *const entries = &cache->entries[haft_cache_top(cache)];
    const haft_table_view view = table->view;
    const uint64_t limit = haft_word_load(&cache->view.limit);
    size_t done = 0;
    for (const size_t whole = count - count % HAFT_GROUP; done < whole; done += HAFT_GROUP)
        if (!allocate_group(&view, limit, entries + done, HAFT_GROUP, handles + done,
                            objects ? objects + done : NULL))
            break;
    while (done < count && allocate_group(&view, limit, entries + done, 1, handles + done,
                                          objects ? objects + done : NULL))
        done++;
    haft_cache_move_top(cache, done * HAFT_CACHE_POP);
    if (haft_unlikely(has_partner) && done < count)
        done += haft_lane_allocate(table, cache, count - done, handles + done,
                                   objects ? objects + done : NULL);
    haft_section_leave_quietly(haft_this_thread);
    return done;
}

/* Goes on from object number @p done: one by the slow path, and again as many as the cache has. */
__attribute__((noinline)) static haft_status allocate_rest(haft_table *table, size_t count,
                                                           haft_handle *handles, void **objects,
                                                           size_t done, const haft_call *call)
{
    const haft_site_id site = table->layout.traced ? haft_site_of(call) : HAFT_SITE_UNKNOWN;
    for (void *object; haft_object_try_alloc(table, &handles[done], &object) ||
                       (object = haft_alloc_slowly(table, &handles[done], site, call));) {
        if (objects)
            objects[done] = object;
        done++;
        done += objects ? allocate_cached(table, count - done, handles + done, objects + done)
                        : allocate_cached(table, count - done, handles + done, NULL);
        if (done == count)
            return HAFT_OK;
    }

    const int error = errno;
    haft_free_unseen(table, done, handles, site);
    memset(handles, 0, count * sizeof *handles);
    if (objects)
        memset((void *)objects, 0, count * sizeof *objects);
    errno = error;
    return error == ENOSPC   ? HAFT_ERR_LIMIT
           : error == EINVAL ? HAFT_ERR_NO_TABLE
                             : HAFT_ERR_NO_MEMORY;
}

haft_status haft_object_alloc_many_at(haft_table *table, size_t count, haft_handle *handles,
                                      void **objects, const char *file, int line,
                                      const char *function)
{
    if (!table || (!handles && count))
        return HAFT_ERR_ARGUMENT;
    size_t done = objects ? allocate_cached(table, count, handles, objects)
                          : allocate_cached(table, count, handles, NULL);
    return haft_likely(done == count)
               ? HAFT_OK
               : allocate_rest(table, count, handles, objects, done, HAFT_THIS_CALL);
}

/* haft_object_try_free for a group of handles, whose entries lie before @p top. Returns how many it
 * freed; the caller must move the top. */
HAFT_INLINE size_t free_group(const haft_table_view *view, uint64_t owner, haft_cache_entry *top,
                              const haft_handle *handles)
{
    EACH_IN_GROUP (i, HAFT_GROUP) {
        const uint64_t word = owner | handles[i];
        haft_state *const state = haft_view_state(view, (haft_handle)word);
        /* Release: pairs with the acquires of a thread that looks into this cache. */
        __atomic_store_n(&(top - 1 - i)->word, word, __ATOMIC_RELEASE);
        (top - 1 - i)->state = (uint64_t *)state;
        atomic_signal_fence(memory_order_seq_cst); /* pairs with the barrier on all threads */
        if (haft_unlikely(haft_word_load((uint64_t *)state) != word))
            return i;
        HAFT_STEP("free: checked");
        haft_poke(state, ~word);
    }
    return HAFT_GROUP;
}

/* Frees up to @p count of the caller's own objects, and returns how many. */
__attribute__((noinline)) static size_t free_own(haft_table *table, size_t count,
                                                 const haft_handle *handles)
{
    haft_cache *const cache = haft_cache_own(table);
    if (haft_unlikely(!cache))
        return 0;
    const haft_table_view view = table->view;
    const uint64_t owner = cache->view.owner;
    uint64_t top = haft_word_load(&cache->view.top);
    haft_cache_entry *entry = haft_entry_at(table, top);
    const size_t most = haft_min(count, top % HAFT_CACHE_SIZE / sizeof *entry);
    const haft_handle *next = handles;
    for (const haft_handle *const end = next + (most - most % HAFT_GROUP); next < end;) {
        const size_t freed = free_group(&view, owner, entry, next);
        __atomic_store_n(&cache->view.top, top -= freed * sizeof *entry, __ATOMIC_RELEASE);
        entry -= freed;
        next += freed;
        if (haft_unlikely(freed < HAFT_GROUP))
            return (size_t)(next - handles);
    }
    while (next < handles + most && haft_object_try_free(table, *next))
        next++;
    return (size_t)(next - handles);
}

/* haft_object_try_claim for up to @p count handles, in a section. Returns how many it claimed. */
HAFT_INLINE size_t claim_served(const haft_table_view *view, haft_cache *cache, size_t count,
                                const haft_handle *handles)
{
    const uint64_t served = cache->view.served;
    const uint32_t sent = haft_outbox_count(cache);
    const size_t most = haft_min(count, HAFT_OUTBOX_ENTRIES - sent);
    for (size_t i = 0; i < most; i++)
        __builtin_prefetch(haft_view_state(view, handles[i]), 1);
    size_t done = 0;
    for (; done < most; done++) {
        const uint64_t word = served | handles[done];
        haft_state *const state = haft_view_state(view, (haft_handle)word);
        if (haft_unlikely(haft_word_load((uint64_t *)state) != word))
            break;
        HAFT_STEP("claim: allowed");
        haft_poke(state, haft_state_claimed(word));
        cache->outbox[sent + done] = word;
    }
    haft_outbox_set_count(cache, sent + (uint32_t)done);
    return done;
}

/* The same, for as long as the outbox can be emptied without the lock. */
__attribute__((noinline)) static size_t claim_as_partner(haft_table *table, size_t count,
                                                         const haft_handle *handles)
{
    haft_cache *const cache = haft_cache_try_enter(table);
    if (haft_unlikely(!cache))
        return 0;
    const haft_table_view view = table->view;
    size_t done = 0;
    do
        done += claim_served(&view, cache, count - done, handles + done);
    while (done < count && haft_outbox_count(cache) == HAFT_OUTBOX_ENTRIES &&
           haft_lane_try_send(table, cache));
    haft_section_leave_quietly(haft_this_thread);
    return done;
}

/* If the first is another thread's, asks for the lines of the next too, so that they travel
 * together. */
static size_t claim_many(haft_table *table, size_t count, const haft_handle *handles)
{
    if (!haft_claims_are_quick(table) ||
        (haft_handle)haft_word_load(haft_state_of(table, handles[0])) != handles[0])
        return 0;
    count = haft_min(count, HAFT_OUTBOX_ENTRIES / 2);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(haft_state_of(table, handles[i]), 1);
    return haft_claims_make(table, count, handles);
}

__attribute__((noinline)) static haft_status
free_rest(haft_table *table, size_t count, const haft_handle *handles, const haft_call *call)
{
    const haft_site_id site = table->layout.traced ? haft_site_of(call) : HAFT_SITE_UNKNOWN;
    haft_status result = HAFT_OK;
    for (size_t done = 0; done < count; done += free_own(table, count - done, handles + done)) {
        const size_t claimed = claim_many(table, count - done, handles + done);
        const haft_status status =
            claimed ? HAFT_OK : haft_free_slowly(table, handles[done], site, call);
        result = result != HAFT_OK ? result : status;
        done += claimed ? claimed : 1;
    }
    return result;
}

haft_status haft_object_free_many_at(haft_table *table, size_t count, const haft_handle *handles,
                                     const char *file, int line, const char *function)
{
    if (!table || (!handles && count))
        return HAFT_ERR_ARGUMENT;
    size_t done =
        haft_unlikely(haft_cache_of(table)->served) ? claim_as_partner(table, count, handles) : 0;
    done += free_own(table, count - done, handles + done);
    return haft_likely(done == count)
               ? HAFT_OK
               : free_rest(table, count - done, handles + done, HAFT_THIS_CALL);
}
