/* What a handle reads. The runtime keeps one value and knows nothing of handles. A sum or a
 * watermark is worked out here from samples of that value, taken whenever a tool uses the handle,
 * which is why sessions cannot affect each other. */
#include "mpit/view.h"

#include <string.h>
#include <utlist.h>

static bool is_watermark(haft_mpit_class pvar_class)
{
    return pvar_class == HAFT_MPIT_HIGHWATERMARK || pvar_class == HAFT_MPIT_LOWWATERMARK;
}

bool haft_class_accumulates(haft_mpit_class pvar_class)
{
    return is_watermark(pvar_class) || pvar_class == HAFT_MPIT_COUNTER ||
           pvar_class == HAFT_MPIT_AGGREGATE || pvar_class == HAFT_MPIT_TIMER;
}

static void read_source(const haft_mpit_variable *given, void *object, int count, void *value)
{
    if (given->read != NULL)
        given->read(given->argument, object, value);
    else if (given->gauge != NULL)
        haft_value_put(given->type, value, 0, haft_gauge_level(given->gauge));
    else
        haft_value_load(given->type, count, given->address, value);
}

static void take_sample(haft_view *view)
{
    const haft_variable *variable = view->variable;
    if (view->object_gone)
        return;
    if (variable->provider == HAFT_PROVIDER_NONE)
        haft_value_load(variable->given.type, view->count, variable->last_value, view->sample);
    else
        read_source(&variable->given, view->object, view->count, view->sample);
}

static void push_mark(const haft_mpit_variable *given, haft_number *mark, haft_number number)
{
    if (haft_value_passes(given->type, given->pvar_class, number, *mark))
        *mark = number;
}

/* A gauge has one extreme for all sessions, so whoever takes it shares it out. */
static void share_extreme(const haft_variable *variable)
{
    const haft_mpit_variable *given = &variable->given;
    haft_number extreme;
    if (given->gauge == NULL || !is_watermark(given->pvar_class) ||
        !haft_gauge_collect(given->gauge, given->pvar_class, &extreme))
        return;
    for (haft_view *view = variable->views; view != NULL; view = view->next) {
        if (view->started)
            push_mark(given, &view->accumulated[0], extreme);
    }
}

/* Takes a sample. With @p counts, the change since the last one is accumulated. */
static void advance(haft_view *view, bool counts)
{
    const haft_mpit_variable *given = &view->variable->given;
    take_sample(view);
    for (int i = 0; view->accumulated != NULL && i < view->count; i++) {
        const haft_number now = haft_value_get(given->type, view->sample, i);
        if (counts && is_watermark(given->pvar_class))
            push_mark(given, &view->accumulated[i], now);
        else if (counts && given->type == HAFT_MPIT_DOUBLE)
            view->accumulated[i].real += now.real - view->baseline[i].real;
        else if (counts) /* modular, so right across a wrap of any width */
            view->accumulated[i].whole += now.whole - view->baseline[i].whole;
        view->baseline[i] = now;
    }
}

static void update(haft_view *view)
{
    share_extreme(view->variable);
    advance(view, view->started);
}

static void copy_out(const haft_view *view, void *value)
{
    const haft_mpit_type type = view->variable->given.type;
    if (view->accumulated == NULL)
        haft_value_load(type, view->count, view->sample, value);
    for (int i = 0; view->accumulated != NULL && i < view->count; i++)
        haft_value_put(type, value, i, view->accumulated[i]);
}

void haft_view_read(haft_view *view, void *value)
{
    update(view);
    copy_out(view, value);
}

void haft_view_reset(haft_view *view, void *value)
{
    update(view);
    if (value != NULL)
        copy_out(view, value);
    const bool to_level = is_watermark(view->variable->given.pvar_class);
    for (int i = 0; view->accumulated != NULL && i < view->count; i++)
        view->accumulated[i] = to_level ? view->baseline[i] : (haft_number){0};
}

void haft_view_set_started(haft_view *view, bool started)
{
    update(view);
    view->started = started;
    /* The level at the start counts, however soon it changes. */
    const haft_mpit_variable *given = &view->variable->given;
    for (int i = 0; started && is_watermark(given->pvar_class) && i < view->count; i++)
        push_mark(given, &view->accumulated[i], view->baseline[i]);
}

