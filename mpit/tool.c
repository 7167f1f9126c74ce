/* The calls that a tool makes while the interface is open: questions about the entries, and the use
 * of variables through sessions and handles.
 *
 * Sessions and handles are objects of haft tables, so a freed or forged one is recognised without
 * being followed. The standard gives each such mistake an error code, which tools may rely on to
 * probe, so lookups here are the silent kind. */
#include "mpit/interface.h"

#include <errno.h>
#include <utlist.h>

typedef enum operation {
    START,
    STOP,
    RESET, /* these three may be given all handles, and take no value */
    READ,
    WRITE,
    READ_RESET,
} operation;

/* Tables and memory classes come to exist without telling the interface, so each call that could
 * reveal a new entry first looks for them. */
#define ENTER_UP_TO_DATE(arguments_are_valid)  \
    HAFT_INTERFACE_ENTER(arguments_are_valid); \
    HAFT_TRY(haft_interface_add_new())

haft_status haft_mpit_count(haft_mpit_kind kind, int *count)
{
    ENTER_UP_TO_DATE((unsigned)kind < HAFT_MPIT_KIND_COUNT && count != NULL);
    *count = haft_catalog_count(kind);
    return HAFT_OK;
}

haft_status haft_mpit_find(haft_mpit_kind kind, const char *name, haft_mpit_class pvar_class,
                           int *index)
{
    ENTER_UP_TO_DATE((unsigned)kind < HAFT_MPIT_KIND_COUNT && name != NULL && index != NULL);
    const haft_mpit_entry *entry = haft_catalog_find(kind, pvar_class, name);
    if (entry != NULL)
        *index = entry->index;
    return entry != NULL ? HAFT_OK : HAFT_ERR_NOT_FOUND;
}

haft_status haft_mpit_changes(int *stamp)
{
    ENTER_UP_TO_DATE(stamp != NULL);
    *stamp = haft_category_changes;
    return HAFT_OK;
}

