/* Follows pointers and handles between the items of a census, as a garbage collector marks. A root
 * claims all that it leads to, and every item is searched once. To find what is reachable, the
 * caller's ranges are the one root. To find which leaks are only the consequence of others, each
 * item not yet claimed becomes a root, and claims earlier roots too; of a cycle one member stays.
 */
#include "finding/leaks.h"

#include "base/pages.h"
#include "valgrind/annotate.h"

#include <stdalign.h>

enum {
    /* A longer leak is data. Its tail could only move another leak under it. */
    LEAK_SEARCH_LIMIT = 1 << 20,
    /* From this size it pays to ask which pages were ever written. */
    SPARSE_SIZE = 1 << 20,
    PREFETCH_DISTANCE = 16, /* items */
    WORDS_AT_ONCE = 256,
    REGION_BITS = 15,
    FILTER_BITS = 1 << 20,
    HANDLE_TOP_SHIFT = 26,
};

#define NO_ITEM UINT32_MAX
#define UNCLAIMED UINT32_MAX
#define REACHABLE (UINT32_MAX - 1)

typedef struct run {
    uintptr_t region;
    uint32_t first, count; /* in the items; after merge_runs, in by_address */
} run;

typedef struct search {
    const haft_leak *items;
    uint32_t count;
    uint32_t *roots;
    uint32_t *stack; /* of items that are claimed and not yet searched */
    size_t depth;
    uint32_t root;
    const haft_marker *marker;
    bool keeps_claimed; /* when the census is filtered afterwards */
    bool watched;       /* by a memory checker */

    /* What rules out most words. The indices below are filled in once a word has passed these. */
    uintptr_t lowest, span;
    uint64_t handle_tops; /* bit n: some handle's top six bits are n */

    /* A bit for each region that an item or the marker's memory reaches into. Most pointers of a
     * program with pools of its own, or of a sampled heap, lead elsewhere. */
    uint64_t *filter;
    run *runs; /* by rising address */
    uint32_t run_count, latest_run;
    uint32_t *by_address;

    uint32_t *first_with_bits, *next_with_bits; /* chains by a handle's low bits; items from 1 */
    uint32_t handle_mask;
    bool chained;

    size_t mapped_size; /* of all arrays but `roots`, from `filter` on */
} search;

static uintptr_t start_of(const search *state, uint32_t item)
{
    return (uintptr_t)state->items[item].address;
}