haft_status haft_view_write(haft_view *view, const void *value)
{
    const haft_mpit_variable *given = &view->variable->given;
    if (given->read_only)
        return HAFT_ERR_READ_ONLY;
    if (view->accumulated != NULL) {
        update(view);
        for (int i = 0; i < view->count; i++)
            view->accumulated[i] = haft_value_get(given->type, value, i);
        return HAFT_OK;
    }
    if (view->object_gone || view->variable->provider == HAFT_PROVIDER_NONE)
        return HAFT_ERR_NOT_NOW;
    if (given->type == HAFT_MPIT_TEXT && strnlen(value, (size_t)view->count) == (size_t)view->count)
        return HAFT_ERR_ARGUMENT;
    if (given->write != NULL)
        return given->write(given->argument, view->object, value);
    haft_value_store(given->type, view->count, given->address, value);
    return HAFT_OK;
}

static haft_status attach(haft_view *view, void *mpi_handle)
{
    const haft_mpit_variable *given = &view->variable->given;
    if (view->variable->provider == HAFT_PROVIDER_NONE)
        return HAFT_ERR_NOT_FOUND; /* its objects went with the provider */
    if (mpi_handle == NULL)
        return HAFT_ERR_ARGUMENT;
    const haft_status status =
        given->attach(given->argument, mpi_handle, &view->object, &view->count);
    if (status != HAFT_OK)
        return status;
    const int fewest = given->type == HAFT_MPIT_TEXT ? 1 : 0;
    return view->count < fewest || view->count > HAFT_MPIT_COUNT_LIMIT ? HAFT_ERR_ARGUMENT
                                                                       : HAFT_OK;
}

haft_status haft_view_open(haft_view *view, haft_variable *variable, void *mpi_handle)
{
    const haft_mpit_variable *given = &variable->given;
    *view = (haft_view){.variable = variable, .count = given->count};
    if (given->binding != HAFT_MPIT_BIND_NO_OBJECT) {
        const haft_status status = attach(view, mpi_handle);
        if (status != HAFT_OK)
            return status;
    }

    const size_t count = (size_t)view->count;
    const bool accumulates = haft_class_accumulates(given->pvar_class);
    const size_t element_size =
        accumulates ? 3 * sizeof(haft_number) : haft_value_size(given->type);
    haft_number *block = haft_calloc(count, element_size, HAFT_MEM_TOOL);
    if (block == NULL)
        return HAFT_ERR_NO_MEMORY;
    view->sample = block;
    DL_APPEND(variable->views, view);
    if (accumulates) {
        view->accumulated = block + count;
        view->baseline = block + 2 * count;
        haft_view_reset(view, NULL);
    }
    view->started = given->continuous;
    return HAFT_OK;
}

void haft_view_close(haft_view *view)
{
    DL_DELETE(view->variable->views, view);
    haft_free(view->sample);
}

static void withdraw(haft_variable *variable)
{
    haft_mpit_variable *given = &variable->given;
    const bool is_bound = given->binding != HAFT_MPIT_BIND_NO_OBJECT;
    if (!is_bound)
        read_source(given, NULL, given->count, variable->last_value);
    share_extreme(variable);
    for (haft_view *view = variable->views; is_bound && view != NULL; view = view->next) {
        take_sample(view);
        view->object_gone = true;
    }
    variable->provider = HAFT_PROVIDER_NONE;
    given->gauge = NULL;
    /* Accumulate now, since the next provider's value will start from somewhere else. */
    for (haft_view *view = variable->views; view != NULL; view = view->next)
        update(view);
}

void haft_variables_withdraw(haft_provider_id provider)
{
    for (haft_mpit_kind kind = HAFT_MPIT_CVAR; kind <= HAFT_MPIT_PVAR; kind++) {
        for (int i = 0; i < haft_catalog_count(kind); i++) {
            haft_variable *variable = haft_catalog_at(kind, i);
            if (variable->provider == provider)
                withdraw(variable);
        }
    }
}

void haft_variable_resume(haft_variable *variable)
{
    const haft_mpit_variable *given = &variable->given;
    haft_number before_now;
    if (given->gauge != NULL && is_watermark(given->pvar_class))
        haft_gauge_collect(given->gauge, given->pvar_class, &before_now);
    for (haft_view *view = variable->views; view != NULL; view = view->next)
        advance(view, view->started && is_watermark(given->pvar_class));
}
