/* The pool is three bitmaps in each page: free slots, and those that began to rest in this period
 * and in the one before. So a free needs no memory, no link lies where a stray write could reach
 * it, slots come back in address order, and a trim can tell an empty page from its counts. */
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
        page->next[set] = table->books.sets[set];
        table->books.sets[set] = page;
    }
    page->counts[set] += count;
}

void haft_pool_give(haft_table *table, uint64_t word)
{
    const haft_layout *const layout = &table->layout;
    const haft_slot_place place = haft_place_of_word(table, word);
    /* An entry made for a slot's first generation also has all generation bits set, but it has
     * borrowed from the bits above them. */
    const bool spent =
        ((haft_handle)word | layout->slot_mask) == (layout->prefix | layout->payload_mask);
    uint32_t set = HAFT_SET_FREE;
    if (spent) {
        place.page->wrapped = true;
        if (haft_unlikely(haft_peek(&place.page->epochs)) && !haft_epoch_advance(table, place)) {
            place.page->retired++;
            return;
        }
        set = HAFT_SET_RESTING + table->books.rest_phase;
    }
    bitmap(table, place.page, set)[place.index / 64] |= UINT64_C(1) << place.index % 64;
    add_members(table, place.page, set, 1);
}

bool haft_pool_wake(haft_table *table)
{
    struct haft_table_books *const books = &table->books;
    const bool any = books->sets[HAFT_SET_RESTING] || books->sets[HAFT_SET_RESTING + 1];
    books->rest_phase ^= 1;
    const uint32_t set = HAFT_SET_RESTING + books->rest_phase;
    for (haft_page *page = books->sets[set]; page; page = page->next[set]) {
        uint64_t *const resting = bitmap(table, page, set);
        for (uint32_t word = 0; word < table->layout.set_words; word++) {
            bitmap(table, page, HAFT_SET_FREE)[word] |= resting[word];
            resting[word] = 0;
        }
        add_members(table, page, HAFT_SET_FREE, page->counts[set]);
        page->counts[set] = 0;
    }
    books->sets[set] = NULL;
    return any;
}

/* The inline allocation adds a step to an entry's word, so it is stored one step short. */
static void make_entry(const haft_table *table, haft_cache_entry *entry, uint64_t next_word,
                       haft_state *state)
{
    entry->word = next_word - table->view.generation_step;
    entry->state = (uint64_t *)state;
}

static uint32_t take_free(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                          uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    haft_page *const page = table->books.sets[HAFT_SET_FREE];
    if (page->trimmed)
        haft_page_revive(table, page);

    const uint32_t count = (uint32_t)haft_min(wanted, page->counts[HAFT_SET_FREE]);
    const uint32_t generations = layout->payload_mask & ~layout->slot_mask;
    const uint64_t base = owner | layout->prefix | page->first_slot;
    uint64_t *const bits = bitmap(table, page, HAFT_SET_FREE);
    for (uint32_t taken = 0, word = 0; taken < count; word++) {
        uint64_t members = bits[word];
        for (; members && taken < count; members &= members - 1) {
            const uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(members);
            haft_state *const state = haft_place_state((haft_slot_place){page, index});
            const uint64_t last = haft_peek(state);
            const uint32_t generation =
                haft_state_is_unused(last)
                    ? layout->first_generation
                    : ((haft_handle)~last + layout->slot_mask + 1) & generations;
            make_entry(table, &entries[taken++], base | generation | index, state);
        }
        bits[word] = members;
    }
    page->counts[HAFT_SET_FREE] -= count;
    if (page->counts[HAFT_SET_FREE] == 0)
        table->books.sets[HAFT_SET_FREE] = page->next[HAFT_SET_FREE];
    return count;
}

/* Fresh slots are not touched here, so their memory is not resident until it is used. */
static uint32_t take_fresh(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                           uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    const uint32_t first = table->books.fresh;
    if (first == layout->slot_count ||
        (first >> layout->page_shift == atomic_load(&table->page_count) && !haft_page_add(table)))
        return 0;
    haft_slot_place place = haft_place_of_word(table, first);
    if (place.page->trimmed)
        haft_page_revive(table, place.page);

    const uint32_t in_page = (1U << layout->page_shift) - place.index;
    const uint32_t count =
        (uint32_t)haft_min(wanted, haft_min(in_page, layout->slot_count - first));
    for (uint32_t i = 0; i < count; i++, place.index++)
        make_entry(table, &entries[i],
                   owner | layout->prefix | layout->first_generation | (first + i),
                   haft_place_state(place));
    table->books.fresh += count;
    return count;
}

uint32_t haft_pool_take(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                        uint32_t wanted)
{
    uint32_t count = 0;
    while (count < wanted && table->books.sets[HAFT_SET_FREE])
        count += take_free(table, owner, entries + count, wanted - count);
    return count ? count : take_fresh(table, owner, entries, wanted);
}

bool haft_pool_has_all(const haft_table *table, const haft_page *page)
{
    uint32_t pooled = page->retired;
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++)
        pooled += page->counts[set];
    return pooled ==
           haft_min(table->books.fresh - page->first_slot, 1U << table->layout.page_shift);
}
