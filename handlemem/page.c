/* Maps, trims and finds the pages that hold a table's slots. A table reserves one address range
 * if it can, so that a lookup is arithmetic, and commits pages as it grows. Otherwise it maps
 * them in runs that grow with it, and is looked up through its directory. Either way nothing is
 * unmapped while the table exists: a trimmed page reads as zeros, so a lookup can race with
 * anything. Pages that the caller lends do go back, but a lookup reads only states, and theirs
 * lie apart. */
#include "handlemem/page.h"

#include <haft/trmem.h>

#include "base/pages.h"
#include "base/step.h"
#include "handlemem/carryover.h"
#include "valgrind/annotate.h"

/* All tables together leave three quarters of a 47-bit address space to the host. */
#define RESERVATION_BUDGET (UINT64_C(1) << 45)

static _Atomic uint64_t reserved_bytes;

/* With @p apart, the states lie in the page's record and not beside their objects. */
static haft_page *new_page(const haft_table *table, uint32_t slots, bool apart)
{
    const size_t bits_size = sizeof(uint64_t) * HAFT_SET_COUNT * table->layout.set_words;
    const size_t record_size = table->layout.traced ? sizeof(haft_history) : sizeof(haft_state);
    const size_t records_size = apart ? slots * record_size : 0;
    const size_t made_size = table->layout.made_once ? slots * sizeof(bool) : 0;
    haft_page *const page =
        haft_calloc(1, sizeof *page + bits_size + records_size + made_size, HAFT_MEM_TABLES);
    if (!page)
        return NULL;
    char *const behind_bits = (char *)page->bits + bits_size;
    page->slot_count = slots;
    page->states = apart ? behind_bits : NULL;
    page->state_stride = record_size;
    page->made = (bool *)(behind_bits + records_size);
    page->histories = table->layout.traced ? (haft_history *)behind_bits : NULL;
    return page;
}

static bool commit(haft_table *table, size_t size)
{
    struct haft_central *const central = &table->central;
    const size_t step = table->layout.params.huge_pages ? HAFT_HUGE_PAGE_SIZE : haft_page_size();
    const size_t end = haft_min(haft_round_up(size, step), central->range_size);
    if (end > central->committed &&
        !haft_pages_commit(central->range + central->committed, end - central->committed))
        return false;
    central->committed = haft_max(central->committed, end);
    return true;
}

/* They lie at the end of the table's range. */
static size_t size_of_cells(const haft_layout *layout)
{
    return layout->movable ? haft_round_up(sizeof(haft_cell) << layout->slot_bits, haft_page_size())
                           : 0;
}

static bool commit_cells(const haft_table *table, uint32_t first, uint32_t count)
{
    const size_t start = first * sizeof(haft_cell) & -haft_page_size();
    return haft_pages_commit(table->view.states + start,
                             (first + count) * sizeof(haft_cell) - start);
}

static void fill_cells(const haft_page *page)
{
    haft_cell *const cells = (haft_cell *)page->states;
    const char *const objects = page->objects;
    for (uint32_t index = 0; index < page->slot_count; index++)
        haft_poke(&cells[index].object, (uintptr_t)objects + index * page->object_stride);
}

/* Under a limit on address space, a reservation would take what the host needs. */
static void try_to_reserve(haft_table *table)
{
    const haft_layout *const layout = &table->layout;
    const size_t size = haft_round_up(layout->stride << layout->slot_bits, haft_page_size()) +
                        size_of_cells(layout);
    if (layout->states_apart || haft_address_space_limit() != UINT64_MAX ||
        size > RESERVATION_BUDGET - haft_min(reserved_bytes, RESERVATION_BUDGET))
        return;
    const bool huge = layout->params.huge_pages;
    table->central.range =
        haft_pages_reserve(size, huge ? HAFT_HUGE_PAGE_SIZE : layout->params.alignment);
    if (!table->central.range)
        return;
    table->central.range_size = size;
    reserved_bytes += size;
    if (huge)
        haft_pages_prefer_huge(table->central.range, size);
}

/* Each of the two states differs from the handles that lead to it in the lowest bit. */
static void match_nothing(haft_table *table)
{
    table->unmatched[0] = HAFT_CLAIMED | 1;
    table->unmatched[2] = HAFT_CLAIMED;
    table->view = (haft_table_view){.states = (char *)table->unmatched,
                                    .objects = (char *)table->unmatched,
                                    .stride = sizeof(haft_cell),
                                    .state_offset = table->layout.state_offset,
                                    .generation_step = UINT64_C(1) << table->layout.slot_bits,
                                    .slot_mask = 1,
                                    .lookup_mask = 1,
                                    .lookup_states = (char *)table->unmatched};
    table->builtins = (haft_builtin_view){0};
}

static size_t directory_size(const haft_layout *layout)
{
    return ((layout->slot_count >> layout->page_shift) + 1) * sizeof(haft_page *);
}

