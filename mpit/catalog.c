/* The tool interface's variables, categories and enums. Each kind of entry has an array by index
 * and a hash table by name. Entries are separate blocks, so that growing the array moves nothing
 * that a handle or a tool points to.
 *
 * The standard lets an entry be in several categories and forbids only cycles. So categories form a
 * directed acyclic graph, kept as lists of indices in the form that tools ask for. */
#include "mpit/catalog.h"

#include <limits.h>
#include <string.h>

typedef struct entry_list {
    haft_mpit_entry **entries;
    int count;
    /* Performance variables of different classes may share a name. Other kinds use the first. */
    haft_mpit_entry *by_name[HAFT_MPIT_CLASS_COUNT];
} entry_list;

static entry_list lists[HAFT_MPIT_KIND_COUNT];
int haft_category_changes;

int haft_catalog_count(haft_mpit_kind kind)
{
    return lists[kind].count;
}

void *haft_catalog_at(haft_mpit_kind kind, int index)
{
    return index >= 0 && index < lists[kind].count ? lists[kind].entries[index] : NULL;
}

static haft_mpit_entry **index_of(haft_mpit_kind kind, haft_mpit_class pvar_class)
{
    return &lists[kind].by_name[kind == HAFT_MPIT_PVAR ? pvar_class : 0];
}

void *haft_catalog_find(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name)
{
    if (kind == HAFT_MPIT_PVAR && (unsigned)pvar_class >= HAFT_MPIT_CLASS_COUNT)
        return NULL;
    haft_mpit_entry *head = *index_of(kind, pvar_class);
    haft_mpit_entry *found;
    HASH_FIND_STR(head, name, found);
    return found;
}

haft_status haft_catalog_check_texts(const char *name, const char *description)
{
    if (name == NULL || name[0] == '\0')
        return HAFT_ERR_ARGUMENT;
    if (strlen(name) > HAFT_MPIT_NAME_LIMIT ||
        (description != NULL && strlen(description) > HAFT_MPIT_DESCRIPTION_LIMIT))
        return HAFT_ERR_LIMIT;
    return HAFT_OK;
}

/* Gives @p entry a description unless it has one, which a tool may be holding. */
static haft_status describe(haft_mpit_entry *entry, const char *description)
{
    if (entry->description != NULL || description == NULL || description[0] == '\0')
        return HAFT_OK;
    const size_t size = strlen(description) + 1;
    entry->description = haft_malloc(size, HAFT_MEM_TOOL);
    if (entry->description == NULL)
        return HAFT_ERR_NO_MEMORY;
    memcpy(entry->description, description, size);
    return HAFT_OK;
}

/* Returns @p array with room for one element more than @p count, or NULL. Its capacity is always
 * a power of two. */
static void *with_room(void *array, size_t count, size_t element_size)
{
    if (count > 0 && !haft_is_power_of_two(count))
        return array;
    return haft_realloc(array, haft_max(1, 2 * count) * element_size, HAFT_MEM_TOOL);
}

static void discard(haft_mpit_entry *entry)
{
    haft_free(entry->description);
    haft_free(entry);
}

haft_status haft_catalog_add(haft_mpit_kind kind, haft_mpit_class pvar_class, const char *name,
                             const char *description, size_t size, void **entry)
{
    entry_list *list = &lists[kind];
    if (list->count == HAFT_MPIT_COUNT_LIMIT)
        return HAFT_ERR_LIMIT;
    haft_mpit_entry **entries = with_room(list->entries, list->count, sizeof(haft_mpit_entry *));
    if (entries == NULL)
        return HAFT_ERR_NO_MEMORY;
    list->entries = entries;
    const size_t name_size = strlen(name) + 1;
    haft_mpit_entry *fresh = haft_calloc(1, size + name_size, HAFT_MEM_TOOL);
    if (fresh == NULL)
        return HAFT_ERR_NO_MEMORY;
    fresh->name = memcpy((char *)fresh + size, name, name_size);
    if (describe(fresh, description) == HAFT_OK)
        HASH_ADD_KEYPTR(hh, *index_of(kind, pvar_class), fresh->name, name_size - 1, fresh);
    if (fresh->hh.tbl == NULL) {
        discard(fresh);
        return HAFT_ERR_NO_MEMORY;
    }
    fresh->index = list->count;
    list->entries[list->count++] = fresh;
    *entry = fresh;
    return HAFT_OK;
}

