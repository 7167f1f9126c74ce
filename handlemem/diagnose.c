/* Lookup out of line, in both directions, and the explanation of a handle that fails it. */
#include "handlemem/slow.h"

#include "finding/report.h"
#include "handlemem/carryover.h"
#include "handlemem/page.h"

#include <inttypes.h>

void *haft_object_lookup(haft_table *table, haft_handle handle)
{
    const haft_slot_place place = haft_place_of(table, handle);
    if (haft_likely(place.page))
        return (haft_handle)atomic_load(haft_place_state(place)) == handle
                   ? haft_place_object(place)
                   : NULL;
    const haft_builtin_view *const builtins = &table->builtins;
    const uint32_t index = handle - builtins->first;
    return index < builtins->count ? builtins->objects + index * builtins->stride : NULL;
}

void *haft_object_get_resume(haft_table *table, haft_handle handle, haft_handle fresh)
{
    (void)fresh;
    const haft_state *const state = haft_view_state(&table->view, handle);
    if (table->view.has_cells && haft_likely((haft_handle)atomic_load(state) == handle))
        return haft_object_in_cell((const uint64_t *)state);
    return haft_object_lookup(table, handle);
}

/* The index of the element that starts at @p object, or SIZE_MAX. */
static size_t index_in(const void *array, size_t size, size_t stride, const void *object)
{
    const size_t offset = (uintptr_t)object - (uintptr_t)array;
    return offset < size && offset % stride == 0 ? offset / stride : SIZE_MAX;
}

static haft_slot_place place_at(const haft_table *table, const void *object)
{
    const haft_layout *const layout = &table->layout;
    const haft_region *const lent =
        layout->lent ? haft_regions_from(&table->lent_pages, (uintptr_t)object) : NULL;
    if (lent && lent->start <= (uintptr_t)object) {
        const size_t index =
            index_in((void *)lent->start, layout->page_size, layout->stride, object);
        return index == SIZE_MAX ? (haft_slot_place){0}
                                 : haft_place_of_word(table, lent->number + index);
    }
    const size_t number =
        table->view.has_cells
            ? ((uintptr_t)object - (uintptr_t)table->central.range) / layout->page_size
            : SIZE_MAX;
    if (number < atomic_load(&table->page_count)) {
        haft_page *const page = haft_peek(&table->directory[number]->tenant);
        const size_t index = index_in(page->objects, layout->page_size, layout->stride, object);
        return (haft_slot_place){index == SIZE_MAX ? NULL : page, (uint32_t)index};
    }
    for (const haft_page *run = atomic_load(&table->newest_run); run; run = run->older_run) {
        const size_t index =
            index_in(run->objects, run->run_size - layout->object_offset, layout->stride, object);
        if (index >= layout->slot_count - run->first_slot)
            continue;
        /* The slack at the end of a run would pass for a slot of the next. */
        const haft_slot_place place =
            haft_place_of(table, layout->prefix | (run->first_slot + (uint32_t)index));
        if (place.page && haft_place_object(place) == object)
            return place;
    }
    const size_t size = layout->params.object_size;
    const size_t index =
        index_in(layout->params.direct_objects, layout->params.direct_count * size, size, object);
    return (haft_slot_place){index == SIZE_MAX ? NULL : table->direct, (uint32_t)index};
}

haft_handle haft_object_handle(haft_table *table, const void *object)
{
    if (!table)
        return HAFT_HANDLE_NULL;
    const bool lent = table->layout.lent;
    if (lent)
        haft_lock_take(&table->lock);
    const haft_slot_place place = place_at(table, object);
    const uint64_t state = place.page ? atomic_load(haft_place_state(place)) : 0;
    if (lent)
        haft_lock_drop(&table->lock);
    if (place.page)
        return haft_state_is_live(state) ? (haft_handle)state : HAFT_HANDLE_NULL;
    const haft_builtin_view *const builtins = &table->builtins;
    const size_t index =
        index_in(builtins->objects, builtins->count * builtins->stride, builtins->stride, object);
    return index == SIZE_MAX ? HAFT_HANDLE_NULL : builtins->first + (uint32_t)index;
}

static bool was_issued(const haft_table *table, haft_slot_place place, haft_handle handle)
{
    const haft_layout *const layout = &table->layout;
    if ((haft_state_is_unused(haft_peek(haft_place_state(place))) && !place.page->was_wiped) ||
        haft_handle_payload(handle) > layout->payload_mask)
        return false;
    const uint32_t generation = haft_handle_payload(handle) >> layout->slot_bits;
    return place.page == table->direct || place.page->wrapped ||
           (generation >= table->central.carryover->first &&
            generation < haft_page_next_generation(table, place));
}

