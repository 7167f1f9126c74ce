/* What a tool asks about the entries. Tables and memory classes come to exist without telling the
 * interface, so each call that could reveal a new entry first looks for them. */
#include "mpit/category.h"
#include "mpit/interface.h"
#include "mpit/view.h"

static haft_status enter_up_to_date(bool arguments_are_valid)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    const haft_status status = arguments_are_valid ? haft_interface_add_new() : HAFT_ERR_ARGUMENT;
    if (status != HAFT_OK)
        haft_interface_leave(status);
    return status;
}

haft_status haft_mpit_count(haft_mpit_kind kind, int *count)
{
    const haft_status status = enter_up_to_date(haft_catalog_is_kind(kind) && count != NULL);
    if (status != HAFT_OK)
        return status;
    *count = haft_catalog_count(kind);
    return haft_interface_leave(HAFT_OK);
}

haft_status haft_mpit_find(haft_mpit_kind kind, const char *name, haft_mpit_class pvar_class,
                           int *index)
{
    const haft_status status =
        enter_up_to_date(haft_catalog_is_kind(kind) && name != NULL && index != NULL);
    if (status != HAFT_OK)
        return status;
    const haft_mpit_entry *entry = haft_catalog_find(kind, pvar_class, name);
    if (entry == NULL)
        return haft_interface_leave(HAFT_ERR_NOT_FOUND);
    *index = entry->index;
    return haft_interface_leave(HAFT_OK);
}

haft_status haft_mpit_changes(int *stamp)
{
    const haft_status status = enter_up_to_date(stamp != NULL);
    if (status != HAFT_OK)
        return status;
    *stamp = haft_category_changes();
    return haft_interface_leave(HAFT_OK);
}

static void describe_variable(const haft_variable *variable, haft_mpit_info *info)
{
    const haft_mpit_variable *given = &variable->given;
    info->enumeration = variable->enumeration;
    info->type = given->type;
    info->verbosity = given->verbosity;
    info->binding = given->binding;
    info->scope = given->scope;
    info->pvar_class = given->pvar_class;
    info->read_only = given->read_only;
    info->continuous = given->continuous;
    info->atomic = given->atomic;
}

static void describe_category(const haft_category *category, haft_mpit_info *info)
{
    info->cvar_count = category->members[HAFT_MPIT_CVAR].count;
    info->pvar_count = category->members[HAFT_MPIT_PVAR].count;
    info->category_count = category->members[HAFT_MPIT_CATEGORY].count;
}

static void describe_enum(const haft_enum *enumeration, haft_mpit_info *info)
{
    info->items = enumeration->items;
    info->item_count = enumeration->item_count;
}

haft_status haft_mpit_describe(haft_mpit_kind kind, int index, haft_mpit_info *info)
{
    const haft_status status = enter_up_to_date(haft_catalog_is_kind(kind) && info != NULL);
    if (status != HAFT_OK)
        return status;
    const void *found = haft_catalog_at(kind, index);
    if (found == NULL)
        return haft_interface_leave(HAFT_ERR_NOT_FOUND);

    const haft_mpit_entry *entry = found;
    *info = (haft_mpit_info){.name = entry->name,
                             .description = entry->description != NULL ? entry->description : "",
                             .enumeration = -1};
    if (kind == HAFT_MPIT_ENUM)
        describe_enum(found, info);
    else if (kind == HAFT_MPIT_CATEGORY)
        describe_category(found, info);
    else
        describe_variable(found, info);
    return haft_interface_leave(HAFT_OK);
}

haft_status haft_mpit_members(int category, haft_mpit_kind kind, int capacity, int *indices)
{
    const haft_status status =
        enter_up_to_date((unsigned)kind <= HAFT_MPIT_CATEGORY &&
                         (capacity == 0 || (capacity > 0 && indices != NULL)));
    if (status != HAFT_OK)
        return status;
    const haft_category *found = haft_catalog_at(HAFT_MPIT_CATEGORY, category);
    if (found == NULL)
        return haft_interface_leave(HAFT_ERR_NOT_FOUND);
    for (int i = 0; i < capacity && i < found->members[kind].count; i++)
        indices[i] = found->members[kind].indices[i];
    return haft_interface_leave(HAFT_OK);
}
