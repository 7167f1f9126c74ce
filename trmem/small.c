/* The rare cases of small blocks: a queue that is new, empty or full, damage, and racing frees. */
#include "trmem/small.h"

#include "base/options.h"
#include "base/pages.h"
#include "finding/misuse.h"

enum {
    LARGEST_BATCH = 128,
    BATCH_BYTES = 16 << 10,
    /* A slot counts for at least this in the quarantine, since it has a record and a place too. */
    LEAST_WEIGHT = 128,
};

/* Each size has an equal share of HAFT_QUARANTINE. */
static bool start_queue(haft_queue *queue, size_t slot_size)
{
    const size_t batch = haft_min(BATCH_BYTES / slot_size, LARGEST_BATCH);
    const size_t held = haft_option_value(HAFT_OPTION_QUARANTINE) / HAFT_SIZE_CLASSES /
                        haft_max(slot_size, LEAST_WEIGHT);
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

static bool is_held_by(const haft_small_cache *cache, haft_slot slot)
{
    const haft_slot_record *const record = slot.record;
    if (haft_likely(record->holder == cache->holder))
        return true;
    haft_report_misuse(
        &(haft_misuse){"double-free",
                       HAFT_BLOCK_KIND,
                       {{"freed", record->live ? HAFT_SITE_UNKNOWN : record->freed},
                        {"created", record->live ? HAFT_SITE_UNKNOWN : record->created}}},
        "%p: two threads freed it at once", (void *)slot.block);
    return false;
}

static bool make_ready(const haft_small_cache *cache, haft_queue *queue, size_t slot_size)
{
    if (queue->ready < queue->ready_end || haft_queue_ripen(queue))
        return true;
    queue->ready = queue->start - queue->batch;
    queue->ready_end =
        queue->ready + haft_slab_take(slot_size, cache->holder, queue->ready, queue->batch);
    return queue->ready < queue->ready_end;
}

char *haft_small_allocate(haft_small_cache *cache, const haft_block *wanted)
{
    const size_t slot_size = haft_slot_size(haft_max(wanted->size, 1));
    haft_queue *const queue = haft_queue_of(cache, slot_size);
    if (!queue->start && !start_queue(queue, slot_size))
        return NULL;
    for (; make_ready(cache, queue, slot_size); queue->ready++) {
        if (!is_held_by(cache, *queue->ready))
            continue;
        if (!haft_slot_is_poison(queue->ready->block, slot_size))
            haft_slot_check(*queue->ready, wanted->created);
        return haft_queue_take(queue, wanted);
    }
    return NULL;
}

/* Gives the slabs what the thread will not need soon, and moves the rest to the start. */
static void compact(const haft_small_cache *cache, haft_queue *queue, size_t slot_size)
{
    if (queue->ready_end > queue->start) {
        queue->waiting = queue->ready;
        queue->ready = queue->ready_end = queue->start;
    }
    const size_t count = (size_t)(queue->waiting_end - queue->waiting);
    const size_t kept = haft_min(count, queue->held + 2 * queue->batch);
    size_t given = 0;
    for (const haft_slot *each = queue->waiting; each < queue->waiting_end - kept; each++)
        if (is_held_by(cache, *each))
            queue->waiting[given++] = *each;
    if (given)
        haft_slab_give(slot_size, queue->waiting, given);
    memmove(queue->start, queue->waiting_end - kept, kept * sizeof *queue->start);
    queue->waiting = queue->start;
    queue->waiting_end = queue->start + kept;
}

void haft_small_free(haft_small_cache *cache, const haft_slab *slab, char *block, haft_site_id site)
{
    const size_t slot_size = slab->slot_size;
    const haft_slot slot = {block, haft_slab_record(slab, block)};
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a live block has a record */
    if (!haft_slot_guards_intact(block, slot.record->size, slot_size))
        haft_slot_check(slot, site);

    haft_queue *const queue = haft_queue_of(cache, slot_size);
    if (!queue->start && !start_queue(queue, slot_size)) {
        haft_slot only;
        haft_queue_put(&(haft_queue){.waiting_end = &only}, slot, slot_size, cache->holder, site);
        haft_slab_give(slot_size, &only, 1);
        return;
    }
    if (queue->waiting_end == queue->end)
        compact(cache, queue, slot_size);
    haft_queue_put(queue, slot, slot_size, cache->holder, site);
}

void haft_small_settle(haft_small_cache *cache)
{
    for (haft_queue *queue = cache->queues; queue < cache->queues + HAFT_SIZE_CLASSES; queue++) {
        /* The ready slots may adjoin the waiting ones, so both close up towards that border. */
        haft_slot *first = queue->ready_end, *end = queue->waiting;
        for (const haft_slot *each = queue->ready_end; each != queue->ready;)
            if (is_held_by(cache, *--each))
                *--first = *each;
        for (const haft_slot *each = queue->waiting; each != queue->waiting_end; each++)
            if (is_held_by(cache, *each))
                *end++ = *each;
        queue->ready = first;
        queue->waiting_end = end;
    }
}
