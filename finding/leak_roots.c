/* Follows pointers and handles between the items of a census, as a garbage collector marks. A root
 * claims all that it leads to, and every item is searched once. To find what is reachable, the
 * caller's ranges are the one root. To find which leaks are only the consequence of others, each
 * item not yet claimed becomes a root, and claims earlier roots too; of a cycle one member stays.
 */
#include "finding/leaks.h"

#include "base/pages.h"
#include "finding/leak_index.h"
#include "valgrind/annotate.h"

#include <stdalign.h>

enum {
    /* A longer leak is data. Its tail could only move another leak under it. */
    LEAK_SEARCH_LIMIT = 1 << 20,
    /* From this size it pays to ask which pages were ever written. */
    SPARSE_SIZE = 1 << 20,
    PREFETCH_DISTANCE = 16, /* items */
};

#define UNCLAIMED UINT32_MAX
#define REACHABLE (UINT32_MAX - 1)

typedef struct search {
    haft_leak_index index;
    uint32_t *roots;
    uint32_t *stack; /* of items that are claimed and not yet searched */
    size_t depth;
    uint32_t root;
    const haft_marker *marker;
    bool watched; /* by a memory checker */
} search;

static inline void claim(search *state, uint32_t item)
{
    if (item == HAFT_NO_ITEM)
        return;
    uint32_t *const root = &state->roots[item];
    if (*root == UNCLAIMED)
        state->stack[state->depth++] = item;
    if (*root == UNCLAIMED || *root == item)
        *root = state->root;
}

/* Other threads may still write to what they own. */
#define UNCHECKED __attribute__((no_sanitize("thread", "address"), noinline))

UNCHECKED static void search_aligned(search *state, const volatile uint32_t *words, size_t count)
{
    /* Copies, which stay in registers. They rule out most words. */
    const uintptr_t lowest = state->index.lowest, span = state->index.span;
    const uint64_t handle_tops = state->index.handle_tops;
    const volatile uintptr_t *const end = (const volatile uintptr_t *)&words[count];
    const volatile uintptr_t *at = (void *)haft_round_up((uintptr_t)words, sizeof *at);
    for (; at + 1 <= end; at++) {
        const uintptr_t word = *at;
        if (haft_unlikely(word - lowest < span))
            claim(state, haft_item_at(&state->index, word));
    }
    for (size_t i = 0; handle_tops && i < count; i++) {
        const uint32_t word = words[i];
        if (haft_unlikely(handle_tops >> (word >> HAFT_HANDLE_TOP_SHIFT) & 1))
            claim(state, haft_item_with_handle(&state->index, word));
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
    if (state->marker)
        state->marker->mark(start, size);
    const size_t skipped = -(uintptr_t)start % sizeof(uint32_t);
    if (size > skipped)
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
        const haft_leak *const item = &state->index.items[state->stack[--state->depth]];
        if (item->readable)
            search_range(state, item->address, haft_min(item->size, limit));
    }
}

static size_t array_size(const haft_leaks *leaks)
{
    return haft_max(leaks->capacity, 1) * sizeof(uint32_t);
}

static void end(search *state, const haft_leaks *leaks)
{
    haft_leak_index_close(&state->index);
    haft_pages_unmap(state->stack, array_size(leaks));
    haft_pages_unmap(state->roots, array_size(leaks));
}

static bool begin(search *state, const haft_leaks *leaks)
{
    *state = (search){.roots = haft_pages_grow(NULL, 0, array_size(leaks)),
                      .stack = haft_pages_grow(NULL, 0, array_size(leaks)),
                      .root = REACHABLE,
                      .watched = haft_tool_watches_memory()};
    if (!state->roots || !state->stack || !haft_leak_index_open(&state->index, leaks)) {
        end(state, leaks);
        return false;
    }
    memset(state->roots, 0xff, leaks->count * sizeof *state->roots); /* UNCLAIMED */
    return true;
}

static bool is_unclaimed(const haft_leak *item, void *argument)
{
    const search *const state = argument;
    return state->roots[item - state->index.items] == UNCLAIMED;
}

bool haft_leaks_drop_reachable(haft_leaks *leaks, const haft_range *ranges, size_t range_count,
                               const haft_marker *marker)
{
    search state;
    if (leaks->unlisted_count || !begin(&state, leaks))
        return false;
    state.marker = marker;
    for (size_t i = 0; i < range_count; i++)
        search_range(&state, ranges[i].start, ranges[i].size);
    search_claimed(&state, SIZE_MAX);
    for (haft_range block; marker && marker->take_marked(&block);) {
        search_words(block.start, block.size, &state);
        search_claimed(&state, SIZE_MAX);
    }
    haft_leaks_filter(leaks, is_unclaimed, &state);
    end(&state, leaks);
    return true;
}

static bool is_claimed(const haft_leak *item, void *state)
{
    return !is_unclaimed(item, state);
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
    haft_leaks_filter(leaks, is_claimed, &state);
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

/* Then they make one group, whichever holds which. */
static bool are_all_alike(const haft_leaks *leaks)
{
    for (size_t i = 1; i < leaks->count; i++)
        if (leaks->items[i].site != leaks->items->site ||
            leaks->items[i].kind != leaks->items->kind)
            return false;
    return true;
}

static void assign_roots(search *state, const haft_leaks *leaks)
{
    for (state->root = 0; state->root < leaks->count; state->root++) {
        if (state->root + PREFETCH_DISTANCE < leaks->count)
            __builtin_prefetch(leaks->items[state->root + PREFETCH_DISTANCE].address);
        if (state->roots[state->root] == UNCLAIMED) {
            claim(state, state->root);
            search_claimed(state, LEAK_SEARCH_LIMIT);
        }
    }
    settle_roots(state->roots, leaks->count);
}

void haft_leaks_find_roots(haft_leaks *leaks)
{
    search state;
    if (are_all_alike(leaks) || !begin(&state, leaks))
        return;
    assign_roots(&state, leaks);
    leaks->roots = state.roots;
    state.roots = NULL;
    end(&state, leaks);
}

/* `roots` has been changed to say, for each item, whether it is doubtful. */
static bool is_certain(const haft_leak *item, void *argument)
{
    const search *const state = argument;
    return !state->roots[item - state->index.items];
}

bool haft_leaks_keep_certain(haft_leaks *leaks, uint64_t unseen_pointers)
{
    search state;
    haft_site_id last_site = 0;
    for (size_t i = 0; i < leaks->count; i++)
        last_site = (haft_site_id)haft_max(last_site, leaks->items[i].site);
    const size_t size = (last_site + (size_t)1) * sizeof(uint32_t);
    uint32_t *const roots_at_site = haft_pages_map(size, 0);
    const bool begun = roots_at_site && begin(&state, leaks);
    if (begun) {
        assign_roots(&state, leaks);
        for (uint32_t i = 0; i < leaks->count; i++)
            roots_at_site[leaks->items[i].site] += state.roots[i] == i;
        for (uint32_t i = 0; i < leaks->count; i++)
            state.roots[i] = roots_at_site[leaks->items[state.roots[i]].site] <= unseen_pointers;
        haft_leaks_filter(leaks, is_certain, &state);
        end(&state, leaks);
    }
    haft_pages_unmap(roots_at_site, size);
    return begun;
}
