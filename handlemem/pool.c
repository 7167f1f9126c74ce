/* The free slots of a table that are in no thread's cache. The pool is four bitmaps in each
 * page: free slots, those that have rested, and those that began to rest in this period and in
 * the one before. So a free needs no memory, no link lies where a stray write could reach it,
 * slots come back in address order, and a trim can tell an empty page from one count.
 *
 * Up to 131,072 slots may be resting, whatever their size. But only their handles need the rest. So
 * where objects are large, a page with nothing but resting slots is idle, and gives its memory to
 * the next page that needs some. Past what the growth of caches has left of HAFT_IDLE_BYTES_LIMIT,
 * an idle page is trimmed at once. */
#include "handlemem/pool.h"

#include "handlemem/carryover.h"
#include "handlemem/checked.h"
#include "handlemem/page.h"

#include <utlist.h>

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

static bool has(const haft_table *table, haft_slot_place place, uint32_t set)
{
    return bitmap(table, place.page, set)[place.index / 64] >> place.index % 64 & 1;
}

static void end_idleness(haft_table *table, haft_page *page)
{
    if (!page->idle)
        return;
    DL_DELETE2(table->central.idle, page, previous_idle, next_idle);
    table->central.idle_bytes -= table->layout.page_size;
    page->idle = false;
}

size_t haft_pool_trim(haft_table *table, haft_page *page)
{
    if (page->trimmed || page->out > 0)
        return 0;
    end_idleness(table, page);
    haft_checked_validate(table, page, true);
    return haft_page_trim(table, page);
}

haft_page *haft_pool_withdraw(haft_table *table)
{
    haft_page *first = NULL;
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++)
        for (haft_page **link = &table->central.sets[set]; *link;) {
            haft_page *const page = *link;
            if (page->out > 0) {
                link = &page->next[set];
                continue;
            }
            *link = page->next[set];
            uint32_t first_set = 0;
            while (page->counts[first_set] == 0)
                first_set++;
            if (set == first_set) {
                page->next_shelved = first;
                first = page;
            }
        }
    return first;
}

size_t haft_pool_shelve(haft_table *table, haft_page *first)
{
    size_t bytes = 0;
    while (first) {
        haft_page *const page = first;
        first = page->next_shelved;
        bytes += haft_pool_trim(table, page);
        page->next_shelved = table->central.shelved;
        table->central.shelved = page;
    }
    return bytes;
}

/* Its resting slots have missed their turns to wake, and so rest longer. */
static bool unshelve(haft_table *table)
{
    haft_page *const page = table->central.shelved;
    if (page->trimmed && !haft_page_revive(table, page))
        return false;
    table->central.shelved = page->next_shelved;
    for (uint32_t set = 0; set < HAFT_SET_COUNT; set++) {
        const uint32_t count = page->counts[set];
        page->counts[set] = 0;
        if (count > 0)
            add_members(table, page, set, count);
    }
    return true;
}

/* The next refills take the free slots, and then the first rested page. Trimming those would only
 * have them faulted in again at once; and there are no more free slots than were once in use. */
static bool is_next_in_line(const haft_table *table, const haft_page *page)
{
    return page->counts[HAFT_SET_FREE] > 0 || page == table->central.sets[HAFT_SET_RESTED];
}

/* For a page with no slot out. Kept bytes and costly slots must last until the user's own trim. */
static void limit_idle_pages(haft_table *table, haft_page *page)
{
    if (is_next_in_line(table, page) || page->idle || page->trimmed ||
        table->layout.params.kept_bytes || table->layout.costly)
        return;
    page->idle = true;
    DL_PREPEND2(table->central.idle, page, previous_idle, next_idle);
    table->central.idle_bytes += table->layout.page_size;
    const size_t grown = table->central.growth * table->layout.stride;
    if (grown + table->central.idle_bytes > HAFT_IDLE_BYTES_LIMIT)
        haft_pool_trim(table, page);
}

static void use_page(haft_table *table, haft_page *page)
{
    end_idleness(table, page);
    if (!page->trimmed)
        return;
    haft_page *const donor = table->view.has_cells ? table->central.idle : NULL;
    if (donor) {
        end_idleness(table, donor);
        haft_page_take_memory(table, page, donor);
    } else {
        haft_page_revive(table, page);
    }
}

bool haft_epoch_advance(haft_table *table, haft_slot_place place)
{
    _Atomic uint32_t *const epochs = atomic_load(&place.page->epochs);
    if (!epochs || !(epochs[place.index] & HAFT_EPOCH_TAKEN))
        return true;
    const uint32_t next = (epochs[place.index] & HAFT_EPOCH_MASK) + 1;
    atomic_store(&epochs[place.index], next);
    table->central.epochs_end = (uint32_t)haft_max(table->central.epochs_end, next + 1);
    return next <= HAFT_EPOCH_MASK;
}

