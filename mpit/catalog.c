/* The tool interface's variables, categories and enums, by index and by name. For each kind of
 * entry, an array by index and a uthash index by name. Entries are separate blocks, so that
 * growing the array moves nothing that a handle or a tool points to. */
#include "mpit/catalog.h"

#include <string.h>

#define FIRST_CAPACITY 32

typedef struct entry_list {
    haft_mpit_entry **entries;
    int count;
    int capacity;
    /* Performance variables of different classes may share a name. Other kinds use the first. */
    haft_mpit_entry *by_name[HAFT_MPIT_CLASS_COUNT];
} entry_list;

static entry_list lists[HAFT_MPIT_KIND_COUNT];

bool haft_catalog_is_kind(haft_mpit_kind kind)
{
    return (unsigned)kind < HAFT_MPIT_KIND_COUNT;
}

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

haft_status haft_catalog_describe(haft_mpit_entry *entry, const char *description)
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

static haft_status make_room(entry_list *list)
{
    if (list->count < list->capacity)
        return HAFT_OK;
    if (list->count == HAFT_MPIT_COUNT_LIMIT)
        return HAFT_ERR_LIMIT;
    const int capacity = list->capacity == 0 ? FIRST_CAPACITY : 2 * list->capacity;
    haft_mpit_entry **moved =
        haft_realloc(list->entries, (size_t)capacity * sizeof(haft_mpit_entry *), HAFT_MEM_TOOL);
    if (moved == NULL)
        return HAFT_ERR_NO_MEMORY;
    list->entries = moved;
    list->capacity = capacity;
    return HAFT_OK;
}

static bool add_to_index(haft_mpit_entry **index, haft_mpit_entry *entry)
{
    HASH_ADD_KEYPTR(hh, *index, entry->name, strlen(entry->name), entry);
    return entry->hh.tbl != NULL;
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
    const haft_status status = make_room(list);
    if (status != HAFT_OK)
        return status;
    const size_t name_size = strlen(name) + 1;
    haft_mpit_entry *fresh = haft_calloc(1, size + name_size, HAFT_MEM_TOOL);
    if (fresh == NULL)
        return HAFT_ERR_NO_MEMORY;
    fresh->name = memcpy((char *)fresh + size, name, name_size);
    if (haft_catalog_describe(fresh, description) != HAFT_OK ||
        !add_to_index(index_of(kind, pvar_class), fresh)) {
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
    for (entry_list *list = lists; list < lists + HAFT_MPIT_KIND_COUNT; list++) {
        for (int i = 0; i < HAFT_MPIT_CLASS_COUNT; i++)
            HASH_CLEAR(hh, list->by_name[i]);
        for (int i = 0; i < list->count; i++)
            discard(list->entries[i]);
        haft_free(list->entries);
        *list = (entry_list){0};
    }
}
