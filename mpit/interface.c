/* Opening and closing, and the list of providers.
 *
 * A closed interface owns no memory, yet variables registered once must be there at each opening,
 * at the same indices. So what lasts is only this list, in static storage, and each opening
 * replays it in order. haft's own tables and classes join the same list as they are discovered. */
#include "mpit/interface.h"

#include "base/lock.h"
#include "handlemem/tables.h"

#include <haft/finalize.h>

#include <string.h>

#define LIST_LIMIT (HAFT_MPIT_PROVIDER_LIMIT + HAFT_TOTALS_LIMIT + HAFT_MEM_CLASS_LIMIT)
#define OPTIONS_PROVIDER ((haft_provider_id)1)

typedef struct registration {
    haft_mpit_provider *provider;
    void *argument;
    haft_provider_id id;
} registration;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static uint64_t users;
haft_table *haft_tool_tables[HAFT_TOOL_TABLE_COUNT];

static registration list[LIST_LIMIT];
static size_t listed;
static uintptr_t classes_listed;
static uintptr_t tables_listed;
static haft_provider_id latest_id = OPTIONS_PROVIDER;

haft_status haft_interface_enter(void)
{
    haft_lock_take(&lock);
    return users == 0 ? HAFT_ERR_NOT_INITIALIZED : HAFT_OK;
}

void haft_interface_leave(const haft_status *entered)
{
    (void)entered;
    haft_lock_drop(&lock);
}

static haft_status leave(haft_status status)
{
    haft_lock_drop(&lock);
    return status;
}

static haft_status call(const registration *entry)
{
    haft_mpit_registry registry = {.provider = entry->id};
    const haft_status status = entry->provider(&registry, entry->argument);
    if (status != HAFT_OK)
        haft_variables_withdraw(entry->id);
    return status;
}

/* Lists the provider of the next memory class or table name, whose number is at @p next. */
static haft_status add_own(haft_mpit_provider *provider, uintptr_t *next)
{
    const registration entry = {provider, (void *)*next, ++latest_id};
    HAFT_TRY(call(&entry));
    list[listed++] = entry;
    ++*next;
    return HAFT_OK;
}

haft_status haft_interface_add_new(void)
{
    while (haft_mem_class_name((haft_mem_class)classes_listed) != NULL)
        HAFT_TRY(add_own(haft_own_class, &classes_listed));
    while (haft_totals_name(tables_listed) != NULL)
        HAFT_TRY(add_own(haft_own_table, &tables_listed));
    return HAFT_OK;
}

static registration *find_registration(haft_mpit_provider *provider, const void *argument)
{
    for (registration *entry = list; entry < list + listed; entry++) {
        if (entry->provider == provider && entry->argument == argument)
            return entry;
    }
    return NULL;
}

static void remove_registration(registration *entry)
{
    haft_variables_withdraw(entry->id);
    listed--;
    memmove(entry, entry + 1, (size_t)(list + listed - entry) * sizeof *entry);
}

static int withdraw_at_finalize(void *id)
{
    haft_lock_take(&lock);
    for (size_t i = 0; i < listed; i++) {
        if (list[i].id == (haft_provider_id)id)
            remove_registration(&list[i]);
    }
    haft_lock_drop(&lock);
    return 0;
}

static haft_status provide(haft_mpit_provider *provider, void *argument, bool persistent)
{
    if (find_registration(provider, argument) != NULL)
        return HAFT_OK;
    if (listed - classes_listed - tables_listed == HAFT_MPIT_PROVIDER_LIMIT)
        return HAFT_ERR_LIMIT;
    const registration entry = {provider, argument, ++latest_id};
    /* The highest priority, to take the last values before other callbacks free their storage. */
    haft_status status = persistent ? HAFT_OK
                                    : haft_at_finalize(withdraw_at_finalize, (void *)entry.id,
                                                       HAFT_PRIORITY_HIGHEST);
    if (status == HAFT_OK && users > 0)
        status = call(&entry);
    if (status == HAFT_OK)
        list[listed++] = entry;
    else
        haft_cancel_finalize(withdraw_at_finalize, (void *)entry.id);
    return status;
}

