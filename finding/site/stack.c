/* The slow side of each thread's cache of stacks; stack.h explains its trails. It finds older
 * trails, and lays new ones. Many stacks can start at one address and depth, and their trails
 * form a tree that forks wherever a word differs. The tree is kept in the slots: a trail that
 * fails at some word is filed under the hash of the words so far and the one it expected, and
 * the search goes on under the hash with the word that was found. A slot is only a hint, since
 * each trail is checked from its start. */
#include "finding/site/stack.h"

#include "base/pages.h"
#include "base/thread.h"

#include <errno.h>

HAFT_THREAD_LOCAL haft_stack_cache *haft_this_stack_cache;

enum {
    HEADER_WORDS = sizeof(haft_trail) / sizeof(uintptr_t),
    LONGEST_TRAIL = HEADER_WORDS + 2 * (HAFT_STACK_CHECK_LIMIT + 1),
    FIRST_ROOM = 2048,
    /* What all caches together may grow by: 4 MiB. */
    GROWTH_WORDS = 8 * HAFT_TRAIL_ROOM,
    /* Of the threads that are busy, those with a number below this get a cache. */
    OWNER_LIMIT = 128,
    LOANS_UNTIL_BUSY = 200
};

static _Atomic(haft_stack_cache *) caches_to_lend;

static void leave_cache(haft_thread *thread, void *cache)
{
    if (thread == haft_this_thread)
        haft_this_stack_cache = NULL;
    ((haft_stack_cache *)cache)->busy = false;
}

/* There are only as many of these as have ever been in use at once. */
static haft_stack_cache *borrow_cache(void)
{
    haft_stack_cache *cache = atomic_load(&caches_to_lend);
    while (cache && (haft_peek(&cache->lent) || atomic_exchange(&cache->lent, true)))
        cache = cache->next_to_lend;
    if (cache || !(cache = haft_pages_keep(sizeof *cache)))
        return cache;
    haft_poke(&cache->lent, true);
    while (!atomic_compare_exchange_weak(&caches_to_lend, &cache->next_to_lend, cache))
        continue;
    return cache;
}

HAFT_RARE static haft_stack_cache *take_cache(void)
{
    static const haft_part part = {
        .id = HAFT_PART_STACKS, .size = sizeof(haft_stack_cache), .thread_ended = leave_cache};
    const int saved_errno = errno;
    haft_thread *const thread = haft_thread_self();
    const bool owns = !thread || thread->number < HAFT_FEW_THREADS ||
                      (thread->number < OWNER_LIMIT && ++thread->stack_loans > LOANS_UNTIL_BUSY);
    if (owns && thread)
        haft_this_stack_cache = haft_thread_part(&part);
    haft_stack_cache *const cache = owns ? haft_this_stack_cache : borrow_cache();
    errno = saved_errno;
    return cache;
}

/* For a cache that is new or full: doubles its room, or else forgets all its trails. */
HAFT_RARE static void make_room(haft_stack_cache *cache)
{
    static _Atomic uint32_t grown_words;
    if (cache->room == 0) {
        cache->room = FIRST_ROOM;
        cache->used = HEADER_WORDS;
    } else if (cache->room < HAFT_TRAIL_ROOM && grown_words + cache->room <= GROWTH_WORDS) {
        grown_words += cache->room;
        cache->room *= 2;
    } else {
        memset(cache->slots, 0, sizeof cache->slots);
        cache->used = HEADER_WORDS;
    }
}

static haft_trail *trail_at(haft_stack_cache *cache, uint16_t index)
{
    return (haft_trail *)&cache->trails[index];
}

static uint64_t extend(uint64_t hash, uintptr_t word)
{
    return (hash << 7 | hash >> 57) + word + 1;
}

/* The first check of @p trail that fails, or NULL if its code has been unloaded. Adds the words
 * before it to @p hash. */