/* A pointer to a block's end keeps it too: the top of a fiber's stack, or C++'s new T[0]. */
static size_t extent_of(const haft_leak *item)
{
    return haft_max(item->size + (item->handle == 0), 1);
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
#define START_OF_ITEM(item) start_of(state, item)

/* Sorting a million items would cost more than all the rest of an audit. But a census comes page by
 * page, already in order within each. So it is cut into runs that rise within one aligned region,
 * and only the runs are sorted. */
static void cut_into_runs(search *state)
{
    run *last = NULL;
    for (uint32_t item = 0; item < state->count; item++) {
        const uintptr_t region = start_of(state, item) >> REGION_BITS;
        if (!last || region != last->region || start_of(state, item) < start_of(state, item - 1)) {
            last = &state->runs[state->run_count++];
            *last = (run){region, item, 0};
        }
        last->count++;
    }
    SORT(state->runs, state->run_count, START_OF_RUN)
}

/* Lists the items by address, and leaves one run for each region. */
static void merge_runs(search *state)
{
    run *const runs = state->runs;
    uint32_t regions = 0, listed = 0;
    for (uint32_t begin = 0, end; begin < state->run_count; begin = end) {
        const uint32_t first = listed;
        for (end = begin; end < state->run_count && runs[end].region == runs[begin].region; end++)
            for (uint32_t i = 0; i < runs[end].count; i++)
                state->by_address[listed++] = runs[end].first + i;
        if (end - begin > 1)
            SORT(&state->by_address[first], listed - first, START_OF_ITEM)
        runs[regions++] = (run){runs[begin].region, first, listed - first};
    }
    state->run_count = regions;
}

static void add_to_filter(const void *start, size_t size, void *argument)
{
    search *const state = argument;
    const uintptr_t first = (uintptr_t)start >> REGION_BITS;
    const uintptr_t last = ((uintptr_t)start + size + HAFT_ELEMENT_BEFORE) >> REGION_BITS;
    for (uintptr_t region = first; region <= last && region < first + FILTER_BITS; region++)
        state->filter[region % FILTER_BITS / 64] |= UINT64_C(1) << region % 64;
}

static inline bool passes(const uint64_t *filter, uintptr_t address)
{
    const uintptr_t region = address >> REGION_BITS;
    return filter[region % FILTER_BITS / 64] >> region % 64 & 1;
}

static void index_by_address(search *state)
{
    cut_into_runs(state);
    merge_runs(state);
    /* Of a region's items, the last reaches furthest. */
    for (const run *each = state->runs; each < state->runs + state->run_count; each++) {
        const haft_leak *const last =
            &state->items[state->by_address[each->first + each->count - 1]];
        add_to_filter(last->address, extent_of(last), state);
    }
}

/* The last run of a region that is not above @p region. */
static const run *run_at(search *state, uintptr_t region)
{
    const run *low = &state->runs[state->latest_run];
    if (low->region == region)
        return low;
    low = state->runs;
    for (uint32_t count = state->run_count; count > 1; count -= count / 2)
        low = low[count / 2].region <= region ? low + count / 2 : low;
    state->latest_run = (uint32_t)(low - state->runs);
    return low;
}

/* The item that contains @p address, which is not below `lowest`; or NO_ITEM. */
static uint32_t item_at(search *state, uintptr_t address)
{
    if (state->run_count == 0)
        index_by_address(state);
    if (!passes(state->filter, address))
        return NO_ITEM;
    const run *const found = run_at(state, address >> REGION_BITS);
    const uint32_t *low = &state->by_address[found->first];

    /* In a region that is full of equal items, this guess or its neighbour is right. */
    const uint64_t offset = address & ((1U << REGION_BITS) - 1);
    const uint32_t guess = (uint32_t)(offset * found->count >> REGION_BITS);
    for (uint32_t at = guess - (guess > 0); at <= guess + 1 && at < found->count; at++)
        if (start_of(state, low[at]) == address)
            return low[at];

    for (uint32_t count = found->count; count > 1; count -= count / 2)
        low = start_of(state, low[count / 2]) <= address ? low + count / 2 : low;
    /* The item may have begun in an earlier region. The first begins at `lowest`. */
    if (start_of(state, *low) > address)
        low--;
    return address - start_of(state, *low) < extent_of(&state->items[*low]) ? *low : NO_ITEM;
}

/* A handle's low bits are a slot's number, and index an array. Tables of one size use the same
 * numbers, which the top bits spread again. */
static uint32_t *chain_of(const search *state, uint32_t handle)
{
    const uint32_t slot_bits = 20, offset = (uint32_t)haft_mix(handle >> slot_bits);
    return &state->first_with_bits[(handle + offset) & state->handle_mask];
}

static uint32_t item_with_handle(search *state, uint32_t handle)
{
    for (uint32_t item = 0; !state->chained && item < state->count; item++) {
        if (!state->items[item].handle)
            continue;
        uint32_t *const chain = chain_of(state, state->items[item].handle);
        state->next_with_bits[item] = *chain;
        *chain = item + 1;
    }
    state->chained = true;
    uint32_t link = *chain_of(state, handle);
    while (link && state->items[link - 1].handle != handle)
        link = state->next_with_bits[link - 1];
    return link ? link - 1 : NO_ITEM;
}

static inline void claim(search *state, uint32_t item)
{
    if (item == NO_ITEM)
        return;
    uint32_t *const root = &state->roots[item];
    if (*root == UNCLAIMED)
        state->stack[state->depth++] = item;
    if (*root == UNCLAIMED || *root == item)
        *root = state->root;
}

/* Other threads may still write to what they own. */
#define UNCHECKED __attribute__((no_sanitize("thread", "address"), noinline))

static inline void claim_at(search *state, uintptr_t address)
{
    if (haft_unlikely(address - state->lowest < state->span))
        claim(state, item_at(state, address));
}

/* Pointers and other words are mixed in no order that a processor could predict. So the few that
 * pass the filter are first collected without a branch. */
UNCHECKED static void search_with_marker(search *state, const volatile uintptr_t *at, size_t count)
{
    const uint64_t *const filter = state->filter;
    for (size_t length; count > 0; count -= length, at += length) {
        uintptr_t passed[WORDS_AT_ONCE];
        size_t found = 0;
        length = haft_min(count, WORDS_AT_ONCE);
        for (size_t i = 0; i < length; i++) {
            const uintptr_t word = passed[found] = at[i];
            found += passes(filter, word + HAFT_ELEMENT_BEFORE);
        }
        for (size_t i = 0; i < found; i++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it was stored */
            const uintptr_t word = passed[i] & HAFT_ADDRESS_BITS;
            if (state->marker->mark(word + HAFT_ELEMENT_BEFORE))
                continue;
            claim_at(state, word);
            claim_at(state, word + HAFT_ELEMENT_BEFORE);
        }
    }
}

UNCHECKED static void search_aligned(search *state, const volatile uint32_t *words, size_t count)
{
    /* Copies, which stay in registers. They rule out most words. */
    const uintptr_t lowest = state->lowest, span = state->span;
    const uint64_t handle_tops = state->handle_tops;
    const volatile uintptr_t *const end = (const volatile uintptr_t *)&words[count];
    const volatile uintptr_t *at = (void *)haft_round_up((uintptr_t)words, sizeof *at);
    if (state->marker) {
        search_with_marker(state, at, ((uintptr_t)end - (uintptr_t)at) / sizeof *at);
    } else {
        for (; at + 1 <= end; at++) {
            const uintptr_t word = *at & HAFT_ADDRESS_BITS;
            if (haft_unlikely(word - lowest < span))
                claim(state, item_at(state, word));
        }
    }
    for (size_t i = 0; handle_tops && i < count; i++) {
        const uint32_t word = words[i];
        if (haft_unlikely(handle_tops >> (word >> HANDLE_TOP_SHIFT) & 1))
            claim(state, item_with_handle(state, word));
    }
}

/* Memcheck reports reads of unwritten words, so this searches a copy that is marked as written. */
UNCHECKED static void search_copies(search *state, const volatile uint32_t *words, size_t count)
{
    for (size_t i = 0, length; i < count; i += length) {
        alignas(uintptr_t) uint32_t copy[64];
        length = (uintptr_t)&words[i] % sizeof(uintptr_t) ? 1 : HAFT_COUNT_OF(copy);
        length = haft_min(length, count - i);
        for (size_t each = 0; each < length; each++)
            copy[each] = words[i + each];
        haft_tool_allow(copy, sizeof copy);
        search_aligned(state, copy, length);
    }
}

static inline void search_words(const void *start, size_t size, void *argument)
{
    search *const state = argument;
    const size_t skipped = -(uintptr_t)start % sizeof(uint32_t);
    if (size >= skipped + sizeof(uint32_t))
        (state->watched ? search_copies
                        : search_aligned)(state, (const uint32_t *)((const char *)start + skipped),
                                          (size - skipped) / sizeof(uint32_t));
}

static inline void search_range(search *state, const void *start, size_t size)
{
    if (size > SPARSE_SIZE)
        haft_pages_each_used(start, size, false, search_words, state);
    else
        search_words(start, size, state);
}

static inline void search_claimed(search *state, size_t limit)
{
    while (state->depth > 0) {
        const haft_leak *const item = &state->items[state->stack[--state->depth]];
        if (item->readable)
            search_range(state, item->address, haft_min(item->size, limit));
    }
}

static void end(search *state, const haft_leaks *leaks)
{
    haft_pages_unmap(state->filter, state->mapped_size);
    haft_pages_unmap(state->roots, haft_max(leaks->capacity, 1) * sizeof *state->roots);
}

static bool begin(search *state, const haft_leaks *leaks)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    uint64_t handle_tops = 0;
    for (const haft_leak *item = leaks->items; item < leaks->items + leaks->count; item++) {
        lowest = haft_min(lowest, (uintptr_t)item->address);
        highest = haft_max(highest, (uintptr_t)item->address + extent_of(item));
        handle_tops |= (uint64_t)(item->handle != 0) << (item->handle >> HANDLE_TOP_SHIFT);
    }
    /* The most that can be needed. What is not touched costs nothing. */
    const size_t room = haft_max(leaks->capacity, 1), chains = handle_tops ? room : 0;
    const size_t size =
        FILTER_BITS / 8 + room * sizeof(run) + 2 * (room + chains) * sizeof(uint32_t);
    *state = (search){.items = leaks->items,
                      .count = (uint32_t)leaks->count,
                      .roots = haft_pages_grow(NULL, 0, room * sizeof *state->roots),
                      .root = REACHABLE,
                      .watched = haft_tool_watches_memory(),
                      .lowest = lowest,
                      .span = highest - lowest,
                      .handle_tops = handle_tops,
                      .filter = haft_pages_grow(NULL, 0, size),
                      .handle_mask = (uint32_t)room - 1,
                      .mapped_size = size};
    if (!state->roots || !state->filter) {
        end(state, leaks);
        return false;
    }
    state->runs = (run *)&state->filter[FILTER_BITS / 64];
    state->by_address = (uint32_t *)&state->runs[room];
    state->stack = &state->by_address[room];
    state->first_with_bits = &state->stack[room];
    state->next_with_bits = &state->first_with_bits[chains];
    memset(state->roots, 0xff, leaks->count * sizeof *state->roots); /* UNCLAIMED */
    return true;
}