haft_status haft_mpit_describe(haft_mpit_kind kind, int index, haft_mpit_info *info)
{
    ENTER_UP_TO_DATE((unsigned)kind < HAFT_MPIT_KIND_COUNT && info != NULL);
    const haft_mpit_entry *entry = haft_catalog_at(kind, index);
    if (entry == NULL)
        return HAFT_ERR_NOT_FOUND;
    *info = (haft_mpit_info){.name = entry->name,
                             .description = entry->description != NULL ? entry->description : "",
                             .enumeration = -1};
    if (kind == HAFT_MPIT_ENUM) {
        info->items = ((const haft_enum *)entry)->items;
        info->item_count = ((const haft_enum *)entry)->item_count;
    } else if (kind == HAFT_MPIT_CATEGORY) {
        const haft_member_list *members = ((const haft_category *)entry)->members;
        info->cvar_count = members[HAFT_MPIT_CVAR].count;
        info->pvar_count = members[HAFT_MPIT_PVAR].count;
        info->category_count = members[HAFT_MPIT_CATEGORY].count;
    } else {
        const haft_variable *variable = (const haft_variable *)entry;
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
    return HAFT_OK;
}

haft_status haft_mpit_members(int category, haft_mpit_kind kind, int capacity, int *indices)
{
    ENTER_UP_TO_DATE((unsigned)kind <= HAFT_MPIT_CATEGORY &&
                     (capacity == 0 || (capacity > 0 && indices != NULL)));
    const haft_category *found = haft_catalog_at(HAFT_MPIT_CATEGORY, category);
    if (found == NULL)
        return HAFT_ERR_NOT_FOUND;
    for (int i = 0; i < capacity && i < found->members[kind].count; i++)
        indices[i] = found->members[kind].indices[i];
    return HAFT_OK;
}

/* Here and below, a NULL @p session means a control variable, whose handles belong to no session.
 */
static haft_table *handles_of(const haft_session *session)
{
    return haft_tool_tables[session != NULL ? HAFT_TOOL_PVAR_HANDLES : HAFT_TOOL_CVAR_HANDLES];
}

static haft_status why_alloc_failed(void)
{
    return errno == ENOSPC ? HAFT_ERR_LIMIT : HAFT_ERR_NO_MEMORY;
}

/* Inlined, to add no frame to the stack of a leaked handle. */
HAFT_INLINE haft_status alloc_view(haft_session *session, int index, void *mpi_handle,
                                   haft_handle *handle, int *count, const char *file, int line,
                                   const char *function)
{
    if (handle == NULL || count == NULL)
        return HAFT_ERR_ARGUMENT;
    *handle = HAFT_HANDLE_NULL;
    haft_variable *variable = haft_catalog_at(session ? HAFT_MPIT_PVAR : HAFT_MPIT_CVAR, index);
    if (variable == NULL)
        return HAFT_ERR_NOT_FOUND;
    haft_view *view = haft_object_alloc_at(handles_of(session), handle, file, line, function);
    if (view == NULL)
        return why_alloc_failed();
    const haft_status status = haft_view_open(view, variable, mpi_handle);
    if (status != HAFT_OK) {
        haft_object_free(handles_of(session), *handle);
        *handle = HAFT_HANDLE_NULL;
        return status;
    }
    view->handle = *handle;
    view->session = session;
    if (session != NULL)
        DL_APPEND2(session->views, view, prev_in_session, next_in_session);
    *count = view->count;
    return HAFT_OK;
}

static haft_view *view_in(const haft_session *session, haft_handle handle)
{
    haft_view *view = haft_object_get(handles_of(session), handle);
    return view != NULL && view->session == session ? view : NULL;
}

static haft_status free_view(haft_session *session, haft_handle *handle)
{
    if (handle == NULL)
        return HAFT_ERR_ARGUMENT;
    haft_view *view = view_in(session, *handle);
    if (view == NULL)
        return HAFT_ERR_NO_HANDLE;
    if (session != NULL)
        DL_DELETE2(session->views, view, prev_in_session, next_in_session);
    haft_view_close(view);
    haft_object_free(handles_of(session), *handle);
    *handle = HAFT_HANDLE_NULL;
    return HAFT_OK;
}

haft_status haft_mpit_cvar_alloc_at(int index, void *mpi_handle, haft_handle *handle, int *count,
                                    const char *file, int line, const char *function)
{
    HAFT_INTERFACE_ENTER(true);
    return alloc_view(NULL, index, mpi_handle, handle, count, file, line, function);
}

haft_status haft_mpit_cvar_free(haft_handle *handle)
{
    HAFT_INTERFACE_ENTER(true);
    return free_view(NULL, handle);
}

haft_status haft_mpit_session_create_at(haft_handle *session, const char *file, int line,
                                        const char *function)
{
    HAFT_INTERFACE_ENTER(session != NULL);
    haft_session *fresh =
        haft_object_alloc_at(haft_tool_tables[HAFT_TOOL_SESSIONS], session, file, line, function);
    if (fresh == NULL)
        return why_alloc_failed();
    fresh->views = NULL;
    return HAFT_OK;
}

/* Enters, and declares `live` as the session that @p session names. */
#define ENTER_SESSION(arguments_are_valid, session)                                            \
    HAFT_INTERFACE_ENTER(arguments_are_valid);                                                 \
    haft_session *const live = haft_object_get(haft_tool_tables[HAFT_TOOL_SESSIONS], session); \
    HAFT_TRY(live != NULL ? HAFT_OK : HAFT_ERR_NO_SESSION)

haft_status haft_mpit_session_free(haft_handle *session)
{
    ENTER_SESSION(session != NULL, *session);
    while (live->views != NULL)
        free_view(live, &(haft_handle){live->views->handle});
    haft_object_free(haft_tool_tables[HAFT_TOOL_SESSIONS], *session);
    *session = HAFT_HANDLE_NULL;
    return HAFT_OK;
}

haft_status haft_mpit_pvar_alloc(haft_handle session, int index, void *mpi_handle,
                                 haft_handle *handle, int *count)
{
    ENTER_SESSION(true, session);
    return alloc_view(live, index, mpi_handle, handle, count, HAFT_HERE);
}

haft_status haft_mpit_pvar_free(haft_handle session, haft_handle *handle)
{
    ENTER_SESSION(true, session);
    return free_view(live, handle);
}

static haft_status apply(operation what, haft_view *view, void *value)
{
    if (view == NULL)
        return HAFT_ERR_NO_HANDLE;
    if (what > RESET && value == NULL)
        return HAFT_ERR_ARGUMENT;
    const haft_mpit_variable *given = &view->variable->given;
    switch (what) {
    case START:
    case STOP:
        if (given->continuous)
            return HAFT_ERR_CONTINUOUS;
        haft_view_set_started(view, what == START);
        break;
    case RESET:
    case READ_RESET:
        if (what == READ_RESET && !given->atomic)
            return HAFT_ERR_NOT_ATOMIC;
        if (given->read_only)
            return HAFT_ERR_READ_ONLY;
        haft_view_reset(view, value);
        break;
    case READ:
        haft_view_read(view, value);
        break;
    case WRITE:
        return haft_view_write(view, value);
    }
    return HAFT_OK;
}

static haft_status on_pvar(operation what, haft_handle session, haft_handle handle, void *value)
{
    ENTER_SESSION(true, session);
    if (handle != HAFT_MPIT_ALL_HANDLES || what > RESET)
        return apply(what, view_in(live, handle), value);
    for (haft_view *view = live->views; view != NULL; view = view->next_in_session)
        apply(what, view, NULL); /* one that refuses is skipped */
    return HAFT_OK;
}

haft_status haft_mpit_cvar_read(haft_handle handle, void *value)
{
    HAFT_INTERFACE_ENTER(true);
    return apply(READ, view_in(NULL, handle), value);
}

haft_status haft_mpit_cvar_write(haft_handle handle, const void *value)
{
    HAFT_INTERFACE_ENTER(true);
    return apply(WRITE, view_in(NULL, handle), (void *)value);
}

haft_status haft_mpit_pvar_start(haft_handle session, haft_handle handle)
{
    return on_pvar(START, session, handle, NULL);
}

haft_status haft_mpit_pvar_stop(haft_handle session, haft_handle handle)
{
    return on_pvar(STOP, session, handle, NULL);
}

haft_status haft_mpit_pvar_reset(haft_handle session, haft_handle handle)
{
    return on_pvar(RESET, session, handle, NULL);
}

haft_status haft_mpit_pvar_read(haft_handle session, haft_handle handle, void *value)
{
    return on_pvar(READ, session, handle, value);
}

haft_status haft_mpit_pvar_write(haft_handle session, haft_handle handle, const void *value)
{
    return on_pvar(WRITE, session, handle, (void *)value);
}

haft_status haft_mpit_pvar_readreset(haft_handle session, haft_handle handle, void *value)
{
    return on_pvar(READ_RESET, session, handle, value);
}
