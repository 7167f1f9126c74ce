/* A freed block passes through up to two of four queues:
 *
 *   held       up to HAFT_QUARANTINE bytes of blocks that fit
 *   oversized  in a program's heap, the blocks that do not, until its next large allocation
 *   closed     blocks with guard pages, which keep their addresses and at most one page
 *   gone       a few records whose memory has been released, to explain a second free
 *
 * A write to a held block shows in its poison. Poison would cost too much for an oversized block,
 * and a sampled one must keep its bytes, so for those two a sum of the bytes is compared.
 * Work arrays are held by their own thread instead; see work_arrays.h. */
#include "trmem/large_quarantine.h"

#include "base/backend.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/pages.h"
#include "base/thread.h"
#include "finding/report.h"
#include "trmem/guard_pages.h"
#include "valgrind/annotate.h"

enum {
    GONE_RECORDS = 16,
    /* Besides the newest oversized block, this much of older ones is held. */
    OVERSIZED_BYTES = 8 << 20,
    /* glibc always unmaps a block of this size, so giving up its pages costs nothing more. */
    DISCARDED_SIZE = 32 << 20,
    /* What the sum covers of most blocks; see is_chosen. */
    WATCHED_HEAD = 1024,
};

typedef struct queue {
    haft_large *oldest, *newest;
    _Atomic uint64_t weight;
} queue;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_LEAF);
static queue held, oversized, closed, gone;
static atomic_bool ended;

uint64_t haft_large_quarantine_limit(void)
{
    return haft_peek(&ended) ? 0 : haft_option_value(HAFT_OPTION_QUARANTINE);
}

/* malloc gives threads arenas of their own, and a thread that runs alone for a while fills the
 * quarantine from its arena, which then stays that large. So with many threads less is held. */
static uint64_t held_limit(void)
{
    return haft_large_quarantine_limit() * HAFT_FEW_THREADS /
           haft_max(haft_thread_count(), HAFT_FEW_THREADS);
}

static uint64_t weight_of(const haft_large *record)
{
    if (record->state == HAFT_LARGE_GONE)
        return 1;
    return record->edge ? haft_guard_pages_weight(record) : record->allocated + sizeof *record;
}

static void push(queue *into, haft_large *record)
{
    record->weight = weight_of(record);
    haft_lock_take(&lock);
    *(into->oldest ? &into->newest->next_in_queue : &into->oldest) = record;
    into->newest = record;
    haft_poke(&into->weight, haft_peek(&into->weight) + record->weight);
    haft_lock_drop(&lock);
}

/* The oldest record, if the queue weighs more than @p limit. */
static haft_large *pop_above(queue *from, uint64_t limit)
{
    if (haft_peek(&from->weight) <= limit)
        return NULL;
    haft_lock_take(&lock);
    haft_large *const record = haft_peek(&from->weight) > limit ? from->oldest : NULL;
    if (record) {
        from->oldest = record->next_in_queue;
        haft_poke(&from->weight, haft_peek(&from->weight) - record->weight);
    }
    haft_lock_drop(&lock);
    return record;
}

static void add_bytes(const void *start, size_t size, void *total)
{
    typedef uint64_t two_words __attribute__((vector_size(16), may_alias, aligned(1)));
    const unsigned char *at = start, *const end = at + size;
    two_words sums = {0};
    for (; at + 4 * sizeof sums <= end; at += 4 * sizeof sums) {
        const two_words *const line = (const two_words *)at;
        sums += (line[0] + line[1]) + (line[2] + line[3]);
    }
    uint64_t sum = sums[0] + sums[1];
    while (at < end)
        sum += *at++;
    *(uint64_t *)total += sum;
}

static uint64_t sum_of(const haft_large *record)
{
    const size_t size =
        record->is_watched_whole ? record->size : haft_min(record->size, WATCHED_HEAD);
    uint64_t sum = 0;
    if (size >= DISCARDED_SIZE)
        haft_pages_each_resident(haft_large_start(record), size, add_bytes, &sum);
    else
        add_bytes(haft_large_start(record), size, &sum);
    return sum;
}

/* Summing a work array takes as long as filling it. But a program repeats its mistakes, so it is
 * enough to watch the whole of the first, second, fourth, eighth... block from each site. */
static bool is_chosen(haft_site_id site)
{
    static _Atomic uint32_t frees[1024];
    _Atomic uint32_t *const count = &frees[site % HAFT_COUNT_OF(frees)];
    haft_poke(count, haft_peek(count) + 1);
    return haft_is_power_of_two(haft_peek(count));
}

bool haft_large_check_freed(haft_large *record, haft_site_id found)
{
    if (record->state != HAFT_LARGE_HELD || record->edge)
        return false;
    const haft_guarded block = haft_block_guarded(haft_large_block(record));
    if (record->is_work_array && haft_work_array_is_untouched(record))
        return false;
    if (record->is_work_array) /* the rest of it is as the program left it */
        memset(block.start + HAFT_WORK_ARRAY_POISON, HAFT_POISON,
               block.size - HAFT_WORK_ARRAY_POISON);
    if (!record->is_summed) {
        const bool damaged = haft_check_poison(&block, 0, found);
        haft_tool_forbid(block.start - block.front, haft_large_extent(record));
        return damaged;
    }
    const uint64_t before = record->sum;
    if ((record->sum = sum_of(record)) == before)
        return false;
    if (haft_damage_hook)
        haft_damage_hook(block.created, HAFT_EDGE_NONE);
    haft_report_misuse(NULL, "write-after-free", block.kind,
                       HAFT_CLUES(haft_clue_at("created", block.created),
                                  haft_clue_at("freed", block.freed), haft_clue_at("found", found)),
                       "%p: written within its %zu bytes", (void *)block.start, block.size);
    return true;
}

