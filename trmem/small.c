/* Allocates and frees small traced blocks where the fast paths cannot: the thread's queue is
 * missing, empty or full, or a block is damaged. */
#include "trmem/small.h"

#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"

enum {
    COMMON_SIZES = 64, /* a quarter of all */
    LARGEST_BATCH = 128,
    BATCH_BYTES = 16 << 10,
    LEAST_BATCH_BYTES = 2 << 10,
    /* A slot counts for at least this in the quarantine, since it has a record and a place too. */
    LEAST_WEIGHT = 128,
    /* What the queues of all threads but the first may hold, besides twice HAFT_QUARANTINE. */
    QUEUES_BUDGET = 8 << 20,
    USES_UNTIL_BUSY = 1000,
    LOCK_COUNT = 32,
};

/* A size's lock guards its slabs and its shared queue. */
static haft_lock locks[LOCK_COUNT] = {[0 ... LOCK_COUNT - 1] = HAFT_LOCK_INIT(HAFT_RANK_HEAP)};
static haft_small_cache shared;

static haft_lock *lock_of(size_t slot_size)
{
    return &locks[slot_size / HAFT_SLAB_GRAIN % LOCK_COUNT];
}

/* The sizes up to 1 KiB share three quarters of HAFT_QUARANTINE, and the rarer ones the rest. This
 * queue gets one of @p parts equal parts of that. */
static bool start_queue(haft_queue *queue, size_t slot_size, uint32_t parts, bool on_budget)
{
    static _Atomic uint64_t budget_used;
    const size_t quarantine = haft_option_value(HAFT_OPTION_QUARANTINE);
    const bool common = slot_size / HAFT_SLAB_GRAIN <= COMMON_SIZES;
    const size_t share = (common ? quarantine / 4 * 3 : quarantine / 4 / 3) / COMMON_SIZES;
    const size_t held = share / parts / haft_max(slot_size, LEAST_WEIGHT);
    const size_t batch_bytes = haft_max(BATCH_BYTES / (common ? 1 : 2) / parts, LEAST_BATCH_BYTES);
    const size_t batch = haft_min(haft_max(batch_bytes / slot_size, 1), LARGEST_BATCH);
    /* The room after a compaction is more than what was moved. */
    const size_t length = 2 * held + 4 * batch;

    const size_t most_bytes = (batch + length) * (slot_size + sizeof(haft_slot));
    if (on_budget && budget_used + most_bytes > QUEUES_BUDGET + 2 * quarantine)
        return false;
    haft_slot *const slots = haft_pages_keep((batch + length) * sizeof *slots);
    if (!slots)
        return false;
    budget_used += on_budget ? most_bytes : 0;
    haft_slot *const start = slots + batch;
    *queue = (haft_queue){start, start,          start,          start,
                          start, start + length, (uint32_t)held, (uint32_t)batch};
    return true;
}

/* The thread's own queue, or else the shared one; NULL without memory for either. */
static haft_queue *queue_to_use(haft_small_cache *cache, size_t slot_size)
{
    haft_queue *const own = haft_queue_of(cache, slot_size);
    if (own->start)
        return own;
    const uint32_t number = haft_this_thread ? haft_this_thread->number : UINT32_MAX;
    if ((number < HAFT_FEW_THREADS || ++cache->shared_uses > USES_UNTIL_BUSY) &&
        start_queue(own, slot_size, number == 0 ? 1 : haft_thread_count(), number != 0))
        return own;
    haft_queue *const common = haft_queue_of(&shared, slot_size);
    return common->start || start_queue(common, slot_size, HAFT_FEW_THREADS, false) ? common : NULL;
}

static bool make_ready(haft_queue *queue, size_t slot_size)
{
    if (queue->ready < queue->ready_end || haft_queue_refill(queue))
        return true;
    queue->ready = queue->start - queue->batch;
    queue->ready_end = queue->ready + haft_slab_take(slot_size, queue->ready, queue->batch);
    return queue->ready < queue->ready_end;
}

