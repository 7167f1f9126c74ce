/* While a cache has a partner, its inbox is a lane: a ring with one writer and one reader. The
 * partner adds an outbox of handles at the tail, and the owner makes entries of those at the head.
 * While it has fewer than HAFT_LANE_SLACK, the owner takes slots from the pool instead, so that
 * the two do not work on the same lines.
 *
 * Other threads count the live objects by the length that was last reported. So whichever side
 * would take the length further from that than HAFT_LANE_DRIFT takes the lock, and reports it. */
#include "handlemem/lane.h"

#include "handlemem/pool.h"

bool haft_lane_send(haft_cache *owner, const uint64_t *words, uint32_t count)
{
    const size_t longest =
        haft_min(haft_peek(&owner->lane_reported) + HAFT_LANE_DRIFT, HAFT_LANE_LENGTH);
    const uint32_t tail = haft_peek(&owner->tail);
    if (tail + count - owner->head_seen > longest) {
        /* Acquire: pairs with the release in receive. */
        owner->head_seen = atomic_load_explicit(&owner->head, memory_order_acquire);
        if (tail + count - owner->head_seen > longest)
            return false;
    }
    for (uint32_t done = 0; done < count;) {
        const uint32_t at = (tail + done) % HAFT_LANE_LENGTH;
        haft_handle *const to = &owner->inbox[at];
        const uint64_t *const from = &words[done];
        if (haft_min(count - done, HAFT_LANE_LENGTH - at) < HAFT_HANDLES_IN_LINE) {
            *to = (haft_handle)*from;
            done++;
            continue;
        }
        for (size_t i = 0; i < HAFT_HANDLES_IN_LINE; i++) /* of fixed length, to be vectorised */
            to[i] = (haft_handle)from[i];
        __builtin_prefetch(&owner->inbox[(at + 2 * HAFT_OUTBOX_ENTRIES) % HAFT_LANE_LENGTH], 1);
        done += HAFT_HANDLES_IN_LINE;
    }
    /* Release: pairs with haft_cache_lane_length. */
    atomic_store_explicit(&owner->tail, tail + count, memory_order_release);
    return true;
}

bool haft_lane_try_send(haft_table *table, haft_cache *cache)
{
    uint64_t *const words = cache->outbox;
    const uint32_t count = haft_outbox_count(cache);
    uint32_t done = 0;
    while (done < count) {
        haft_cache *const owner = haft_cache_owning(table, words[done]);
        if (owner->partner != cache)
            break;
        const uint32_t run = haft_run_of_one_owner(words + done, count - done);
        if (!haft_lane_send(owner, words + done, run))
            break;
        done += run;
    }
    if (done > 0 && done < count)
        memmove(words, words + done, (count - done) * sizeof *words);
    haft_outbox_set_count(cache, count - done);
    cache->slots -= done;
    return done == count;
}

/* How many of the @p length handles the owner takes next. They do not wrap round the ring. */
static uint32_t next_run(const haft_cache *cache, uint32_t length, size_t wanted)
{
    const uint32_t to_end = HAFT_LANE_LENGTH - haft_peek(&cache->head) % HAFT_LANE_LENGTH;
    return (uint32_t)haft_min(haft_min(wanted, HAFT_OUTBOX_ENTRIES), haft_min(length, to_end));
}

static void advance(haft_cache *cache, uint32_t length, uint32_t taken)
{
    /* Release: pairs with the acquire in haft_lane_send. */
    atomic_store_explicit(&cache->head, haft_peek(&cache->head) + taken, memory_order_release);
    cache->slots += (int64_t)cache->lane_counted - length;
    cache->lane_counted = length - taken;
}

/* The states need no look: nobody can have overwritten a partner's claim. They stay claimed until
 * the next allocation. Their lines are with the partner, and are all asked for at once. */
static bool receive(const haft_table *table, haft_cache *cache, uint32_t length)
{
    const uint32_t count = next_run(cache, length, length);
    const haft_table_view view = table->view;
    const uint64_t owner = cache->owner;
    const haft_handle *const handles = &cache->inbox[haft_peek(&cache->head) % HAFT_LANE_LENGTH];
    haft_cache_entry *const entries = &cache->entries[cache->bottom - count];
    for (size_t i = 0; i < count; i++) {
        haft_state *const state = haft_view_state(&view, handles[i]);
        entries[i] = (haft_cache_entry){owner | handles[i], (uint64_t *)state};
        __builtin_prefetch((const void *)state, 1);
    }
    advance(cache, length, count);
    haft_cache_adopt(cache, count);
    return count > 0;
}

/* The lane's length, or 0 if it is not to be read now without the lock. */
static uint32_t length_at_hand(const haft_cache *cache)
{
    if (!cache->partner || haft_cache_top(cache) != cache->bottom)
        return 0;
    const uint32_t length = haft_cache_lane_length(cache);
    const bool drifts =
        length + HAFT_LANE_DRIFT < haft_peek(&cache->lane_reported) + HAFT_OUTBOX_ENTRIES;
    return length < HAFT_LANE_SLACK || drifts ? 0 : length;
}

bool haft_lane_try_receive(const haft_table *table, haft_cache *cache)
{
    const uint32_t length = length_at_hand(cache);
    return length && receive(table, cache, length);
}

size_t haft_lane_allocate(const haft_table *table, haft_cache *cache, size_t count,
                          haft_handle *handles, void **objects)
{
    const uint32_t length = length_at_hand(cache), most = next_run(cache, length, count);
    if (most == 0)
        return 0;
    const haft_table_view view = table->view;
    const uint64_t base = cache->owner + view.generation_step;
    const uint64_t limit = haft_word_load(&cache->view.limit);
    const haft_handle *const lane = &cache->inbox[haft_peek(&cache->head) % HAFT_LANE_LENGTH];
    for (size_t i = 0; i < most; i++)
        __builtin_prefetch(haft_view_state(&view, lane[i]), 1);
    size_t done = 0;
    for (uint64_t word; done < most && haft_likely((word = base + lane[done]) < limit); done++) {
        haft_state *const state = haft_view_state(&view, (haft_handle)word);
        /* Release: pairs with haft_reference_get. */
        atomic_store_explicit(state, word, memory_order_release);
        handles[done] = (haft_handle)word;
        if (objects)
            objects[done] = (char *)state - view.state_offset;
    }
    advance(cache, length, (uint32_t)done);
    cache->slots += (int64_t)done;
    haft_cache_move_top(cache, (uint64_t)done << 32);
    haft_cache_note_peak(cache);
    return done;
}

bool haft_lane_receive(const haft_table *table, haft_cache *cache)
{
    return receive(table, cache, haft_cache_lane_length(cache));
}

void haft_lane_empty(haft_table *table, haft_cache *owner)
{
    uint32_t head = haft_peek(&owner->head);
    for (; head != haft_peek(&owner->tail); head++) {
        const uint64_t word = owner->owner | owner->inbox[head % HAFT_LANE_LENGTH];
        haft_pool_give(table, &word, 1);
        table->central.out--;
    }
    haft_poke(&owner->head, head);
}
