/* The blocks that a program declares through <haft/pools.h>. Listing a block costs some twenty
 * times what a pool does, so small ones are sampled: under --heap too, once there have been many.
 */
#include "audit/heap/start.h"
#include "audit/hook/hook.h"
#include "audit/memory/context.h"
#include "audit/memory/sampling.h"
#include "audit/pools/pool.h"

#include <haft/pools.h>

enum {
    EXACT_BLOCKS = 100000
};

static HAFT_THREAD_LOCAL int64_t until_sample;

static bool counts_exactly(void)
{
    static _Atomic uint32_t counted;
    return audit_heap.mode == AUDIT_HEAP_EXACT && haft_peek(&counted) < EXACT_BLOCKS && ++counted;
}

static void taken(const void *block, size_t size, const char *label)
{
    size_t weight = size;
    if (size < AUDIT_ALWAYS_SAMPLED && !counts_exactly()) {
        /* A thread starts halfway between two samples, or each would have one at once. */
        until_sample = (until_sample ?: audit_pool_sample_gap() / 2) - (int64_t)size;
        if (until_sample > 0) {
            if (audit_pool_may_know(block))
                audit_pool_forget(block);
            return;
        }
        until_sample += audit_pool_sample_gap();
        weight = AUDIT_SAMPLE_INTERVAL;
    }
    audit_pool_note(block, size, weight, label, HAFT_SITE_UNKNOWN, HAFT_CALLER);
}

static unsigned long (*real_getauxval)(unsigned long key);

static unsigned long wrap_getauxval(unsigned long key)
{
    static const struct haft_pool_listener listener = {taken, audit_pool_forget,
                                                       audit_pool_forget_range};
    return key == HAFT_POOLS_KEY ? (unsigned long)&listener : real_getauxval(key);
}

static void listen_for_pools(void)
{
    static const audit_hook hooks[] = {AUDIT_HOOK(getauxval)};
    audit_heap_start();
    if (audit_heap_is_traced() && !real_getauxval)
        audit_hook_by_mark("gnu_get_libc_version", hooks, HAFT_COUNT_OF(hooks));
}
AUDIT_WATCH_LIBRARIES(listen_for_pools);