static const haft_stack_check *follow(const haft_trail *trail, uint64_t *hash)
{
    for (const haft_stack_check *check = trail->checks;; check++) {
        for (; *check->place == check->value; check++)
            *hash = extend(*hash, check->value);
        if (check->place != &haft_unwind_zero || check->value == HAFT_TRAIL_END)
            return check;
        const haft_return_point *const point = (const void *)check->value;
        if (!haft_module_holds(point->module, point->address - 1))
            return NULL;
    }
}

/* The index of the trail that fits the present stack, or 0. */
static uint16_t search(haft_stack_cache *cache, const haft_caller *caller, uintptr_t tag)
{
    const uint64_t start = haft_trail_hash(caller->return_address, caller->sp, tag);
    uint16_t index = *haft_trail_slot(cache, start);
    const haft_trail *trail = trail_at(cache, index);
    if (!haft_trail_starts_at(trail, *caller, tag)) {
        /* Two busy calls may share a slot, so each has a second one. */
        *haft_trail_slot(cache, ~haft_trail_hash(trail->return_address, trail->sp, trail->tag)) =
            index;
        index = *haft_trail_slot(cache, ~start);
    }
    for (ptrdiff_t reached = -1;;) {
        trail = trail_at(cache, index);
        uint64_t hash = start;
        const haft_stack_check *const failed =
            haft_trail_starts_at(trail, *caller, tag) ? follow(trail, &hash) : NULL;
        if (!failed || failed - trail->checks <= reached)
            return 0;
        if (failed->place == &haft_unwind_zero)
            return index;
        reached = failed - trail->checks;
        *haft_trail_slot(cache, extend(hash, failed->value)) = index;
        index = *haft_trail_slot(cache, extend(hash, *failed->place));
    }
}

/* Unwinds, and stores the new trail's index unless it cannot be kept. */
static uintptr_t lay_trail(haft_stack_cache *cache, const haft_caller *caller, uintptr_t tag,
                           const haft_stack_query *query, uint16_t *slot)
{
    if (cache->used + LONGEST_TRAIL > cache->room)
        make_room(cache);
    haft_trail *const trail = trail_at(cache, (uint16_t)cache->used);
    haft_stack_check *end = trail->checks;
    const haft_stack stack = haft_unwind(&cache->unwinder, caller, query, &end);
    const uintptr_t result =
        query->describe(stack, stack.count ? cache->unwinder.frames[0] : NULL, query->context);
    if (result && end) {
        *trail = (haft_trail){caller->return_address, caller->sp, tag, result};
        *end++ = (haft_stack_check){&haft_unwind_zero, HAFT_TRAIL_END};
        *slot = (uint16_t)cache->used;
        cache->used = (uint32_t)((uintptr_t *)end - cache->trails);
    }
    return result;
}

HAFT_RARE static uintptr_t describe_one_frame(const haft_caller *caller,
                                              const haft_stack_query *query)
{
    const haft_return_point *const point = haft_return_point_at(caller->return_address);
    return query->describe((haft_stack){&point, point != NULL}, point, query->context);
}

uintptr_t haft_stack_resolve(const haft_caller *caller, uintptr_t tag,
                             const haft_stack_query *query)
{
    haft_stack_cache *const cache = haft_this_stack_cache ? haft_this_stack_cache : take_cache();
    if (haft_unlikely(!cache || cache->busy))
        return describe_one_frame(caller, query);
    haft_stack_cache_set_busy(cache, true);
    cache->unwinder.fp = caller->fp;
    uint16_t *const slot =
        haft_trail_slot(cache, haft_trail_hash(caller->return_address, caller->sp, tag));
    const uint16_t found = search(cache, caller, tag);
    if (found)
        *slot = found;
    const uintptr_t result =
        found ? trail_at(cache, found)->result : lay_trail(cache, caller, tag, query, slot);
    haft_stack_cache_set_busy(cache, false);
    /* Release: pairs with the exchange in borrow_cache. */
    atomic_store_explicit(&cache->lent, false, memory_order_release);
    return result;
}