static void release_memory(const haft_large *record)
{
    char *const start = haft_large_start(record), *const base = start - record->lead;
    haft_tool_allow(base, record->allocated);
    if (record->edge) {
        haft_guard_pages_unmap(record);
        return;
    }
    if (record->is_work_array) /* or its old pointers would hide leaks, from a later block */
        memset(start, HAFT_POISON, record->size);
    /* The program may read these bytes in a later block, and must not find haft's pattern. */
    if (haft_large_host.cover && !record->guards_are_protected) {
        memset(start - record->front, 0, record->front);
        memset(start + record->size, 0, record->back);
    }
    haft_tool_show_wrapper(base, record->allocated);
    haft_raw_free(base);
}

static void forget_above(uint64_t limit)
{
    for (haft_large *record; (record = pop_above(&gone, limit)); haft_large_record_free(record))
        haft_large_map_remove(record);
}

static void release(haft_large *record, bool remembered)
{
    haft_large_cover(record, false);
    /* Its start stays covered, so that a second free is seen. */
    if (haft_large_host.cover)
        haft_large_host.cover(haft_large_start(record), 1, true);
    haft_large_map_set_gone(record);
    release_memory(record);
    if (remembered) {
        push(&gone, record);
        forget_above(haft_large_quarantine_limit() ? GONE_RECORDS : 0);
    } else {
        haft_large_map_remove(record);
        haft_large_record_free(record);
    }
}

bool haft_large_find_gone(const void *address, haft_block *block)
{
    bool found = false;
    haft_lock_take(&lock);
    for (const haft_large *each = gone.oldest; each;
         each = each == gone.newest ? NULL : each->next_in_queue)
        if ((uintptr_t)address - (uintptr_t)haft_large_start(each) < each->size) {
            *block = haft_large_block(each);
            found = true;
        }
    haft_lock_drop(&lock);
    return found;
}

static void release_above(queue *from, uint64_t limit, haft_site_id found)
{
    for (haft_large *record; (record = pop_above(from, limit));) {
        haft_large_check_freed(record, found);
        release(record, from == &oversized || haft_large_host.cover);
    }
}

void haft_large_make_way(haft_site_id found)
{
    release_above(&oversized, 0, found);
}

/* Returns false if the thread's share is too small for it. */
static bool hold_work_array(haft_work_arrays *own, haft_large *record)
{
    if (!haft_work_array_fits(&(haft_work_arrays){0}, record))
        return false;
    /* The share shrinks whenever another thread starts, so it may not fit even alone by now. */
    while (own->count && !haft_work_array_fits(own, record)) {
        haft_large *const oldest = haft_work_array_take(own, 0);
        haft_large_check_freed(oldest, record->freed);
        release(oldest, false);
    }
    haft_work_array_hold(own, record);
    return true;
}

void haft_large_drain(bool last)
{
    if (last)
        atomic_store(&ended, true);
    release_above(&held, 0, HAFT_SITE_UNKNOWN);
    release_above(&closed, 0, HAFT_SITE_UNKNOWN);
    forget_above(0);
}

/* A huge block is held without its pages, and only where address space is free. */
static bool can_hold_oversized(const haft_large *record)
{
    return haft_large_host.stands_in && haft_large_quarantine_limit() &&
           (record->size < DISCARDED_SIZE ||
            (haft_address_space_limit() == UINT64_MAX &&
             haft_pages_discard(haft_large_start(record), record->size)));
}

static void watch(haft_large *record, bool fits)
{
    char *const start = haft_large_start(record);
    record->held = start - record->lead;
    if (fits && !haft_large_host.cover) {
        record->is_work_array =
            haft_work_array_note_free(record->created, record->size, record->number);
        memset(start, HAFT_POISON, record->is_work_array ? HAFT_WORK_ARRAY_POISON : record->size);
    } else {
        record->is_summed = true;
        record->is_watched_whole = is_chosen(record->created);
        record->sum = sum_of(record);
    }
}

static void retire_with_guard_pages(haft_large *record)
{
    const uint64_t limit = haft_large_quarantine_limit() ? haft_guard_pages_held_limit() : 0;
    haft_tool_block_freed(haft_large_start(record), record->size);
    haft_guard_pages_close(record);
    if (weight_of(record) > limit) {
        release(record, true);
        return;
    }
    push(&closed, record);
    release_above(&closed, limit, HAFT_SITE_UNKNOWN);
}

void haft_large_retire(haft_work_arrays *own, haft_large *record)
{
    if (record->edge) {
        retire_with_guard_pages(record);
        return;
    }
    const haft_site_id site = record->freed;
    char *const start = haft_large_start(record);
    const bool fits = weight_of(record) <= haft_large_quarantine_limit();
    const bool holds = !record->block_is_protected && (fits || can_hold_oversized(record));
    if (holds)
        watch(record, fits);
    haft_tool_block_freed(start, record->size);
    if (!holds) {
        release(record, true);
    } else if (record->is_work_array && hold_work_array(own, record)) {
        return;
    } else if (fits) {
        const uint64_t weight = weight_of(record); /* another thread may release it next */
        push(&held, record);
        release_above(&held, haft_max(held_limit(), weight), site);
    } else {
        release_above(&oversized, OVERSIZED_BYTES, site);
        push(&oversized, record);
    }
}