static bool is_kept(const haft_leak *item, void *argument)
{
    const search *const state = argument;
    return (state->roots[item - state->items] != UNCLAIMED) == state->keeps_claimed;
}

bool haft_leaks_drop_reachable(haft_leaks *leaks, const haft_range *ranges, size_t range_count,
                               const haft_marker *marker)
{
    search state;
    if (leaks->unlisted_count || !begin(&state, leaks))
        return false;
    state.marker = marker;
    if (marker) {
        index_by_address(&state);
        marker->each_range(add_to_filter, &state);
    }
    for (size_t i = 0; i < range_count; i++)
        search_range(&state, ranges[i].start, ranges[i].size);
    search_claimed(&state, SIZE_MAX);
    for (haft_range block; marker && marker->take_marked(&block);) {
        search_words(block.start, block.size, &state);
        search_claimed(&state, SIZE_MAX);
    }
    haft_leaks_filter(leaks, is_kept, &state);
    end(&state, leaks);
    return true;
}

bool haft_leaks_keep_held(haft_leaks *leaks, haft_leak_test *holds, void *argument)
{
    search state;
    if (leaks->unlisted_count || leaks->count == 0 || !begin(&state, leaks))
        return !leaks->unlisted_count && leaks->count == 0;
    for (uint32_t item = 0; item < leaks->count; item++)
        if (holds(&leaks->items[item], argument))
            claim(&state, item);
    search_claimed(&state, LEAK_SEARCH_LIMIT);
    state.keeps_claimed = true;
    haft_leaks_filter(leaks, is_kept, &state);
    end(&state, leaks);
    return true;
}

