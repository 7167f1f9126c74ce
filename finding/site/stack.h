/* The one way to capture a stack: from "this call, now" to a result, such as a site, that the user
 * makes once for each stack.
 *
 * Unwinding is a chain of reads from the stack, and depends on nothing else. So each thread keeps
 * a trail of what was read: a later call that returns to the same address with the same stack
 * pointer, and finds the same words in the same places, has the same stack. Each check proves that
 * the next place is in a live frame, so nothing else is ever read.
 *
 *   trail:  return address, sp, tag -> result
 *           word at place 1 == ...?  word at place 2 == ...?  ...  end
 *
 * The first few threads get a cache of trails each, and so do later ones that turn out to be busy.
 * The rest borrow one for each call, so that a thousand threads do not take a thousand caches.
 *
 * It never calls malloc or waits for the loader, and may be called from signal handlers and
 * fibers. Only `describe`, and storing a new return address, take locks. */
#ifndef HAFT_FINDING_SITE_STACK_H
#define HAFT_FINDING_SITE_STACK_H

#include "finding/site/unwind.h"

typedef struct haft_trail {
    const void *return_address;
    uintptr_t sp, tag, result;
    haft_stack_check checks[]; /* the last is {&haft_unwind_zero, HAFT_TRAIL_END}, which fails */
} haft_trail;

#define HAFT_TRAIL_END ((uintptr_t)1)
#define HAFT_TRAIL_SLOT_BITS 13
#define HAFT_TRAIL_ROOM ((size_t)1 << 16) /* words: 512 KiB, some 1,600 stacks of 16 frames */

typedef struct haft_stack_cache {
    volatile bool busy; /* a call from a signal handler, or from `describe`, must leave it alone */
    atomic_bool lent;
    uint32_t used, room; /* words of `trails`; the room grows as far as memory allows */
    struct haft_stack_cache *next_to_lend;
    haft_unwinder unwinder;
    uint16_t slots[1 << HAFT_TRAIL_SLOT_BITS]; /* indices into `trails`; 0 leads to an empty one */
    uintptr_t trails[HAFT_TRAIL_ROOM];
} haft_stack_cache;

/* NULL while the thread has no cache of its own. */
extern HAFT_HIDDEN HAFT_THREAD_LOCAL haft_stack_cache *haft_this_stack_cache;

HAFT_INLINE uint16_t *haft_trail_slot(haft_stack_cache *cache, uint64_t hash)
{
    return &cache->slots[hash * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HAFT_TRAIL_SLOT_BITS)];
}

HAFT_INLINE uint64_t haft_trail_hash(const void *return_address, uintptr_t sp, uintptr_t tag)
{
    return (uintptr_t)return_address + sp * 8 + tag;
}

HAFT_INLINE bool haft_trail_starts_at(const haft_trail *trail, haft_caller caller, uintptr_t tag)
{
    return haft_likely(trail->return_address == caller.return_address) &&
           haft_likely(trail->sp == caller.sp) && haft_likely(trail->tag == tag);
}

HAFT_INLINE void haft_stack_cache_set_busy(haft_stack_cache *cache, bool busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    cache->busy = busy;
    atomic_signal_fence(memory_order_seq_cst);
}

/* The result for the stack of @p caller, if it is the one last seen at this place and depth; else
 * 0. Calls nothing.
 *
 * @p tag stands for all that the result depends on besides the stack, the query included. It is
 * the address of something of the user's, or an odd number if it is site.h's. */
HAFT_INLINE uintptr_t haft_stack_cached(haft_caller caller, uintptr_t tag)
{
    haft_stack_cache *const cache = haft_this_stack_cache;
    if (haft_unlikely(!cache || cache->busy))
        return 0;
    haft_stack_cache_set_busy(cache, true);
    const uint64_t hash = haft_trail_hash(caller.return_address, caller.sp, tag);
    const haft_trail *const trail = (const void *)&cache->trails[*haft_trail_slot(cache, hash)];
    uintptr_t result = 0;
    if (haft_trail_starts_at(trail, caller, tag)) {
        cache->unwinder.fp = caller.fp;
        const haft_stack_check *check = trail->checks;
#pragma GCC unroll 4
        while (*check->place == check->value)
            check++;
        if (haft_likely(check->value == HAFT_TRAIL_END))
            result = trail->result;
    }
    haft_stack_cache_set_busy(cache, false);
    return result;
}

/* The result for any stack: from an older trail, or else from unwinding and `describe`. */
uintptr_t haft_stack_resolve(const haft_caller *caller, uintptr_t tag,
                             const haft_stack_query *query);

#endif
