/* Sorting a million items would cost more than all the rest of an audit. But a census comes page by
 * page, already in order within each. So it is cut into runs that rise within one aligned region,
 * and only the runs are sorted. Handles need no order: their low bits are a slot's number, and
 * index an array. */
#include "finding/leak_index.h"

#include "base/pages.h"

enum {
    REGION_BITS = 15,
    FILTER_BITS = 1 << 20,
};

typedef struct haft_leak_run {
    uintptr_t region;
    uint32_t first, count; /* in the items; after merge_runs, in by_address */
} run;

static uintptr_t start_of(const haft_leak_index *index, uint32_t item)
{
    return (uintptr_t)index->items[item].address;
}

/* A pointer to a block's end keeps it too: the top of a fiber's stack, or C++'s new T[0]. */
static size_t extent_of(const haft_leak *item)
{
    return haft_max(item->size + (item->handle == 0), 1);
}

bool haft_leak_index_open(haft_leak_index *index, const haft_leaks *leaks)
{
    *index = (haft_leak_index){.items = leaks->items, .count = (uint32_t)leaks->count};
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    uint64_t handle_tops = 0;
    for (const haft_leak *item = leaks->items; item < leaks->items + leaks->count; item++) {
        lowest = haft_min(lowest, (uintptr_t)item->address);
        highest = haft_max(highest, (uintptr_t)item->address + extent_of(item));
        handle_tops |= (uint64_t)(item->handle != 0) << (item->handle >> HAFT_HANDLE_TOP_SHIFT);
    }
    index->lowest = lowest;
    index->span = highest - lowest;
    index->handle_tops = handle_tops;

    /* The most that can be needed. What is not touched costs nothing. */
    const size_t room = leaks->capacity, chains = handle_tops ? room : 0;
    index->mapped_size =
        FILTER_BITS / 8 + room * (sizeof(run) + sizeof(uint32_t)) + 2 * chains * sizeof(uint32_t);
    if (!(index->filter = haft_pages_grow(NULL, 0, index->mapped_size)))
        return false;
    index->runs = (run *)&index->filter[FILTER_BITS / 64];
    index->by_address = (uint32_t *)&index->runs[room];
    index->first_with_bits = &index->by_address[room];
    index->next_with_bits = &index->first_with_bits[chains];
    index->handle_mask = (uint32_t)room - 1;
    return true;
}

void haft_leak_index_close(haft_leak_index *index)
{
    haft_pages_unmap(index->filter, index->mapped_size);
}

/* A Shell sort, since qsort calls malloc, which may be what is being audited. */
#define SORT(array, count, KEY)                                                          \
    for (size_t gap = (count); gap > 1;) {                                               \
        gap = gap < 5 ? 1 : gap * 5 / 11;                                                \
        for (size_t next = gap, at; next < (count); next++) {                            \
            const __typeof__(*(array)) moved = (array)[next];                            \
            for (at = next; at >= gap && KEY((array)[at - gap]) > KEY(moved); at -= gap) \
                (array)[at] = (array)[at - gap];                                         \
            (array)[at] = moved;                                                         \
        }                                                                                \
    }
#define START_OF_RUN(each) ((each).region)
#define START_OF_ITEM(item) start_of(index, item)

static void cut_into_runs(haft_leak_index *index)
{
    run *last = NULL;
    for (uint32_t item = 0; item < index->count; item++) {
        const uintptr_t region = start_of(index, item) >> REGION_BITS;
        if (!last || region != last->region || start_of(index, item) < start_of(index, item - 1)) {
            last = &index->runs[index->run_count++];
            *last = (run){region, item, 0};
        }
        last->count++;
    }
    SORT(index->runs, index->run_count, START_OF_RUN)
}

