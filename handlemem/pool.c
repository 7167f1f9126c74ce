/* The pool is four bitmaps in each page: free slots, those that have rested, and those that began
 * to rest in this period and in the one before. So a free needs no memory, no link lies where a
 * stray write could reach it, slots come back in address order, and a trim can tell an empty page
 * from its counts. */
#include "handlemem/pool.h"

#include "handlemem/page.h"
#include "handlemem/reference.h"

static uint64_t *bitmap(const haft_table *table, haft_page *page, uint32_t set)
{
    return &page->bits[(size_t)set * table->layout.set_words];
}

static void add_members(haft_table *table, haft_page *page, uint32_t set, uint32_t count)
{
    if (page->counts[set] == 0) {
        page->next[set] = table->central.sets[set];
        table->central.sets[set] = page;
    }
    page->counts[set] += count;
}

/* Slots that are bound for one word of one bitmap. */
static void add_run(haft_table *table, uint32_t slot, bool spent, uint64_t bits, uint32_t count)
{
    const haft_slot_place place = haft_place_of_word(table, slot);
    haft_page *const page = place.page;
    page->wrapped = page->wrapped || spent;
    for (uint64_t rest = spent && haft_peek(&page->epochs) ? bits : 0; rest; rest &= rest - 1)
        if (!haft_epoch_advance(
                table, (haft_slot_place){page, place.index + (uint32_t)__builtin_ctzll(rest)})) {
            bits &= ~(rest & -rest);
            count--;
            page->retired++;
        }
    const uint32_t set = spent ? HAFT_SET_RESTING + table->central.rest_phase : HAFT_SET_FREE;
    bitmap(table, page, set)[place.index / 64] |= bits;
    if (count > 0)
        add_members(table, page, set, count);
}

void haft_pool_give(haft_table *table, const uint64_t *words, uint32_t count)
{
    const haft_layout *const layout = &table->layout;
    /* An entry made for a slot's first generation also has all generation bits set, but it has
     * borrowed from the bits above them. */
    const uint32_t last_handle = layout->prefix | layout->payload_mask,
                   slot_mask = layout->slot_mask;
    const uint32_t in_word = (uint32_t)haft_min(64, 1U << layout->page_shift) - 1;
    for (uint32_t start = 0, end; start < count; start = end) {
        const uint32_t slot = (uint32_t)words[start] & slot_mask & ~in_word;
        const bool spent = ((uint32_t)words[start] | slot_mask) == last_handle;
        uint64_t bits = 0;
        for (end = start; end < count; end++) {
            const uint32_t handle = (uint32_t)words[end];
            if ((handle & slot_mask & ~in_word) != slot ||
                ((handle | slot_mask) == last_handle) != spent)
                break;
            bits |= UINT64_C(1) << (handle & in_word);
        }
        add_run(table, slot, spent, bits, end - start);
    }
}

bool haft_pool_wake(haft_table *table)
{
    struct haft_central *const central = &table->central;
    const bool any = central->sets[HAFT_SET_RESTING] || central->sets[HAFT_SET_RESTING + 1];
    central->rest_phase ^= 1;
    const uint32_t set = HAFT_SET_RESTING + central->rest_phase;
    for (haft_page *page = central->sets[set]; page; page = page->next[set]) {
        uint64_t *const resting = bitmap(table, page, set);
        for (uint32_t word = 0; word < table->layout.set_words; word++) {
            bitmap(table, page, HAFT_SET_RESTED)[word] |= resting[word];
            resting[word] = 0;
        }
        add_members(table, page, HAFT_SET_RESTED, page->counts[set]);
        page->counts[set] = 0;
    }
    central->sets[set] = NULL;
    return any;
}

/* The inline allocation adds a step to an entry's word, so it is stored one step short. */
static uint64_t entry_base(const haft_table *table, uint64_t owner)
{
    return (owner | table->layout.prefix) - table->view.generation_step;
}

/* A rested slot starts again at generation 0, so its state, long out of the processor's cache, need
 * not be waited for. */
HAFT_INLINE uint32_t take_members(haft_table *table, uint32_t set, uint64_t owner,
                                  haft_cache_entry *entries, uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    haft_page *const page = table->central.sets[set];
    if (page->trimmed)
        haft_page_revive(table, page);

    const uint32_t count = (uint32_t)haft_min(wanted, page->counts[set]);
    const uint32_t generations = layout->payload_mask & ~layout->slot_mask;
    const uint32_t step = layout->slot_mask + 1, first_generation = layout->first_generation;
    const uint64_t base = entry_base(table, owner) + page->first_slot;
    char *const states = page->states;
    const size_t stride = page->state_stride;
    uint64_t *const bits = bitmap(table, page, set);
    for (uint32_t taken = 0, word = 0; taken < count; word++) {
        uint64_t members = bits[word];
        for (; members && taken < count; members &= members - 1) {
            const uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(members);
            haft_state *const state = (haft_state *)(states + index * stride);
            uint32_t generation = 0;
            if (set == HAFT_SET_FREE) {
                const uint64_t last = haft_peek(state);
                generation = haft_state_is_unused(last) ? first_generation
                                                        : ((haft_handle)~last + step) & generations;
            }
            entries[taken++] = (haft_cache_entry){base + generation + index, (uint64_t *)state};
        }
        bits[word] = members;
    }
    page->counts[set] -= count;
    if (page->counts[set] == 0)
        table->central.sets[set] = page->next[set];
    return count;
}

/* Fresh slots are not touched here, so their memory is not resident until it is used. */
static uint32_t take_fresh(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                           uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    const uint32_t first = table->central.fresh;
    if (first == layout->slot_count ||
        (first >> layout->page_shift == atomic_load(&table->page_count) && !haft_page_add(table)))
        return 0;
    haft_slot_place place = haft_place_of_word(table, first);
    if (place.page->trimmed)
        haft_page_revive(table, place.page);

    const uint32_t in_page = (1U << layout->page_shift) - place.index;
    const uint32_t count =
        (uint32_t)haft_min(wanted, haft_min(in_page, layout->slot_count - first));
    const uint64_t base = entry_base(table, owner) + layout->first_generation + first;
    for (uint32_t i = 0; i < count; i++, place.index++)
        entries[i] = (haft_cache_entry){base + i, (uint64_t *)haft_place_state(place)};
    table->central.fresh += count;
    return count;
}

uint32_t haft_pool_take(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                        uint32_t wanted)
{
    uint32_t count = 0;
    while (count < wanted && table->central.sets[HAFT_SET_FREE])
        count += take_members(table, HAFT_SET_FREE, owner, entries + count, wanted - count);
    while (count < wanted && table->central.sets[HAFT_SET_RESTED])
        count += take_members(table, HAFT_SET_RESTED, owner, entries + count, wanted - count);
    return count ? count : take_fresh(table, owner, entries, wanted);
}

bool haft_pool_has_all(const haft_table *table, const haft_page *page)
{
    uint32_t pooled = page->retired;
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++)
        pooled += page->counts[set];
    return pooled ==
           haft_min(table->central.fresh - page->first_slot, 1U << table->layout.page_shift);
}