/* Slots that are bound for one word of one bitmap. */
static void add_run(haft_table *table, uint32_t slot, bool spent, uint64_t bits, uint32_t count)
{
    const haft_slot_place place = haft_place_of_word(table, slot);
    haft_page *const page = place.page;
    page->out -= count;
    page->wrapped = page->wrapped || spent;
    for (uint64_t rest = spent && haft_peek(&page->epochs) ? bits : 0; rest; rest &= rest - 1)
        if (!haft_epoch_advance(
                table, (haft_slot_place){page, place.index + (uint32_t)__builtin_ctzll(rest)})) {
            bits &= ~(rest & -rest);
            count--; /* retired */
        }
    const uint32_t set = spent ? HAFT_SET_RESTING + table->central.rest_phase : HAFT_SET_FREE;
    bitmap(table, page, set)[place.index / 64] |= bits;
    if (count > 0)
        add_members(table, page, set, count);
    if (haft_unlikely(page->out == 0))
        limit_idle_pages(table, page);
}

uint32_t haft_pool_give_run(haft_table *table, const uint64_t *words, uint32_t most)
{
    const haft_layout *const layout = &table->layout;
    /* An entry made for a slot's first generation also has all generation bits set, but it has
     * borrowed from the bits above them. */
    const uint32_t last_handle = layout->prefix | layout->payload_mask,
                   slot_mask = layout->slot_mask;
    const uint64_t in_word = haft_min(64, 1U << layout->page_shift) - 1;
    const uint64_t first = words[0];
    const bool spent = ((uint32_t)first | slot_mask) == last_handle;
    uint64_t bits = 0;
    size_t count = 0;
    if (spent) {
        const uint64_t base = first & ~in_word;
        for (; count < most && words[count] - base <= in_word; count++)
            bits |= UINT64_C(1) << (words[count] - base);
    } else {
        /* These differ in their generations. */
        const uint64_t alike = ~(uint64_t)UINT32_MAX | (slot_mask & ~in_word);
        for (; count < most && !((words[count] ^ first) & alike) &&
               ((uint32_t)words[count] | slot_mask) != last_handle;
             count++)
            bits |= UINT64_C(1) << (words[count] & in_word);
    }
    add_run(table, (uint32_t)(first & slot_mask & ~in_word), spent, bits, (uint32_t)count);
    return (uint32_t)count;
}

void haft_pool_give(haft_table *table, const uint64_t *words, uint32_t count)
{
    for (uint32_t done = 0; done < count;)
        done += haft_pool_give_run(table, words + done, count - done);
}

bool haft_pool_wake(haft_table *table)
{
    struct haft_central *const central = &table->central;
    const bool any = central->sets[HAFT_SET_RESTING] || central->sets[HAFT_SET_RESTING + 1];
    haft_page *const overtaken = central->sets[HAFT_SET_RESTED];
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
    if (overtaken && overtaken->out == 0)
        limit_idle_pages(table, overtaken);
    haft_carryover_wake(central->carryover, central->rest_phase);
    return any;
}

/* The inline allocation adds a step to an entry's word, so it is stored one step short. */
static uint64_t entry_base(const haft_table *table, uint64_t owner)
{
    return (owner | table->layout.prefix) - table->view.generation_step;
}

/* Makes entries for generation 0 of the first @p count slots in a bitmap of @p page. */
__attribute__((noinline)) static void take_bits(const haft_page *page, uint64_t *bits,
                                                uint64_t word, haft_cache_entry *entry,
                                                uint32_t count)
{
    const size_t stride = page->state_stride;
    const haft_cache_entry *const end = entry + count;
    for (char *states = page->states; entry < end; bits++, word += 64, states += 64 * stride) {
        uint64_t members = *bits;
        for (; members && entry < end; members &= members - 1) {
            const size_t index = (uint32_t)__builtin_ctzll(members);
            *entry = (haft_cache_entry){word + index, (uint64_t *)(states + index * stride)};
            __builtin_prefetch(entry++->state, 1);
        }
        *bits = members;
    }
}

/* A rested slot starts again at generation 0, so its state, long out of the processor's cache, need
 * not be waited for. */
static uint32_t take_members(haft_table *table, uint32_t set, uint64_t owner,
                             haft_cache_entry *entries, uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    haft_page *const page = table->central.sets[set];
    use_page(table, page);

    const uint32_t count = (uint32_t)haft_min(wanted, page->counts[set]);
    take_bits(page, bitmap(table, page, set), entry_base(table, owner) + page->first_slot, entries,
              count);
    const uint32_t slot_mask = layout->slot_mask, generations = layout->payload_mask & ~slot_mask;
    for (uint32_t i = 0; set == HAFT_SET_FREE && i < count; i++) {
        const uint64_t last = haft_peek((haft_state *)entries[i].state);
        entries[i].word +=
            haft_likely(!haft_state_is_unused(last))
                ? ((haft_handle)~last + slot_mask + 1) & generations
                : haft_carryover_generation(table->central.carryover, entries[i].word & slot_mask)
                      << layout->slot_bits;
    }
    page->out += count;
    page->counts[set] -= count;
    if (page->counts[set] == 0)
        table->central.sets[set] = page->next[set];
    return count;
}