/* Lists the items by address, and leaves one run for each region. */
static void merge_runs(haft_leak_index *index)
{
    run *const runs = index->runs;
    uint32_t regions = 0, listed = 0;
    for (uint32_t begin = 0, end; begin < index->run_count; begin = end) {
        const uint32_t first = listed;
        for (end = begin; end < index->run_count && runs[end].region == runs[begin].region; end++)
            for (uint32_t i = 0; i < runs[end].count; i++)
                index->by_address[listed++] = runs[end].first + i;
        if (end - begin > 1)
            SORT(&index->by_address[first], listed - first, START_OF_ITEM)
        runs[regions++] = (run){runs[begin].region, first, listed - first};
    }
    index->run_count = regions;
}

/* Of a region's items, the last reaches furthest. */
static void fill_filter(haft_leak_index *index)
{
    for (const run *each = index->runs; each < index->runs + index->run_count; each++) {
        const uint32_t last = index->by_address[each->first + each->count - 1];
        const uintptr_t end = start_of(index, last) + extent_of(&index->items[last]);
        const uintptr_t regions = haft_min((end >> REGION_BITS) - each->region + 1, FILTER_BITS);
        for (uintptr_t region = each->region; region < each->region + regions; region++)
            index->filter[region % FILTER_BITS / 64] |= UINT64_C(1) << region % 64;
    }
}

/* The last run of a region that is not above @p region. */
static const run *run_at(haft_leak_index *index, uintptr_t region)
{
    const run *low = &index->runs[index->latest_run];
    if (low->region == region)
        return low;
    low = index->runs;
    for (uint32_t count = index->run_count; count > 1; count -= count / 2)
        low = low[count / 2].region <= region ? low + count / 2 : low;
    index->latest_run = (uint32_t)(low - index->runs);
    return low;
}

static bool contains(const haft_leak_index *index, uint32_t item, uintptr_t address)
{
    return address - start_of(index, item) < extent_of(&index->items[item]);
}

uint32_t haft_item_at(haft_leak_index *index, uintptr_t address)
{
    if (index->run_count == 0) {
        cut_into_runs(index);
        merge_runs(index);
        fill_filter(index);
    }
    const uintptr_t region = address >> REGION_BITS;
    if (!(index->filter[region % FILTER_BITS / 64] >> region % 64 & 1))
        return HAFT_NO_ITEM;
    const run *const found = run_at(index, region);
    const uint32_t *low = &index->by_address[found->first];

    /* In a region that is full of equal items, this guess or its neighbour is right. */
    const uint64_t offset = address & ((1U << REGION_BITS) - 1);
    const uint32_t guess = (uint32_t)(offset * found->count >> REGION_BITS);
    for (uint32_t at = guess - (guess > 0); at <= guess + 1 && at < found->count; at++)
        if (start_of(index, low[at]) == address)
            return low[at];

    for (uint32_t count = found->count; count > 1; count -= count / 2)
        low = start_of(index, low[count / 2]) <= address ? low + count / 2 : low;
    /* The item may have begun in an earlier region. The first begins at `lowest`. */
    if (start_of(index, *low) > address)
        low--;
    return contains(index, *low, address) ? *low : HAFT_NO_ITEM;
}

/* Tables of one size use the same slot numbers, which the top bits spread again. */
static uint32_t *chain_of(const haft_leak_index *index, uint32_t handle)
{
    const uint32_t slot_bits = 20, offset = (uint32_t)haft_mix(handle >> slot_bits);
    return &index->first_with_bits[(handle + offset) & index->handle_mask];
}

uint32_t haft_item_with_handle(haft_leak_index *index, uint32_t handle)
{
    for (uint32_t item = 0; !index->chained && item < index->count; item++) {
        if (!index->items[item].handle)
            continue;
        uint32_t *const chain = chain_of(index, index->items[item].handle);
        index->next_with_bits[item] = *chain;
        *chain = item + 1;
    }
    index->chained = true;
    uint32_t link = *chain_of(index, handle);
    while (link && index->items[link - 1].handle != handle)
        link = index->next_with_bits[link - 1];
    return link ? link - 1 : HAFT_NO_ITEM;
}
