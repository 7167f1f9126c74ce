/* Sessions and the handles of variables. They are objects of haft tables, so a freed or forged one
 * is recognised without being followed. The standard gives each such mistake an error code, which
 * tools may rely on to probe, so lookups here are the silent kind. */
#include "mpit/interface.h"
#include "mpit/view.h"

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

static void *look_up(haft_tool_table which, haft_handle handle)
{
    return haft_object_get(haft_interface_table(which), handle);
}

static haft_status why_alloc_failed(void)
{
    return errno == ENOSPC ? HAFT_ERR_LIMIT : HAFT_ERR_NO_MEMORY;
}

/* Makes the newly allocated @p view, if there is one, a view of @p variable, or frees it. */
static haft_status open_view(haft_table *table, haft_view *view, haft_handle *handle,
                             haft_variable *variable, void *mpi_handle, int *count)
{
    if (view == NULL)
        return why_alloc_failed();
    const haft_status status = haft_view_open(view, variable, mpi_handle);
    if (status != HAFT_OK) {
        haft_object_free(table, *handle);
        *handle = HAFT_HANDLE_NULL;
        return status;
    }
    view->handle = *handle;
    *count = view->count;
    return HAFT_OK;
}

static void free_view(haft_tool_table which, haft_view *view)
{
    haft_view_close(view);
    haft_object_free(haft_interface_table(which), view->handle);
}

haft_status haft_mpit_cvar_alloc_at(int index, void *mpi_handle, haft_handle *handle, int *count,
                                    const char *file, int line, const char *function)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    if (handle == NULL || count == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    *handle = HAFT_HANDLE_NULL;
    haft_variable *variable = haft_catalog_at(HAFT_MPIT_CVAR, index);
    if (variable == NULL)
        return haft_interface_leave(HAFT_ERR_NOT_FOUND);
    haft_table *table = haft_interface_table(HAFT_TOOL_CVAR_HANDLES);
    haft_view *view = haft_object_alloc_at(table, handle, file, line, function);
    return haft_interface_leave(open_view(table, view, handle, variable, mpi_handle, count));
}

haft_status haft_mpit_cvar_free(haft_handle *handle)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    if (handle == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    haft_view *view = look_up(HAFT_TOOL_CVAR_HANDLES, *handle);
    if (view == NULL)
        return haft_interface_leave(HAFT_ERR_NO_HANDLE);
    free_view(HAFT_TOOL_CVAR_HANDLES, view);
    *handle = HAFT_HANDLE_NULL;
    return haft_interface_leave(HAFT_OK);
}

haft_status haft_mpit_session_create_at(haft_handle *session, const char *file, int line,
                                        const char *function)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    if (session == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    haft_session *fresh = haft_object_alloc_at(haft_interface_table(HAFT_TOOL_SESSIONS), session,
                                               file, line, function);
    if (fresh == NULL)
        return haft_interface_leave(why_alloc_failed());
    fresh->views = NULL;
    return haft_interface_leave(HAFT_OK);
}

static void free_pvar_view(haft_session *session, haft_view *view)
{
    DL_DELETE2(session->views, view, prev_in_session, next_in_session);
    free_view(HAFT_TOOL_PVAR_HANDLES, view);
}

haft_status haft_mpit_session_free(haft_handle *session)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    if (session == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    haft_session *live = look_up(HAFT_TOOL_SESSIONS, *session);
    if (live == NULL)
        return haft_interface_leave(HAFT_ERR_NO_SESSION);
    while (live->views != NULL)
        free_pvar_view(live, live->views);
    haft_object_free(haft_interface_table(HAFT_TOOL_SESSIONS), *session);
    *session = HAFT_HANDLE_NULL;
    return haft_interface_leave(HAFT_OK);
}

/* On success the lock is held. */
static haft_status enter_session(haft_handle session, haft_session **live)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    *live = look_up(HAFT_TOOL_SESSIONS, session);
    if (*live != NULL)
        return HAFT_OK;
    haft_interface_leave(HAFT_OK);
    return HAFT_ERR_NO_SESSION;
}

static haft_view *view_in(haft_handle session, haft_handle handle)
{
    haft_view *view = look_up(HAFT_TOOL_PVAR_HANDLES, handle);
    return view != NULL && view->session == session ? view : NULL;
}

haft_status haft_mpit_pvar_alloc(haft_handle session, int index, void *mpi_handle,
                                 haft_handle *handle, int *count)
{
    haft_session *live;
    haft_status status = enter_session(session, &live);
    if (status != HAFT_OK)
        return status;
    if (handle == NULL || count == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    *handle = HAFT_HANDLE_NULL;
    haft_variable *variable = haft_catalog_at(HAFT_MPIT_PVAR, index);
    if (variable == NULL)
        return haft_interface_leave(HAFT_ERR_NOT_FOUND);
    haft_table *table = haft_interface_table(HAFT_TOOL_PVAR_HANDLES);
    haft_view *view = haft_object_alloc(table, handle);
    status = open_view(table, view, handle, variable, mpi_handle, count);
    if (status == HAFT_OK) {
        view->session = session;
        DL_APPEND2(live->views, view, prev_in_session, next_in_session);
    }
    return haft_interface_leave(status);
}

haft_status haft_mpit_pvar_free(haft_handle session, haft_handle *handle)
{
    haft_session *live;
    const haft_status status = enter_session(session, &live);
    if (status != HAFT_OK)
        return status;
    if (handle == NULL)
        return haft_interface_leave(HAFT_ERR_ARGUMENT);
    haft_view *view = view_in(session, *handle);
    if (view == NULL)
        return haft_interface_leave(HAFT_ERR_NO_HANDLE);
    free_pvar_view(live, view);
    *handle = HAFT_HANDLE_NULL;
    return haft_interface_leave(HAFT_OK);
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

static haft_status on_cvar(operation what, haft_handle handle, void *value)
{
    if (!haft_interface_enter())
        return HAFT_ERR_NOT_INITIALIZED;
    return haft_interface_leave(apply(what, look_up(HAFT_TOOL_CVAR_HANDLES, handle), value));
}

static haft_status on_pvar(operation what, haft_handle session, haft_handle handle, void *value)
{
    haft_session *live;
    const haft_status status = enter_session(session, &live);
    if (status != HAFT_OK)
        return status;
    if (handle != HAFT_MPIT_ALL_HANDLES || what > RESET)
        return haft_interface_leave(apply(what, view_in(session, handle), value));
    for (haft_view *view = live->views; view != NULL; view = view->next_in_session)
        apply(what, view, NULL); /* one that refuses is skipped */
    return haft_interface_leave(HAFT_OK);
}

haft_status haft_mpit_cvar_read(haft_handle handle, void *value)
{
    return on_cvar(READ, handle, value);
}

haft_status haft_mpit_cvar_write(haft_handle handle, const void *value)
{
    return on_cvar(WRITE, handle, (void *)value);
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