void haft_catalog_clear(void)
{
    for (int i = 0; i < haft_catalog_count(HAFT_MPIT_CATEGORY); i++) {
        haft_category *category = haft_catalog_at(HAFT_MPIT_CATEGORY, i);
        for (int kind = 0; kind <= HAFT_MPIT_CATEGORY; kind++)
            haft_free(category->members[kind].indices);
    }
    haft_category_changes = 0;
    for (entry_list *list = lists; list < lists + HAFT_MPIT_KIND_COUNT; list++) {
        for (int i = 0; i < HAFT_MPIT_CLASS_COUNT; i++)
            HASH_CLEAR(hh, list->by_name[i]);
        for (int i = 0; i < list->count; i++)
            discard(list->entries[i]);
        haft_free(list->entries);
        *list = (entry_list){0};
    }
}

static void note_change(void)
{
    if (haft_category_changes < INT_MAX)
        haft_category_changes++;
}

static haft_status find_or_add_category(const char *name, haft_category **category)
{
    void *entry = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, name);
    if (entry == NULL) {
        note_change();
        HAFT_TRY(haft_catalog_add(HAFT_MPIT_CATEGORY, 0, name, NULL, sizeof **category, &entry));
    }
    *category = entry;
    return HAFT_OK;
}

haft_status haft_category_join(const char *name, haft_mpit_kind kind, int index)
{
    haft_category *category;
    HAFT_TRY(find_or_add_category(name, &category));
    haft_member_list *list = &category->members[kind];
    int position = 0; /* where the index is, or belongs */
    for (int end = list->count; position < end;) {
        const int middle = (position + end) / 2;
        if (list->indices[middle] < index)
            position = middle + 1;
        else
            end = middle;
    }
    if (position < list->count && list->indices[position] == index)
        return HAFT_OK;
    int *indices = with_room(list->indices, list->count, sizeof *indices);
    if (indices == NULL)
        return HAFT_ERR_NO_MEMORY;
    memmove(&indices[position + 1], &indices[position],
            (size_t)(list->count - position) * sizeof *indices);
    indices[position] = index;
    *list = (haft_member_list){indices, list->count + 1};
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
    HAFT_TRY(registry == NULL ? HAFT_ERR_ARGUMENT : haft_catalog_check_texts(name, description));
    haft_category *category = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, name);
    if (parent != NULL) {
        HAFT_TRY(haft_catalog_check_texts(parent, NULL));
        const haft_category *above = haft_catalog_find(HAFT_MPIT_CATEGORY, 0, parent);
        if (strcmp(name, parent) == 0 ||
            (category != NULL && above != NULL && reaches(category, above)))
            return HAFT_ERR_ARGUMENT;
    }

    HAFT_TRY(find_or_add_category(name, &category));
    const char *earlier = category->entry.description;
    HAFT_TRY(describe(&category->entry, description));
    if (category->entry.description != earlier)
        note_change();
    return parent ? haft_category_join(parent, HAFT_MPIT_CATEGORY, category->entry.index) : HAFT_OK;
}

static bool has_items(const haft_enum *known, const haft_mpit_item *items, int item_count)
{
    if (known->item_count != item_count)
        return false;
    for (int i = 0; i < item_count; i++) {
        if (known->items[i].value != items[i].value ||
            strcmp(known->items[i].name, items[i].name) != 0)
            return false;
    }
    return true;
}

/* One block holds an enum with all its items, so it is either there whole or not at all. */
haft_status haft_mpit_add_enum(haft_mpit_registry *registry, const char *name,
                               const haft_mpit_item *items, int item_count)
{
    if (registry == NULL || items == NULL || item_count < 1)
        return HAFT_ERR_ARGUMENT;
    if (item_count > HAFT_MPIT_COUNT_LIMIT)
        return HAFT_ERR_LIMIT;
    HAFT_TRY(haft_catalog_check_texts(name, NULL));
    for (int i = 0; i < item_count; i++)
        HAFT_TRY(haft_catalog_check_texts(items[i].name, NULL));

    void *entry = haft_catalog_find(HAFT_MPIT_ENUM, 0, name);
    if (entry != NULL)
        return has_items(entry, items, item_count) ? HAFT_OK : HAFT_ERR_EXISTS;
    size_t size = sizeof(haft_enum);
    for (int i = 0; i < item_count; i++)
        size += sizeof items[i] + strlen(items[i].name) + 1;
    HAFT_TRY(haft_catalog_add(HAFT_MPIT_ENUM, 0, name, NULL, size, &entry));

    haft_enum *fresh = entry;
    fresh->item_count = item_count;
    char *text = (char *)&fresh->items[item_count];
    for (int i = 0; i < item_count; i++) {
        fresh->items[i] = (haft_mpit_item){.name = text, .value = items[i].value};
        text = stpcpy(text, items[i].name) + 1;
    }
    return HAFT_OK;
}
