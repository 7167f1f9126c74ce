/* Categories. The standard lets an entry be in several and forbids only cycles, so they form a
 * directed acyclic graph, kept as lists of indices in the form that tools ask for. */
#include "mpit/category.h"

#include <limits.h>
#include <string.h>

static int changes;

static void note_change(void)
{
    if (changes < INT_MAX)
        changes++;
}

int haft_category_changes(void)
{
    return changes;
}

static haft_status find_or_add(const char *name, haft_category **category)
{
    *category = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, name);
    if (*category != NULL)
        return HAFT_OK;
    note_change();
    void *entry = NULL;
    const haft_status status =
        haft_catalog_add(HAFT_MPIT_CATEGORY, 0, name, NULL, sizeof **category, &entry);
    *category = entry;
    return status;
}

/* Where @p index is, or belongs. */
static int position_of(const haft_member_list *list, int index)
{
    int low = 0;
    for (int high = list->count; low < high;) {
        const int middle = low + (high - low) / 2;
        if (list->indices[middle] < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

haft_status haft_category_join(const char *name, haft_mpit_kind kind, int index)
{
    haft_category *category;
    const haft_status status = find_or_add(name, &category);
    if (status != HAFT_OK)
        return status;
    haft_member_list *list = &category->members[kind];
    const int position = position_of(list, index);
    if (position < list->count && list->indices[position] == index)
        return HAFT_OK;
    if (list->count == list->capacity) {
        const int capacity = 2 * list->capacity + 4;
        int *moved = haft_realloc(list->indices, (size_t)capacity * sizeof *moved, HAFT_MEM_TOOL);
        if (moved == NULL)
            return HAFT_ERR_NO_MEMORY;
        list->indices = moved;
        list->capacity = capacity;
    }
    int *place = &list->indices[position];
    memmove(place + 1, place, (size_t)(list->count++ - position) * sizeof *place);
    *place = index;
    note_change();
    return HAFT_OK;
}

/* Whether @p wanted is @p top or lies below it. Neither recurses nor visits a category twice. */
static bool reaches(haft_category *top, const haft_category *wanted)
{
    static uint64_t search;
    search++;
    top->next_to_search = NULL;
    for (haft_category *waiting = top; waiting != NULL;) {
        if (waiting == wanted)
            return true;
        const haft_member_list *children = &waiting->members[HAFT_MPIT_CATEGORY];
        waiting = waiting->next_to_search;
        for (int i = 0; i < children->count; i++) {
            haft_category *child = haft_catalog_at(HAFT_MPIT_CATEGORY, children->indices[i]);
            if (child->last_search != search) {
                child->last_search = search;
                child->next_to_search = waiting;
                waiting = child;
            }
        }
    }
    return false;
}

haft_status haft_mpit_add_category(haft_mpit_registry *registry, const char *name,
                                   const char *description, const char *parent)
{
    haft_status status =
        registry == NULL ? HAFT_ERR_ARGUMENT : haft_catalog_check_texts(name, description);
    if (status == HAFT_OK && parent != NULL)
        status = haft_catalog_check_texts(parent, NULL);
    if (status != HAFT_OK)
        return status;

    haft_category *category = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, name);
    if (parent != NULL) {
        const haft_category *above = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, parent);
        if (strcmp(name, parent) == 0 ||
            (category != NULL && above != NULL && reaches(category, above)))
            return HAFT_ERR_ARGUMENT;
    }

    status = find_or_add(name, &category);
    if (status != HAFT_OK)
        return status;
    const char *earlier = category->entry.description;
    status = haft_catalog_describe(&category->entry, description);
    if (category->entry.description != earlier)
        note_change();
    if (status != HAFT_OK || parent == NULL)
        return status;
    return haft_category_join(parent, HAFT_MPIT_CATEGORY, category->entry.index);
}

void haft_category_release_all(void)
{
    for (int i = 0; i < haft_catalog_count(HAFT_MPIT_CATEGORY); i++) {
        haft_category *category = haft_catalog_at(HAFT_MPIT_CATEGORY, i);
        for (int kind = 0; kind <= HAFT_MPIT_CATEGORY; kind++)
            haft_free(category->members[kind].indices);
    }
    changes = 0;
}