char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted)
{
    const size_t slot_size = haft_slot_size(haft_max(wanted->size, 1));
    char *block = NULL;
    haft_lock_take(lock_of(slot_size));
    haft_queue *const queue = queue_to_use(cache, slot_size);
    if (queue && make_ready(queue, slot_size)) {
        if (!haft_slot_is_poison(*queue->ready, slot_size, wanted->created, true))
            haft_slot_check(*queue->ready, wanted->created);
        block = haft_queue_take(queue, wanted);
        haft_queue_prefetch(queue, slot_size);
    }
    haft_lock_drop(lock_of(slot_size));
    return block;
}

/* Gives the slabs all but the newest @p most of the freed slots, and moves those to the start. */
static void compact(haft_queue *queue, size_t slot_size, size_t most)
{
    if (queue->ready_end > queue->start) {
        queue->waiting = queue->ready;
        queue->ready = queue->ready_end = queue->start;
    }
    const size_t count = (size_t)(queue->waiting_end - queue->waiting);
    const size_t kept = haft_min(count, most);
    haft_slab_give(slot_size, queue->waiting, count - kept);
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the queue has been started */
    memmove(queue->start, queue->waiting_end - kept, kept * sizeof *queue->start);
    queue->waiting = queue->start;
    queue->waiting_end = queue->start + kept;
}

static void put(haft_small_cache *cache, haft_slot slot, size_t slot_size, haft_site_id site)
{
    haft_lock_take(lock_of(slot_size));
    haft_queue *const queue = queue_to_use(cache, slot_size);
    if (queue && queue->waiting_end == queue->end)
        compact(queue, slot_size, queue->held + 2 * queue->batch);
    haft_slot only;
    haft_queue_put(queue ?: &(haft_queue){.waiting_end = &only}, slot, slot_size, site, true);
    if (!queue)
        haft_slab_give(slot_size, &only, 1);
    haft_lock_drop(lock_of(slot_size));
}

static void empty(haft_queue *queue, size_t slot_size)
{
    if (!queue->start)
        return;
    compact(queue, slot_size, 0);
    haft_slab_give(slot_size, queue->ready, (size_t)(queue->ready_end - queue->ready));
    queue->ready = queue->ready_end;
}

void haft_small_trim(haft_small_cache *cache)
{
    for (size_t size = HAFT_SLAB_GRAIN; size <= HAFT_SMALL_LIMIT; size += HAFT_SLAB_GRAIN) {
        const size_t slot_size = haft_slot_size(size);
        haft_lock_take(lock_of(slot_size));
        empty(haft_queue_of(cache, slot_size), slot_size);
        empty(haft_queue_of(&shared, slot_size), slot_size);
        haft_slab_trim(slot_size);
        haft_lock_drop(lock_of(slot_size));
    }
}

haft_block_state haft_small_free(haft_small_cache *cache, const haft_slab *slab, char *pointer,
                                 haft_site_id site, haft_block *block)
{
    const haft_block_state state = haft_slab_identify(slab, pointer, block);
    if (state != HAFT_BLOCK_LIVE)
        return state;
    const haft_slot slot = {pointer, haft_slab_record(slab, pointer)};
    const haft_slot_record seen = {
        .state = {{(uint16_t)block->size, (uint8_t)block->mem_class, true, block->created}},
        .number = block->number};
    if (!slot.record || !haft_slot_claim(slot.record, seen))
        return HAFT_BLOCK_FREED;

    const size_t slot_size = slab->slot_size;
    if (!haft_slot_guards_intact(pointer, block->size, slot_size)) {
        const haft_guarded guarded = haft_block_guarded(*block);
        haft_check_guards(&guarded, site);
    }
    put(cache, slot, slot_size, site);
    return HAFT_BLOCK_LIVE;
}