bool haft_pages_open(haft_table *table)
{
    const haft_layout *const layout = &table->layout;
    match_nothing(table);
    table->builtins = (haft_builtin_view){
        layout->params.builtin_count, HAFT_BUILTIN_HANDLE(layout->params.kind, 0),
        layout->params.builtin_objects, layout->params.object_size};
    /* Mapped, since most of a large directory is never touched. */
    table->directory = haft_pages_map(directory_size(layout), 0);
    if (!table->directory)
        return false;
    haft_tool_add_roots((void *)table->directory, directory_size(layout));
    if (layout->params.direct_count) {
        table->direct = new_page(table, layout->params.direct_count, true);
        if (!table->direct)
            return false;
        table->direct->objects = layout->params.direct_objects;
        table->direct->object_stride = layout->params.object_size;
    }

    try_to_reserve(table);
    if (!table->central.range)
        return true;
    haft_table_view *const view = &table->view;
    view->has_cells = layout->movable;
    if (view->has_cells) {
        view->states = table->central.range + table->central.range_size - size_of_cells(layout);
    } else {
        view->states = view->lookup_states = table->central.range + layout->state_offset;
        view->objects = table->central.range;
        view->stride = layout->stride;
        view->lookup_mask = layout->slot_mask;
    }
    view->slot_mask = layout->slot_mask;
    if (!(view->has_cells ? commit_cells(table, 0, 1) : commit(table, layout->stride)))
        return false;
    haft_poke((haft_state *)view->states, 1);
    return true;
}

static void unmap_roots(void *mapping, size_t size)
{
    if (!mapping)
        return;
    haft_tool_allow(mapping, size);
    haft_tool_remove_roots(mapping, size);
    haft_pages_unmap(mapping, size);
}

static void free_page(haft_page *page)
{
    if (!page)
        return;
    unmap_roots(page->mapping, page->run_size);
    haft_free((void *)atomic_load(&page->epochs));
    haft_free(page);
}

void haft_pages_close(haft_table *table)
{
    match_nothing(table);
    haft_regions_forget(&table->lent_pages, 0, UINTPTR_MAX);
    free_page(table->direct);
    for (uint32_t number = 0; number < atomic_load(&table->page_count); number++)
        free_page(table->directory[number]);
    atomic_store(&table->page_count, 0);
    atomic_store(&table->newest_run, NULL);
    unmap_roots((void *)table->directory, directory_size(&table->layout));
    table->directory = NULL;
    table->direct = NULL;
    haft_pages_unmap(table->central.range, table->central.range_size);
    reserved_bytes -= table->central.range_size;
}

/* An eighth more at a time keeps a table to about a hundred of the kernel's mappings. */
static bool map_run(haft_table *table, haft_page *first)
{
    const haft_layout *const layout = &table->layout;
    const uint32_t have = atomic_load(&table->page_count);
    const uint32_t missing = ((layout->slot_count - 1) >> layout->page_shift) + 1 - have;
    for (size_t pages = haft_min(have / 8 + 1, missing); pages > 0; pages /= 8) {
        const size_t size = haft_round_up(pages * layout->page_size, haft_page_size());
        char *const run = haft_pages_map(size, layout->params.alignment);
        if (!run)
            continue;
        if (layout->params.huge_pages)
            haft_pages_prefer_huge(run, size);
        haft_tool_forbid(run, size);
        haft_tool_add_roots(run, size);
        first->mapping = table->central.room = run;
        first->run_size = size;
        table->central.room_size = pages * layout->page_size;
        return true;
    }
    return false;
}

static char *take_brought(haft_table *table, const haft_page *page)
{
    haft_page_errand *const errand = table->central.errand;
    char *const memory = errand->brought;
    errand->needed = !memory;
    if (!memory || !haft_regions_make_room(&table->lent_pages))
        return NULL;
    haft_regions_insert(&table->lent_pages,
                        (haft_region){.start = (uintptr_t)memory,
                                      .end = (uintptr_t)memory + table->layout.page_size,
                                      .number = page->first_slot});
    errand->brought = NULL;
    return memory;
}

static char *find_memory(haft_table *table, haft_page *page)
{
    struct haft_central *const central = &table->central;
    const size_t size = table->layout.page_size, offset = page->first_slot * table->layout.stride;
    if (table->layout.lent)
        return take_brought(table, page);
    if (table->view.has_cells && !commit_cells(table, page->first_slot, page->slot_count))
        return NULL;
    if (central->range)
        return commit(table, offset + size) ? central->range + offset : NULL;
    if (central->room_size == 0 && !map_run(table, page))
        return NULL;
    central->room += size;
    central->room_size -= size;
    return central->room - size;
}