/* Fresh slots are not touched here, so their memory is not resident until it is used. Those that
 * were resting in the table before this one go on resting. */
static uint32_t take_fresh(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                           uint32_t wanted)
{
    const haft_layout *const layout = &table->layout;
    struct haft_central *const central = &table->central;
    const uint32_t generations = layout->generations;
    const uint64_t base = entry_base(table, owner);
    uint32_t count = 0;
    while (count == 0 && central->fresh < layout->slot_count &&
           (central->fresh >> layout->page_shift < atomic_load(&table->page_count) ||
            haft_page_add(table))) {
        haft_slot_place place = haft_place_of_word(table, central->fresh);
        use_page(table, place.page);
        const uint32_t end = (uint32_t)haft_min(place.page->first_slot + (1U << layout->page_shift),
                                                layout->slot_count);
        place.page->wrapped |= central->carryover->wrapped;
        uint32_t slot = central->fresh;
        for (; slot < end && count < wanted; slot++, place.index++) {
            const uint32_t generation = haft_carryover_generation(central->carryover, slot);
            if (haft_likely(generation < generations)) {
                entries[count++] =
                    (haft_cache_entry){base + (generation << layout->slot_bits) + slot,
                                       (uint64_t *)haft_place_state(place)};
                continue;
            }
            const uint32_t set = HAFT_SET_RESTING + generation - generations;
            bitmap(table, place.page, set)[place.index / 64] |= UINT64_C(1) << place.index % 64;
            add_members(table, place.page, set, 1);
        }
        place.page->out += count;
        central->fresh = slot;
    }
    return count;
}

uint32_t haft_pool_take(haft_table *table, uint64_t owner, haft_cache_entry *entries,
                        uint32_t wanted)
{
    struct haft_central *const central = &table->central;
    while (haft_unlikely(central->shelved) && !central->sets[HAFT_SET_FREE] &&
           !central->sets[HAFT_SET_RESTED])
        if (!unshelve(table))
            return 0;
    uint32_t count = 0;
    while (count < wanted && table->central.sets[HAFT_SET_FREE])
        count += take_members(table, HAFT_SET_FREE, owner, entries + count, wanted - count);
    while (count < wanted && table->central.sets[HAFT_SET_RESTED])
        count += take_members(table, HAFT_SET_RESTED, owner, entries + count, wanted - count);
    /* A trim that is under way may have the page of the next fresh slot. */
    return count || central->trims ? count : take_fresh(table, owner, entries, wanted);
}

/* What haft_carryover_generation is to say of a slot once its table is gone. */
static uint32_t next_generation(const haft_table *table, uint32_t slot)
{
    const uint32_t generations = table->layout.generations;
    const haft_slot_place place = haft_place_of_word(table, slot);
    for (uint32_t set = HAFT_SET_RESTED; set < HAFT_SET_COUNT; set++)
        if (has(table, place, set))
            return set == HAFT_SET_RESTED ? 0 : generations + set - HAFT_SET_RESTING;
    const uint32_t next = haft_page_next_generation(table, place);
    if (next < generations)
        return next;
    return has(table, place, HAFT_SET_FREE) ? 0 : generations + table->central.rest_phase;
}

bool haft_pool_open(haft_table *table)
{
    struct haft_central *const central = &table->central;
    central->carryover = haft_carryover_take(&table->layout);
    if (!central->carryover)
        return false;
    central->rest_phase = central->carryover->rest_phase;
    central->rest_began = -central->carryover->rested_for;
    return true;
}

void haft_pool_close(haft_table *table, uint64_t allocations)
{
    const struct haft_central *const central = &table->central;
    haft_carryover *const carryover = central->carryover;
    if (!carryover)
        return;
    if (haft_carryover_grow(carryover, central->fresh)) {
        for (uint32_t slot = 0; slot < central->fresh; slot++) {
            const uint32_t next = next_generation(table, slot);
            haft_carryover_set(carryover, slot, next);
            carryover->wrapped |= next < carryover->first || next >= carryover->generations;
        }
    } else { /* the next table starts at another generation instead */
        carryover->first =
            (carryover->first + carryover->generations / 2 + 1) % carryover->generations;
        carryover->count = 0;
    }
    const int64_t rested_for = (int64_t)(allocations - central->rest_began);
    carryover->rested_for =
        rested_for > 0 ? haft_min(rested_for, table->layout.rest_allocations) : 0;
    carryover->rest_phase = central->rest_phase;
    carryover->taken = false;
}
