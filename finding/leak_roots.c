/* Finds which leaks are only the consequence of others. Each item not yet claimed becomes a root
 * and claims all that it leads to, earlier roots included. So every item is searched once, and of
 * a cycle one member stays as its root. */
#include "finding/leaks.h"

#include "base/backend.h"
#include "base/common.h"
#include "valgrind/annotate.h"

#include <stdlib.h>

/* A longer item is data, and searching it would make every page of it resident. */
enum {
    SEARCH_LIMIT = 1 << 20,
    PIECE = 4096
};

static const size_t unclaimed = SIZE_MAX;

/* An item by its address, or by its handle as a range of one. */
typedef struct range {
    uint64_t start, size;
    size_t item;
} range;

typedef struct ranges {
    range *sorted;
    size_t count;
} ranges;

typedef struct search {
    haft_leaks *leaks;
    ranges addresses, handles;
    size_t *stack;
    size_t depth;
    size_t root;
} search;

/* Sorting leaves copies in vector registers, where a leak checker would take a plain address for
 * a pointer to its block. */
static uint64_t disguised(uint64_t value)
{
    return value ^ UINT64_C(1) << 63;
}

static int by_start(const void *left, const void *right)
{
    const range *const a = left, *const b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static const range *range_of(const ranges *all, uint64_t word)
{
    const uint64_t value = disguised(word);
    if (all->count == 0 || value < all->sorted[0].start)
        return NULL;
    size_t low = 0, high = all->count - 1;
    if (value >= all->sorted[high].start)
        low = high;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        *(all->sorted[middle].start <= value ? &low : &high) = middle;
    }
    return value - all->sorted[low].start < all->sorted[low].size ? &all->sorted[low] : NULL;
}

static void claim(search *state, const range *found)
{
    if (!found)
        return;
    size_t *const root = &state->leaks->roots[found->item];
    if (*root == unclaimed)
        state->stack[state->depth++] = found->item;
    if (*root == unclaimed || *root == found->item)
        *root = state->root;
}

/* Other threads may still write to what they own, and a stale word only misplaces a leak. The
 * loop is volatile so that it does not become a memcpy, which the sanitizers would check. */
__attribute__((no_sanitize("thread", "address"), noinline)) static void
copy_words(uint32_t *to, const volatile uint32_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

static void search_item(search *state, const haft_leak *item)
{
    if (!item->readable || (uintptr_t)item->address % sizeof(uint32_t) != 0)
        return;
    const size_t total = haft_min(item->size, SEARCH_LIMIT) / sizeof(uint32_t);
    uint32_t words[PIECE];
    for (size_t done = 0; done < total; done += PIECE) {
        const size_t count = haft_min(total - done, PIECE);
        copy_words(words, (const uint32_t *)item->address + done, count);
        haft_tool_allow(words, count * sizeof *words); /* some were never written */
        for (size_t i = 0; i < count; i++) {
            claim(state, range_of(&state->handles, words[i]));
            uintptr_t pointer;
            if (i * sizeof *words % sizeof pointer == 0 &&
                (count - i) * sizeof *words >= sizeof pointer) {
                memcpy(&pointer, &words[i], sizeof pointer);
                claim(state, range_of(&state->addresses, pointer));
            }
        }
    }
}

static void index_items(search *state)
{
    for (size_t i = 0; i < state->leaks->count; i++) {
        const haft_leak *const item = &state->leaks->items[i];
        state->leaks->roots[i] = unclaimed;
        state->addresses.sorted[state->addresses.count++] =
            (range){disguised((uintptr_t)item->address), haft_max(item->size, 1), i};
        if (item->handle)
            state->handles.sorted[state->handles.count++] = (range){disguised(item->handle), 1, i};
    }
    qsort(state->addresses.sorted, state->addresses.count, sizeof(range), by_start);
    qsort(state->handles.sorted, state->handles.count, sizeof(range), by_start);
}

/* An item's root may have been claimed since, and always by a later item. */
static void settle_roots(size_t *roots, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t last = i;
        while (roots[last] != last)
            last = roots[last];
        for (size_t each = i, next; each != last; each = next) {
            next = roots[each];
            roots[each] = last;
        }
    }
}

void haft_leaks_find_roots(haft_leaks *leaks)
{
    const size_t count = leaks->count;
    if (count < 2)
        return;
    range *const scratch = haft_raw_alloc(count * (2 * sizeof(range) + sizeof(size_t)));
    leaks->roots = scratch ? haft_raw_alloc(count * sizeof *leaks->roots) : NULL;
    if (!leaks->roots) {
        haft_raw_free(scratch);
        return;
    }
    search state = {.leaks = leaks,
                    .addresses.sorted = scratch,
                    .handles.sorted = scratch + count,
                    .stack = (size_t *)(scratch + 2 * count)};
    index_items(&state);
    for (state.root = 0; state.root < count; state.root++) {
        if (leaks->roots[state.root] != unclaimed)
            continue;
        leaks->roots[state.root] = state.root;
        for (state.stack[state.depth++] = state.root; state.depth > 0;)
            search_item(&state, &leaks->items[state.stack[--state.depth]]);
    }
    settle_roots(leaks->roots, count);
    haft_raw_free(scratch);
}
