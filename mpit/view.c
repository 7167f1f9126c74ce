/* The values of variables, and what a tool's handle reads of them. The runtime keeps one value and
 * knows nothing of handles. A sum or a watermark is worked out here from samples of that value,
 * taken whenever a tool uses the handle, which is why sessions cannot affect each other. */
#include "mpit/view.h"

#include <string.h>
#include <utlist.h>

/* The runtime's storage has whichever type of this width the variable says. */
typedef uint32_t __attribute__((may_alias)) any32;
typedef uint64_t __attribute__((may_alias)) any64;
/* A tool's buffer need not even be aligned. */
typedef uint32_t __attribute__((may_alias, aligned(1))) unaligned32;
typedef uint64_t __attribute__((may_alias, aligned(1))) unaligned64;

enum {
    GAUGE_LEVEL,
    GAUGE_HIGHEST,
    GAUGE_LOWEST
};

size_t haft_value_size(haft_mpit_type type)
{
    static const size_t sizes[] = {
        [HAFT_MPIT_INT] = sizeof(int),
        [HAFT_MPIT_UNSIGNED] = sizeof(unsigned),
        [HAFT_MPIT_UNSIGNED_LONG] = sizeof(unsigned long),
        [HAFT_MPIT_UNSIGNED_LONG_LONG] = sizeof(unsigned long long),
        [HAFT_MPIT_INT64] = sizeof(int64_t),
        [HAFT_MPIT_DOUBLE] = sizeof(double),
        [HAFT_MPIT_TEXT] = 1,
    };
    return (unsigned)type < sizeof sizes / sizeof sizes[0] ? sizes[type] : 0;
}

static bool is_narrow(haft_mpit_type type)
{
    return haft_value_size(type) == sizeof(uint32_t);
}

static haft_number get_element(haft_mpit_type type, const void *array, int index)
{
    return (haft_number){is_narrow(type) ? ((const unaligned32 *)array)[index]
                                         : ((const unaligned64 *)array)[index]};
}

static void put_element(haft_mpit_type type, void *array, int index, haft_number number)
{
    if (is_narrow(type))
        ((unaligned32 *)array)[index] = (uint32_t)number.whole;
    else
        ((unaligned64 *)array)[index] = number.whole;
}

/* Whether @p number lies beyond @p mark in the direction of a watermark class. */
static inline bool passes(haft_mpit_type type, haft_mpit_class watermark, haft_number number,
                          haft_number mark)
{
    if (watermark == HAFT_MPIT_HIGHWATERMARK)
        return type == HAFT_MPIT_DOUBLE ? number.real > mark.real : number.whole > mark.whole;
    return type == HAFT_MPIT_DOUBLE ? number.real < mark.real : number.whole < mark.whole;
}

/* Terminates the text, and writes nothing after the terminator. */
static void copy_text(char *to, const char *from, int size)
{
    const size_t length = strnlen(from, (size_t)size - 1);
    memmove(to, from, length);
    to[length] = '\0';
}

/* The runtime updates its variables without the interface's lock, so this and the next move each
 * number with one atomic access. All are relaxed and pair with nothing: a number carries no other
 * data. */