bool haft_page_add(haft_table *table)
{
    const haft_layout *const layout = &table->layout;
    const uint32_t number = atomic_load(&table->page_count);
    haft_page *const page = new_page(table, 1U << layout->page_shift, layout->states_apart);
    if (!page)
        return false;
    page->first_slot = number << layout->page_shift;
    char *const memory = find_memory(table, page);
    if (!memory) {
        haft_free(page);
        return false;
    }
    page->objects = memory + layout->object_offset;
    page->object_stride = layout->stride;
    if (table->view.has_cells) {
        page->states = (char *)haft_view_state(&table->view, page->first_slot);
        page->state_stride = sizeof(haft_cell);
        page->trimmed = true; /* none of it is resident yet */
        table->central.trimmed_pages++;
    } else if (!layout->states_apart) {
        page->states = memory + layout->state_offset;
        page->state_stride = layout->stride;
    }
    page->tenant = page;
    HAFT_STEP("grow: mapped");
    atomic_store(&table->directory[number], page);
    HAFT_STEP("grow: listed");
    atomic_store(&table->page_count, number + 1);
    if (number == 0 && table->central.range && !table->view.has_cells)
        page->run_size = table->central.range_size;
    if (page->run_size) {
        page->older_run = atomic_load(&table->newest_run);
        atomic_store(&table->newest_run, page);
    }
    return true;
}

uint32_t haft_page_next_generation(const haft_table *table, haft_slot_place place)
{
    const uint64_t state = haft_peek(haft_place_state(place));
    if (haft_state_is_unused(state))
        return haft_carryover_generation(table->central.carryover,
                                         place.page->first_slot + place.index);
    return ((haft_state_handle(state) & table->layout.payload_mask) >> table->layout.slot_bits) + 1;
}

/* A trim wipes the states that lie in the page. Its slots then look unused, and like those of a
 * new table they go on from the generations in the carryover. */
static bool save_generations(const haft_table *table, haft_page *page)
{
    if (!haft_carryover_grow(table->central.carryover, table->central.fresh))
        return false;
    HAFT_EACH_PLACE (place, page)
        if (!haft_state_is_unused(haft_peek(haft_place_state(place))))
            haft_carryover_set(table->central.carryover, page->first_slot + place.index,
                               haft_page_next_generation(table, place) % table->layout.generations);
    page->was_wiped = true;
    return true;
}

/* The number of the page that began with the memory which @p page has now. */
static size_t place_of_memory(const haft_table *table, const haft_page *page)
{
    return table->view.has_cells
               ? (size_t)(page->objects - table->central.range) / table->layout.page_size
               : page->first_slot >> table->layout.page_shift;
}

void haft_page_take_memory(haft_table *table, haft_page *page, haft_page *donor)
{
    char *const memory = haft_peek(&donor->objects);
    haft_poke(&donor->objects, haft_peek(&page->objects));
    haft_poke(&page->objects, memory);
    haft_poke(&table->directory[place_of_memory(table, donor)]->tenant, donor);
    haft_poke(&table->directory[place_of_memory(table, page)]->tenant, page);
    donor->trimmed = true;
    page->trimmed = false;
    fill_cells(page);
}

/* Whether the page before or after @p page adjoins it in memory, and still needs its bytes. */
static bool is_needed(const haft_table *table, const haft_page *page, int64_t distance)
{
    const int64_t number = (int64_t)place_of_memory(table, page) + distance;
    if (number < 0 || number >= atomic_load(&table->page_count))
        return false;
    const haft_page *const other = haft_peek(&table->directory[number])->tenant;
    return !other->trimmed && !(distance < 0 ? page : other)->mapping;
}

size_t haft_page_trim(haft_table *table, haft_page *page)
{
    const haft_layout *const layout = &table->layout;
    if (!layout->states_apart && !table->view.has_cells && !save_generations(table, page))
        return 0;
    page->trimmed = true;
    table->central.trimmed_pages++;
    HAFT_STEP("trim: saved");
    if (layout->lent)
        return layout->page_size;

    /* A system page that two pages share goes with the second of them. */
    const size_t unit = haft_page_size();
    uintptr_t start = (uintptr_t)page->objects - layout->object_offset;
    uintptr_t end = start + layout->page_size;
    start = is_needed(table, page, -1) ? start : start & ~(unit - 1);
    end = is_needed(table, page, 1) ? end : haft_round_up(end, unit);

    /* Slot 0 keeps its state: as zeros, it would match the null handle. */
    size_t bytes = 0;
    const uintptr_t spared = (uintptr_t)table->view.states;
    if (spared >= start && spared < end) {
        bytes = haft_pages_discard((void *)start, spared - start);
        start = spared + sizeof(haft_state);
    }
    bytes += haft_pages_discard((void *)start, end - start);
    HAFT_STEP("trim: discarded");
    return bytes;
}

bool haft_page_revive(haft_table *table, haft_page *page)
{
    if (table->layout.lent) {
        char *const memory = take_brought(table, page);
        if (!memory)
            return false;
        page->objects = memory;
    }
    if (table->view.has_cells)
        fill_cells(page);
    page->trimmed = false;
    table->central.trimmed_pages--;
    return true;
}
