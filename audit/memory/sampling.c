/* The random numbers, and the map of traced addresses. */
#include "audit/memory/sampling.h"

#include "audit/memory/context.h"
#include "base/launcher.h"
#include "base/pages.h"

static HAFT_THREAD_LOCAL uint64_t random_state;

static uint64_t draw(uint64_t bound)
{
    return haft_mix(random_state += UINT64_C(0x9e3779b97f4a7c15)) % bound;
}

/* A job that does the same in each run must get the same samples, and so the same verdict. So the
 * seed is made of the rank, the size of the thread's first block, and how many threads began with
 * that size before. Threads that may start in either order are mostly alike, or differ in size. */
static uint64_t seed_for(size_t first_size)
{
    static _Atomic uint32_t begun[64];
    const uint32_t earlier = begun[haft_mix(first_size) % HAFT_COUNT_OF(begun)]++;
    return haft_mix(haft_mix((uint64_t)haft_rank() << 32 | earlier) +
                    haft_mix(first_size) % HAFT_COUNT_OF(begun)) |
           1;
}

static bool holds_a_point(size_t bytes)
{
    audit_heap_thread *const self = &audit_heap_self;
    if (!random_state) {
        random_state = seed_for(bytes);
        /* A thread starts at a random place between two points, more likely in a long gap. */
        uint64_t gap;
        do
            gap = AUDIT_ALWAYS_SAMPLED + draw(AUDIT_SAMPLE_INTERVAL);
        while (draw(AUDIT_ALWAYS_SAMPLED + AUDIT_SAMPLE_INTERVAL) >= gap);
        self->until_sample = 1 + draw(gap);
    }
    const bool taken = bytes >= self->until_sample;
    while (bytes >= self->until_sample)
        self->until_sample += AUDIT_ALWAYS_SAMPLED + draw(AUDIT_SAMPLE_INTERVAL + 1);
    self->until_sample -= bytes;
    return taken;
}

bool audit_sample_new(size_t size)
{
    return size >= audit_heap.always_traced || holds_a_point(size);
}

bool audit_sample_grown(size_t untraced_size, size_t size)
{
    if (size >= audit_heap.always_traced)
        return true;
    /* The chance of the added bytes, given that the others had no point. */
    return size > untraced_size && holds_a_point((size - untraced_size) * AUDIT_SAMPLE_INTERVAL /
                                                 (AUDIT_SAMPLE_INTERVAL - untraced_size));
}

bool audit_sample_again(size_t traced_size, size_t size)
{
    return size >= audit_heap.always_traced || size >= traced_size ||
           draw(traced_size < AUDIT_ALWAYS_SAMPLED ? traced_size : AUDIT_SAMPLE_INTERVAL) < size;
}

haft_amount audit_sample_weight(size_t size)
{
    if (size >= audit_heap.always_traced)
        return (haft_amount){(int64_t)size, 1};
    return (haft_amount){AUDIT_SAMPLE_INTERVAL,
                         (int64_t)((AUDIT_SAMPLE_INTERVAL + size / 2) / haft_max(size, 1))};
}

_Atomic(_Atomic(audit_sample_bits *) *) audit_sample_map[AUDIT_MAP_TABLES];

/* For each region that lies wholly inside a block. */
static audit_sample_bits all_set[AUDIT_MAP_WORDS] = {[0 ... AUDIT_MAP_WORDS - 1] = UINT64_MAX};

/* What @p place points to, after giving it @p size zeroed bytes if it had none; or NULL. */
static void *filled(void *place, size_t size)
{
    void *seen = __atomic_load_n((void **)place, __ATOMIC_ACQUIRE);
    void *const fresh = seen ? NULL : haft_pages_keep(size);
    return fresh && __atomic_compare_exchange_n((void **)place, &seen, fresh, false,
                                                __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
               ? fresh
               : seen;
}

static void change_word(audit_sample_bits *word, uint64_t mask, bool traced)
{
    if (traced)
        atomic_fetch_or(word, mask);
    else
        atomic_fetch_and(word, ~mask);
}

/* Only the words at the two ends can be shared with another block. */
static void change_bits(audit_sample_bits *words, size_t first, size_t last, bool traced)
{
    const uint64_t from_first = UINT64_MAX << first % 64, to_last = UINT64_MAX >> (63 - last % 64);
    const size_t apart = last / 64 - first / 64;
    change_word(&words[first / 64], apart ? from_first : from_first & to_last, traced);
    if (!apart)
        return;
    memset((void *)&words[first / 64 + 1], traced ? 0xff : 0, (apart - 1) * sizeof *words);
    change_word(&words[last / 64], to_last, traced);
}

static bool change_region(uintptr_t start, uintptr_t end, bool traced)
{
    _Atomic(audit_sample_bits *) *const table =
        filled(&audit_sample_map[(start >> AUDIT_MAP_TABLE_SHIFT) % AUDIT_MAP_TABLES],
               AUDIT_MAP_REGIONS * sizeof(void *));
    if (!table)
        return false;
    _Atomic(audit_sample_bits *) *const place =
        &table[(start >> AUDIT_MAP_REGION_SHIFT) % AUDIT_MAP_REGIONS];
    const size_t region_size = (size_t)1 << AUDIT_MAP_REGION_SHIFT, offset = start % region_size;
    audit_sample_bits *words = atomic_load(place);
    if (words == all_set || (!words && (!traced || end - start == region_size))) {
        if (end - start == region_size)
            atomic_store(place, traced ? all_set : NULL);
        return true;
    }
    if ((words = filled(place, sizeof all_set)))
        change_bits(words, offset / AUDIT_MAP_GRAIN, (offset + end - start - 1) / AUDIT_MAP_GRAIN,
                    traced);
    return words;
}

void audit_sample_cover(const void *start, size_t size, bool traced)
{
    const uintptr_t end = (uintptr_t)start + size;
    for (uintptr_t at = (uintptr_t)start, next; at < end; at = next) {
        next = haft_min(haft_round_up(at + 1, (size_t)1 << AUDIT_MAP_REGION_SHIFT), end);
        if (!change_region(at, next, traced)) /* without memory for the map, each free must ask */
            audit_heap.sees_every_free = true;
    }
}