static void load_value(haft_mpit_type type, int count, const void *storage, void *value)
{
    if (type == HAFT_MPIT_TEXT) {
        copy_text(value, storage, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        const haft_number number = {
            is_narrow(type) ? __atomic_load_n((const any32 *)storage + i, __ATOMIC_RELAXED)
                            : __atomic_load_n((const any64 *)storage + i, __ATOMIC_RELAXED)};
        put_element(type, value, i, number);
    }
}

static void store_value(haft_mpit_type type, int count, void *storage, const void *value)
{
    if (type == HAFT_MPIT_TEXT) {
        copy_text(storage, value, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        const uint64_t bits = get_element(type, value, i).whole;
        if (is_narrow(type))
            __atomic_store_n((any32 *)storage + i, (uint32_t)bits, __ATOMIC_RELAXED);
        else
            __atomic_store_n((any64 *)storage + i, bits, __ATOMIC_RELAXED);
    }
}

static haft_number gauge_level(const haft_mpit_gauge *gauge)
{
    return (haft_number){__atomic_load_n(&gauge->opaque[GAUGE_LEVEL], __ATOMIC_RELAXED)};
}

static uint64_t *extreme_of(haft_mpit_gauge *gauge, haft_mpit_class watermark)
{
    return &gauge->opaque[watermark == HAFT_MPIT_HIGHWATERMARK ? GAUGE_HIGHEST : GAUGE_LOWEST];
}

static inline void push_extreme(haft_mpit_gauge *gauge, haft_mpit_type type,
                                haft_mpit_class watermark, haft_number level, haft_number previous)
{
    /* The level that is being left counts too. If it was set just as a tool restarted the extreme
     * from an older one, this is its last chance to be seen. */
    const haft_number further = passes(type, watermark, previous, level) ? previous : level;
    uint64_t *extreme = extreme_of(gauge, watermark);
    haft_number seen = {__atomic_load_n(extreme, __ATOMIC_RELAXED)};
    while (passes(type, watermark, further, seen) &&
           !__atomic_compare_exchange_n(extreme, &seen.whole, further.whole, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
}

/* A gauge keeps its extremes since a tool last looked, whatever handles exist. Setting one thus
 * costs the same with no tool as with a thousand sessions, and takes no lock. */
static inline void set_level(haft_mpit_gauge *gauge, haft_mpit_type type, haft_number level)
{
    const haft_number previous = gauge_level(gauge);
    __atomic_store_n(&gauge->opaque[GAUGE_LEVEL], level.whole, __ATOMIC_RELAXED);
    push_extreme(gauge, type, HAFT_MPIT_HIGHWATERMARK, level, previous);
    push_extreme(gauge, type, HAFT_MPIT_LOWWATERMARK, level, previous);
}

void haft_mpit_gauge_set(haft_mpit_gauge *gauge, uint64_t level)
{
    set_level(gauge, HAFT_MPIT_UNSIGNED_LONG_LONG, (haft_number){.whole = level});
}

void haft_mpit_gauge_set_double(haft_mpit_gauge *gauge, double level)
{
    set_level(gauge, HAFT_MPIT_DOUBLE, (haft_number){.real = level});
}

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
        put_element(given->type, value, 0, gauge_level(given->gauge));
    else
        load_value(given->type, count, given->address, value);
}

static void take_sample(haft_view *view)
{
    const haft_variable *variable = view->variable;
    if (view->object_gone)
        return;
    if (variable->provider == HAFT_PROVIDER_NONE)
        load_value(variable->given.type, view->count, variable->last_value, view->sample);
    else
        read_source(&variable->given, view->object, view->count, view->sample);
}

static void push_mark(const haft_mpit_variable *given, haft_number *mark, haft_number number)
{
    if (passes(given->type, given->pvar_class, number, *mark))
        *mark = number;
}

/* Returns the extreme of a variable's gauge since the last call, and starts it again at @p level.
 */
static haft_number restart_extreme(const haft_mpit_variable *given, haft_number level)
{
    return (haft_number){__atomic_exchange_n(extreme_of(given->gauge, given->pvar_class),
                                             level.whole, __ATOMIC_RELAXED)};
}

/* A gauge has one extreme for all sessions, so whoever takes it shares it out. */
static void share_extreme(const haft_variable *variable)
{
    const haft_mpit_variable *given = &variable->given;
    if (given->gauge == NULL || !is_watermark(given->pvar_class))
        return;
    const haft_number level = gauge_level(given->gauge);
    const haft_number extreme = restart_extreme(given, level);
    if (extreme.whole == level.whole)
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
        const haft_number now = get_element(given->type, view->sample, i);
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
        load_value(type, view->count, view->sample, value);
    for (int i = 0; view->accumulated != NULL && i < view->count; i++)
        put_element(type, value, i, view->accumulated[i]);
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
            view->accumulated[i] = get_element(given->type, value, i);
        return HAFT_OK;
    }
    if (view->object_gone || view->variable->provider == HAFT_PROVIDER_NONE)
        return HAFT_ERR_NOT_NOW;
    if (given->type == HAFT_MPIT_TEXT && strnlen(value, (size_t)view->count) == (size_t)view->count)
        return HAFT_ERR_ARGUMENT;
    if (given->write != NULL)
        return given->write(given->argument, view->object, value);
    store_value(given->type, view->count, given->address, value);
    return HAFT_OK;
}

static haft_status attach(haft_view *view, void *mpi_handle)
{
    const haft_mpit_variable *given = &view->variable->given;
    if (view->variable->provider == HAFT_PROVIDER_NONE)
        return HAFT_ERR_NOT_FOUND; /* its objects went with the provider */
    if (mpi_handle == NULL)
        return HAFT_ERR_ARGUMENT;
    HAFT_TRY(given->attach(given->argument, mpi_handle, &view->object, &view->count));
    const int fewest = given->type == HAFT_MPIT_TEXT ? 1 : 0;
    return view->count < fewest || view->count > HAFT_MPIT_COUNT_LIMIT ? HAFT_ERR_ARGUMENT
                                                                       : HAFT_OK;
}

haft_status haft_view_open(haft_view *view, haft_variable *variable, void *mpi_handle)
{
    const haft_mpit_variable *given = &variable->given;
    *view = (haft_view){.variable = variable, .count = given->count};
    if (given->binding != HAFT_MPIT_BIND_NO_OBJECT)
        HAFT_TRY(attach(view, mpi_handle));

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
    if (given->gauge != NULL && is_watermark(given->pvar_class))
        restart_extreme(given, gauge_level(given->gauge));
    for (haft_view *view = variable->views; view != NULL; view = view->next)
        advance(view, view->started && is_watermark(given->pvar_class));
}