/* An item's root may have been claimed since, and always by a later root. */
static void settle_roots(uint32_t *roots, size_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t last = i;
        while (roots[last] != last)
            last = roots[last];
        for (uint32_t each = i, next; each != last; each = next) {
            next = roots[each];
            roots[each] = last;
        }
    }
}

uint32_t *haft_leaks_roots(const haft_leaks *leaks)
{
    search state;
    if (!begin(&state, leaks))
        return NULL;
    for (state.root = 0; state.root < leaks->count; state.root++) {
        if (state.root + PREFETCH_DISTANCE < leaks->count)
            __builtin_prefetch(leaks->items[state.root + PREFETCH_DISTANCE].address);
        if (state.roots[state.root] == UNCLAIMED) {
            claim(&state, state.root);
            search_claimed(&state, LEAK_SEARCH_LIMIT);
        }
    }
    settle_roots(state.roots, leaks->count);
    haft_pages_unmap(state.filter, state.mapped_size);
    return state.roots;
}

void haft_leaks_find_roots(haft_leaks *leaks)
{
    /* Items that are all alike make one group, whichever holds which. */
    size_t alike = 1;
    while (alike < leaks->count && leaks->items[alike].site == leaks->items->site &&
           leaks->items[alike].kind == leaks->items->kind)
        alike++;
    if (alike < leaks->count)
        leaks->roots = haft_leaks_roots(leaks);
}
