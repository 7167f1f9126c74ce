/* Adding variables: what the standard allows for each class, and what a second registration of a
 * name means. Mistakes are refused here, so that no call of a tool has to expect them. */
#include "mpit/view.h"

#define TYPE(name) (1U << HAFT_MPIT_##name)
#define UNSIGNED_TYPES (TYPE(UNSIGNED) | TYPE(UNSIGNED_LONG) | TYPE(UNSIGNED_LONG_LONG))
#define AMOUNT_TYPES (UNSIGNED_TYPES | TYPE(DOUBLE))

static const unsigned types_of_class[HAFT_MPIT_CLASS_COUNT] = {
    [HAFT_MPIT_GENERIC] = ~0U,
    [HAFT_MPIT_STATE] = TYPE(INT),
    [HAFT_MPIT_LEVEL] = AMOUNT_TYPES,
    [HAFT_MPIT_SIZE] = AMOUNT_TYPES,
    [HAFT_MPIT_PERCENTAGE] = TYPE(DOUBLE),
    [HAFT_MPIT_HIGHWATERMARK] = AMOUNT_TYPES,
    [HAFT_MPIT_LOWWATERMARK] = AMOUNT_TYPES,
    [HAFT_MPIT_COUNTER] = UNSIGNED_TYPES,
    [HAFT_MPIT_AGGREGATE] = AMOUNT_TYPES,
    [HAFT_MPIT_TIMER] = AMOUNT_TYPES,
};

/* Fills in defaults, and makes a control variable look like a generic performance variable. */
static void normalise(haft_mpit_kind kind, haft_mpit_variable *given)
{
    if (given->count == 0 && given->type != HAFT_MPIT_TEXT)
        given->count = 1;
    if (kind == HAFT_MPIT_CVAR) {
        given->pvar_class = HAFT_MPIT_GENERIC;
        given->continuous = given->atomic = false;
        if (given->read_only && given->scope != HAFT_MPIT_SCOPE_CONSTANT)
            given->scope = HAFT_MPIT_SCOPE_READONLY;
        given->read_only =
            given->scope == HAFT_MPIT_SCOPE_CONSTANT || given->scope == HAFT_MPIT_SCOPE_READONLY;
    }
}

static bool has_valid_shape(const haft_mpit_variable *given)
{
    return haft_value_size(given->type) != 0 && given->count >= 1 &&
           (unsigned)given->verbosity <= HAFT_MPIT_MPIDEV_ALL &&
           (unsigned)given->binding <= HAFT_MPIT_BIND_INFO &&
           (unsigned)given->scope <= HAFT_MPIT_SCOPE_ALL_EQ &&
           (unsigned)given->pvar_class < HAFT_MPIT_CLASS_COUNT &&
           (types_of_class[given->pvar_class] & 1U << given->type) != 0 &&
           (given->enumeration == NULL || given->type == HAFT_MPIT_INT);
}

static bool has_valid_source(const haft_mpit_variable *given)
{
    if ((given->address != NULL) + (given->gauge != NULL) + (given->read != NULL) != 1)
        return false;
    if ((uintptr_t)given->address % haft_value_size(given->type) != 0)
        return false;
    if (given->gauge != NULL && (given->count != 1 || (AMOUNT_TYPES & 1U << given->type) == 0))
        return false;
    const bool is_bound = given->binding != HAFT_MPIT_BIND_NO_OBJECT;
    if (is_bound != (given->attach != NULL) || (is_bound && given->read == NULL))
        return false;
    const bool writes_through = !given->read_only && !haft_class_accumulates(given->pvar_class);
    return !writes_through || given->address != NULL || given->write != NULL;
}

/* What a tool has been told about an index must stay true. */
static bool same_shape(const haft_mpit_variable *a, const haft_mpit_variable *b)
{
    return a->type == b->type && a->count == b->count && a->verbosity == b->verbosity &&
           a->binding == b->binding && a->scope == b->scope && a->read_only == b->read_only &&
           a->continuous == b->continuous && a->atomic == b->atomic;
}

static bool same_source(const haft_mpit_variable *a, const haft_mpit_variable *b)
{
    return a->address == b->address && a->gauge == b->gauge && a->read == b->read &&
           a->write == b->write && a->attach == b->attach && a->argument == b->argument;
}

static void set_source(haft_variable *variable, const haft_mpit_variable *given,
                       haft_provider_id provider)
{
    variable->given = *given;
    variable->given.name = variable->given.description = NULL;
    variable->given.category = variable->given.enumeration = NULL;
    variable->provider = provider;
    haft_variable_resume(variable);
}

static haft_status add(haft_provider_id provider, haft_mpit_kind kind,
                       const haft_mpit_variable *given)
{
    int enumeration = -1;
    if (given->enumeration != NULL) {
        const haft_mpit_entry *entry = haft_catalog_find(HAFT_MPIT_ENUM, 0, given->enumeration);
        if (entry == NULL)
            return HAFT_ERR_NOT_FOUND;
        enumeration = entry->index;
    }
    haft_variable *variable = haft_catalog_find(kind, given->pvar_class, given->name);
    if (variable == NULL) {
        const size_t size = sizeof *variable + (size_t)given->count * haft_value_size(given->type);
        void *entry;
        HAFT_TRY(haft_catalog_add(kind, given->pvar_class, given->name, given->description, size,
                                  &entry));
        variable = entry;
        variable->enumeration = enumeration;
    } else if (!same_shape(&variable->given, given) || variable->enumeration != enumeration) {
        return HAFT_ERR_EXISTS;
    }

    if (variable->provider == HAFT_PROVIDER_NONE)
        set_source(variable, given, provider);
    else if (!same_source(&variable->given, given))
        return HAFT_ERR_EXISTS;

    if (given->category == NULL)
        return HAFT_OK;
    return haft_category_join(given->category, kind, variable->entry.index);
}

static haft_status check_and_add(const haft_mpit_registry *registry, haft_mpit_kind kind,
                                 const haft_mpit_variable *variable)
{
    if (registry == NULL || variable == NULL)
        return HAFT_ERR_ARGUMENT;
    haft_mpit_variable given = *variable;
    normalise(kind, &given);
    HAFT_TRY(haft_catalog_check_texts(given.name, given.description));
    if (given.category != NULL)
        HAFT_TRY(haft_catalog_check_texts(given.category, NULL));
    if (!has_valid_shape(&given) || !has_valid_source(&given))
        return HAFT_ERR_ARGUMENT;
    return given.count > HAFT_MPIT_COUNT_LIMIT ? HAFT_ERR_LIMIT
                                               : add(registry->provider, kind, &given);
}

haft_status haft_mpit_add_cvar(haft_mpit_registry *registry, const haft_mpit_variable *variable)
{
    return check_and_add(registry, HAFT_MPIT_CVAR, variable);
}

haft_status haft_mpit_add_pvar(haft_mpit_registry *registry, const haft_mpit_variable *variable)
{
    return check_and_add(registry, HAFT_MPIT_PVAR, variable);
}
