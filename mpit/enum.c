/* Enums: names for the values of an int variable. One block holds an enum with all its items, so
 * it is either there whole or not at all. */
#include "mpit/catalog.h"

#include <string.h>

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

haft_status haft_mpit_add_enum(haft_mpit_registry *registry, const char *name,
                               const haft_mpit_item *items, int item_count)
{
    if (registry == NULL || items == NULL || item_count < 1)
        return HAFT_ERR_ARGUMENT;
    if (item_count > HAFT_MPIT_COUNT_LIMIT)
        return HAFT_ERR_LIMIT;
    haft_status status = haft_catalog_check_texts(name, NULL);
    if (status != HAFT_OK)
        return status;
    size_t size = sizeof(haft_enum);
    for (int i = 0; i < item_count; i++) {
        status = haft_catalog_check_texts(items[i].name, NULL);
        if (status != HAFT_OK)
            return status;
        size += sizeof items[i] + strlen(items[i].name) + 1;
    }

    void *entry = haft_catalog_find(HAFT_MPIT_ENUM, 0, name);
    if (entry != NULL)
        return has_items(entry, items, item_count) ? HAFT_OK : HAFT_ERR_EXISTS;
    status = haft_catalog_add(HAFT_MPIT_ENUM, 0, name, NULL, size, &entry);
    if (status != HAFT_OK)
        return status;

    haft_enum *fresh = entry;
    fresh->item_count = item_count;
    char *text = (char *)&fresh->items[item_count];
    for (int i = 0; i < item_count; i++) {
        fresh->items[i] = (haft_mpit_item){.name = text, .value = items[i].value};
        text = stpcpy(text, items[i].name) + 1;
    }
    return HAFT_OK;
}
