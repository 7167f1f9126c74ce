/* Lookup out of line, and the explanation of a handle that fails it. */
#include "handlemem/diagnose.h"

#include "finding/misuse.h"
#include "handlemem/page.h"

#include <inttypes.h>
#include <stdio.h>

void *haft_object_lookup(haft_table *table, haft_handle handle)
{
    const haft_slot_place place = haft_place_of(table, handle);
    if (haft_likely(place.page))
        return (haft_handle)atomic_load(haft_place_state(place)) == handle
                   ? haft_place_object(place)
                   : NULL;
    const haft_table_params *const params = &table->layout.params;
    const uint32_t index = handle - HAFT_BUILTIN_HANDLE(params->kind, 0);
    return index < params->builtin_count
               ? (char *)params->builtin_objects + index * params->object_size
               : NULL;
}

void *haft_object_get_resume(haft_table *table, haft_handle handle, haft_handle seen)
{
    (void)seen;
    return haft_object_lookup(table, handle);
}

static bool was_issued(const haft_table *table, haft_slot_place place, haft_handle handle)
{
    const haft_layout *const layout = &table->layout;
    const uint64_t state = haft_page_state(table, place);
    if (haft_state_is_unused(state) || haft_handle_payload(handle) > layout->payload_mask)
        return false;
    return place.page == table->direct || place.page->wrapped ||
           (handle >= (layout->prefix | layout->first_generation) &&
            handle <= haft_state_handle(state));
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

static const char *problem_of(haft_action action, haft_status reason)
{
    switch (reason) {
    case HAFT_ERR_FREED:
        return action == HAFT_ACTION_FREE      ? "double-free"
               : action == HAFT_ACTION_RELEASE ? "over-release"
                                               : "stale-use";
    case HAFT_ERR_NOT_RETAINED:
        return "over-release";
    case HAFT_ERR_WRONG_KIND:
        return "wrong-kind";
    case HAFT_ERR_NO_TABLE:
        return "stale-use";
    case HAFT_ERR_LIMIT:
        return "exhaustion";
    default:
        return "invalid-handle";
    }
}

static const char *words_for(haft_status reason)
{
    switch (reason) {
    case HAFT_ERR_FREED:
        return "";
    case HAFT_ERR_ARGUMENT:
        return "its table was not created as counted";
    case HAFT_ERR_LIMIT:
        return "it has as many retains as an object can";
    default:
        return haft_status_text(reason);
    }
}

haft_status haft_refuse(haft_table *table, haft_handle handle, haft_action action,
                        haft_status reason, const haft_call *call)
{
    static const char *const roles[] = {[HAFT_ACTION_USE] = "used",
                                        [HAFT_ACTION_FREE] = "freed",
                                        [HAFT_ACTION_RETAIN] = "retained",
                                        [HAFT_ACTION_RELEASE] = "released"};
    if (reason == HAFT_OK)
        reason = haft_handle_check(table, handle);
    if (reason == HAFT_OK) /* it has been issued again since */
        reason = HAFT_ERR_FREED;

    life known = life_of(table, handle);
    char why[160];
    const haft_table *const rightful =
        reason == HAFT_ERR_WRONG_KIND ? rightful_table(handle, &known) : NULL;
    if (rightful)
        snprintf(why, sizeof why, "it is a live %s", rightful->layout.params.name);
    else
        snprintf(why, sizeof why, "%s", words_for(reason));

    const bool again = action == HAFT_ACTION_FREE && reason == HAFT_ERR_FREED;
    haft_report_misuse(&(haft_misuse){problem_of(action, reason),
                                      table->layout.params.name,
                                      {{again ? "freed again" : roles[action], haft_site_of(call)},
                                       {again ? "first freed" : "freed", known.freed},
                                       {"created", known.created}}},
                       "0x%08" PRIx32 "%s%s", handle, why[0] ? ": " : "", why);
    return reason;
}

void *haft_object_use_at(haft_table *table, haft_handle handle, const char *file, int line,
                         const char *function)
{
    void *const object = haft_object_lookup(table, handle);
    if (haft_unlikely(!object))
        haft_refuse(table, handle, HAFT_ACTION_USE, HAFT_OK, HAFT_THIS_CALL);
    return object;
}