haft_status haft_mpit_provide(haft_mpit_provider *provider, void *argument, uint32_t flags)
{
    if (provider == NULL || (flags & ~HAFT_MPIT_PERSISTENT) != 0)
        return HAFT_ERR_ARGUMENT;
    haft_lock_take(&lock);
    return leave(provide(provider, argument, flags & HAFT_MPIT_PERSISTENT));
}

haft_status haft_mpit_withdraw(haft_mpit_provider *provider, void *argument)
{
    haft_lock_take(&lock);
    registration *entry = find_registration(provider, argument);
    if (entry == NULL)
        return leave(HAFT_ERR_NOT_FOUND);
    haft_cancel_finalize(withdraw_at_finalize, (void *)entry->id);
    remove_registration(entry);
    return leave(HAFT_OK);
}

static haft_status open_interface(void)
{
    /* Their kinds differ, so that one sort of handle is never taken for another. */
    static const struct {
        const char *name;
        uint32_t kind, limit;
        size_t size;
    } rows[HAFT_TOOL_TABLE_COUNT] = {
        [HAFT_TOOL_SESSIONS] = {"pvar-session", 13, HAFT_MPIT_SESSION_LIMIT, sizeof(haft_session)},
        [HAFT_TOOL_CVAR_HANDLES] = {"cvar-handle", 14, HAFT_MPIT_COUNT_LIMIT, sizeof(haft_view)},
        [HAFT_TOOL_PVAR_HANDLES] = {"pvar-handle", 15, HAFT_MPIT_COUNT_LIMIT, sizeof(haft_view)},
    };
    for (size_t i = 0; i < HAFT_TOOL_TABLE_COUNT; i++) {
        const haft_table_params params = {.name = rows[i].name,
                                          .kind = rows[i].kind,
                                          .object_size = rows[i].size,
                                          .max_objects = rows[i].limit,
                                          .persistent = true};
        HAFT_TRY(haft_table_create(&params, &haft_tool_tables[i]));
    }
    HAFT_TRY(call(&(registration){haft_own_options, NULL, OPTIONS_PROVIDER}));
    for (size_t i = 0; i < listed; i++)
        HAFT_TRY(call(&list[i]));
    return haft_interface_add_new();
}

static void close_views(haft_mpit_kind kind)
{
    for (int i = 0; i < haft_catalog_count(kind); i++) {
        const haft_variable *variable = haft_catalog_at(kind, i);
        while (variable->views != NULL) {
            const haft_handle handle = variable->views->handle;
            haft_view_close(variable->views);
            /* Only the session that they belong to is to be reported as a leak. */
            if (kind == HAFT_MPIT_PVAR)
                haft_object_free(haft_tool_tables[HAFT_TOOL_PVAR_HANDLES], handle);
        }
    }
}

/* Frees everything and drops the lock. The tables go last: their audit calls the finding hook,
 * which must run under no lock, and may even open the interface again. */
static haft_status close_and_leave(void)
{
    close_views(HAFT_MPIT_CVAR);
    close_views(HAFT_MPIT_PVAR);
    haft_catalog_clear();
    haft_table *closing[HAFT_TOOL_TABLE_COUNT];
    memcpy(closing, haft_tool_tables, sizeof closing);
    memset(haft_tool_tables, 0, sizeof closing);
    haft_lock_drop(&lock);

    haft_status status = HAFT_OK;
    for (size_t i = 0; i < HAFT_TOOL_TABLE_COUNT; i++) {
        const haft_status audit = closing[i] == NULL ? HAFT_OK : haft_table_destroy(closing[i]);
        if (audit != HAFT_OK)
            status = audit;
    }
    return status;
}

haft_status haft_mpit_init(void)
{
    haft_lock_take(&lock);
    const haft_status status = users == 0 ? open_interface() : HAFT_OK;
    if (status != HAFT_OK) {
        close_and_leave();
        return status;
    }
    users++;
    return leave(HAFT_OK);
}

haft_status haft_mpit_finalize(void)
{
    const haft_status status = haft_interface_enter();
    return status == HAFT_OK && --users == 0 ? close_and_leave() : leave(status);
}
