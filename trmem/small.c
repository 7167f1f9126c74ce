/* The rare cases of small blocks: a queue that is new, empty or full, and damage. */
#include "trmem/small.h"

#include "base/options.h"
#include "base/pages.h"

enum {
    COMMON_SIZES = 64, /* a quarter of all */
    LARGEST_BATCH = 128,
    BATCH_BYTES = 16 << 10,
    /* A slot counts for at least this in the quarantine, since it has a record and a place too. */
    LEAST_WEIGHT = 128,
};

/* The sizes up to 1 KiB share three quarters of HAFT_QUARANTINE, and the rarer ones the rest. */
static bool start_queue(haft_queue *queue, size_t slot_size)
{
    const size_t batch = haft_min(BATCH_BYTES / slot_size, LARGEST_BATCH);
    const size_t quarter = haft_option_value(HAFT_OPTION_QUARANTINE) / 4;
    const size_t share = slot_size / HAFT_SLAB_GRAIN <= COMMON_SIZES ? 3 * quarter / COMMON_SIZES
                                                                     : quarter / 3 / COMMON_SIZES;
    const size_t held = share / haft_max(slot_size, LEAST_WEIGHT);
    /* The room after a compaction is more than what was moved. */
    const size_t length = 2 * held + 4 * batch;
    haft_slot *const slots = haft_pages_keep((batch + length) * sizeof *slots);
    if (!slots)
        return false;
    haft_slot *const start = slots + batch;
    *queue = (haft_queue){start, start,          start,          start,
                          start, start + length, (uint32_t)held, (uint32_t)batch};
    return true;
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
    haft_queue *const queue = haft_queue_of(cache, slot_size);
    if ((!queue->start && !start_queue(queue, slot_size)) || !make_ready(queue, slot_size))
        return NULL;
    if (!haft_slot_is_poison(queue->ready->block, slot_size, true))
        haft_slot_check(*queue->ready, wanted->created);
    return haft_queue_take(queue, wanted);
}

/* Gives the slabs what the thread will not need soon, and moves the rest to the start. */
static void compact(haft_queue *queue, size_t slot_size)
{
    if (queue->ready_end > queue->start) {
        queue->waiting = queue->ready;
        queue->ready = queue->ready_end = queue->start;
    }
    const size_t count = (size_t)(queue->waiting_end - queue->waiting);
    const size_t kept = haft_min(count, queue->held + 2 * queue->batch);
    if (count > kept)
        haft_slab_give(slot_size, queue->waiting, count - kept);
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the queue has been started */
    memmove(queue->start, queue->waiting_end - kept, kept * sizeof *queue->start);
    queue->waiting = queue->start;
    queue->waiting_end = queue->start + kept;
}

static void put(haft_queue *queue, haft_slot slot, size_t slot_size, haft_site_id site)
{
    if (!queue->start && !start_queue(queue, slot_size)) {
        haft_slot only;
        haft_queue_put(&(haft_queue){.waiting_end = &only}, slot, slot_size, site, true);
        haft_slab_give(slot_size, &only, 1);
        return;
    }
    if (queue->waiting_end == queue->end)
        compact(queue, slot_size);
    haft_queue_put(queue, slot, slot_size, site, true);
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
        const haft_guarded guarded = haft_slot_guarded(block, slot_size);
        haft_check_guards(&guarded, site);
    }
    put(haft_queue_of(cache, slot_size), slot, slot_size, site);
    return HAFT_BLOCK_LIVE;
}