haft_status haft_diagnose(haft_table *table, haft_handle handle)
{
    if (!atomic_load(&table->open))
        return HAFT_ERR_NO_TABLE;
    if (haft_handle_storage(handle) == HAFT_STORAGE_INVALID)
        return HAFT_ERR_NULL_HANDLE;
    if (haft_handle_kind(handle) != table->layout.params.kind)
        return HAFT_ERR_WRONG_KIND;
    if (haft_object_lookup(table, handle))
        return HAFT_OK;
    const haft_slot_place place = haft_place_of(table, handle);
    return place.page && was_issued(table, place, handle) ? HAFT_ERR_FREED : HAFT_ERR_NEVER_ISSUED;
}

haft_status haft_handle_check(haft_table *table, haft_handle handle)
{
    if (!table)
        return HAFT_ERR_ARGUMENT;
    if (haft_object_get(table, handle))
        return HAFT_OK;
    haft_lock_take(&table->lock);
    const haft_status status = haft_diagnose(table, handle);
    haft_lock_drop(&table->lock);
    return status;
}

typedef struct life {
    haft_site_id created, freed;
} life;

/* Known while the object is live, and until the next object of its slot is freed. */
static life life_of(const haft_table *table, haft_handle handle)
{
    const haft_slot_place place = haft_place_of(table, handle);
    if (!place.page || !place.page->histories)
        return (life){0};
    const haft_history *const history = &place.page->histories[place.index];
    if ((haft_handle)atomic_load(haft_place_state(place)) == handle)
        return (life){history->created, history->freed};
    if (history->last_handle == handle)
        return (life){history->last_created, history->last_freed};
    return (life){0};
}

/* The open table in which a handle of the wrong kind is live, if there is one. */
static haft_table *rightful_table(haft_handle handle, life *known)
{
    haft_table *table;
    for (uint32_t id = 0; (table = haft_table_numbered(id)); id++) {
        haft_lock_take(&table->lock);
        const bool live = haft_diagnose(table, handle) == HAFT_OK;
        if (live)
            *known = life_of(table, handle);
        haft_lock_drop(&table->lock);
        if (live)
            return table;
    }
    return NULL;
}

/* For each action: its role in a finding, and the problem if its object has been freed. */
static const struct {
    const char *role, *if_freed;
} actions[] = {
    [HAFT_ACTION_USE] = {"used", "stale-use"},
    [HAFT_ACTION_FREE] = {"freed", "double-free"},
    [HAFT_ACTION_RETAIN] = {"retained", "stale-use"},
    [HAFT_ACTION_RELEASE] = {"released", "over-release"},
};

/* For each reason: the problem, unless that is "invalid-handle", and the words that explain it,
 * unless they are those of haft_status_text. */
static const struct {
    const char *problem, *words;
} reasons[HAFT_ERR_NO_TABLE + 1] = {
    [HAFT_ERR_ARGUMENT] = {.words = "its table was not created as counted"},
    [HAFT_ERR_LIMIT] = {"exhaustion", "it has as many retains as an object can"},
    [HAFT_ERR_WRONG_KIND] = {.problem = "wrong-kind"},
    [HAFT_ERR_FREED] = {.words = ""},
    [HAFT_ERR_NOT_RETAINED] = {.problem = "over-release"},
    [HAFT_ERR_NO_TABLE] = {.problem = "stale-use"},
};

haft_status haft_refuse(haft_table *table, haft_handle handle, haft_action action,
                        haft_status reason, haft_site_id site)
{
    if (reason == HAFT_UNRESOLVED)
        reason = haft_handle_check(table, handle);
    if (reason == HAFT_OK) /* it has been issued again since */
        reason = HAFT_ERR_FREED;

    life known = life_of(table, handle);
    const haft_table *const rightful =
        reason == HAFT_ERR_WRONG_KIND ? rightful_table(handle, &known) : NULL;
    const char *why = reasons[reason].words ?: haft_status_text(reason);
    if (rightful)
        why = "it is a live "; /* and its table's name */
    const char *problem = reasons[reason].problem ?: "invalid-handle";
    if (reason == HAFT_ERR_FREED)
        problem = actions[action].if_freed;

    const bool again = action == HAFT_ACTION_FREE && reason == HAFT_ERR_FREED;
    haft_report_misuse(table->layout.params.scope, problem, table->layout.params.name,
                       HAFT_CLUES(haft_clue_at(again ? "freed again" : actions[action].role, site),
                                  haft_clue_at(again ? "first freed" : "freed", known.freed),
                                  haft_clue_at("created", known.created)),
                       "0x%08" PRIx32 "%s%s%s", handle, why[0] ? ": " : "", why,
                       rightful ? rightful->layout.params.name : "");
    return reason;
}

void *haft_object_use_at(haft_table *table, haft_handle handle, const char *file, int line,
                         const char *function)
{
    void *const object = haft_object_lookup(table, handle);
    if (haft_unlikely(!object))
        haft_refuse(table, handle, HAFT_ACTION_USE, HAFT_UNRESOLVED, haft_site_of(HAFT_THIS_CALL));
    return object;
}
