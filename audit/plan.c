/* Gives the words of calls.def their meaning, and sorts a row's parameters by what has to be done
 * with them, so that a call pays only for the handles it has. */
#include "audit/plan.h"

#include "audit/handlers.h"

#include <stdio.h>

/* A parameter is written as one number: kind, role, condition and a keyval's family. */
enum {
    ROLE_SHIFT = 5,
    CONDITION_SHIFT = 10,
    FAMILY_SHIFT = 12,
    FIELD_MASK = 31,
    CONDITION_MASK = 3,
};
#define WORD(kind, role) ((kind) | (role) << ROLE_SHIFT)
#define AS(role, word) (((word) & ~(FIELD_MASK << ROLE_SHIFT)) | (role) << ROLE_SHIFT)
#define KEYVAL_OF(family) (WORD(AUDIT_KEYVAL, AUDIT_VALUE) | (family) << FAMILY_SHIFT)

/* A kind alone is a handle passed by value. */
enum {
    _ = WORD(0, AUDIT_IGNORED),
    buffer = WORD(0, AUDIT_BUFFER),
    root = WORD(0, AUDIT_ROOT),
    found = WORD(0, AUDIT_FOUND),
    length = WORD(0, AUDIT_LENGTH),
    comm = WORD(AUDIT_COMM, AUDIT_VALUE),
    type = WORD(AUDIT_DATATYPE, AUDIT_VALUE),
    info = WORD(AUDIT_INFO, AUDIT_VALUE),
    op = WORD(AUDIT_OP, AUDIT_VALUE),
    comm_keyval = KEYVAL_OF(AUDIT_COMM),
    type_keyval = KEYVAL_OF(AUDIT_DATATYPE),
    win_keyval = KEYVAL_OF(AUDIT_WIN),
    errhandler = WORD(AUDIT_ERRHANDLER, AUDIT_VALUE),
    memory = WORD(AUDIT_MEMORY, AUDIT_VALUE),
    win = WORD(AUDIT_WIN, AUDIT_VALUE),
    file = WORD(AUDIT_FILE, AUDIT_VALUE),
    session = WORD(AUDIT_SESSION, AUDIT_VALUE),
    event = WORD(AUDIT_EVENT, AUDIT_VALUE),
    request = WORD(AUDIT_REQUEST, AUDIT_VALUE),
    message = WORD(AUDIT_MESSAGE, AUDIT_VALUE),
    group = WORD(AUDIT_GROUP, AUDIT_VALUE),
    pvar_session = WORD(AUDIT_PVAR_SESSION, AUDIT_VALUE),
    pvar_handle = WORD(AUDIT_PVAR_HANDLE, AUDIT_VALUE),
    cvar_handle = WORD(AUDIT_CVAR_HANDLE, AUDIT_VALUE),
};

#define AT(word) AS(AUDIT_AT, word)
#define EACH(word) AS(AUDIT_EACH, word)
#define PER_TARGET(word) AS(AUDIT_PER_TARGET, word)
#define PER_SOURCE(word) AS(AUDIT_PER_SOURCE, word)
#define NEW(word) AS(AUDIT_NEW, word)
#define NEW_EACH(word) AS(AUDIT_NEW_EACH, word)
#define BORROWED(word) AS(AUDIT_BORROWED, word)
#define FREE(word) AS(AUDIT_FREE, word)
#define DROP(word) AS(AUDIT_DROP, word)
#define UPDATE(word) AS(AUDIT_UPDATE, word)
#define UPDATE_EACH(word) AS(AUDIT_UPDATE_EACH, word)
#define FORTRAN(word) AS(AUDIT_FORTRAN, word)
#define AT_ROOT(word) ((word) | AUDIT_AT_ROOT << CONDITION_SHIFT)
#define UNLESS_IN_PLACE(word) ((word) | AUDIT_UNLESS_IN_PLACE << CONDITION_SHIFT)
#define UNLESS_NO_OP(word) ((word) | AUDIT_UNLESS_NO_OP << CONDITION_SHIFT)

#define audit_handle_plain NULL /* chosen by the parameters */

static const struct row {
    const char *name;
    audit_handler *handler;
    uint8_t count;
    uint16_t words[AUDIT_MOST_PARAMETERS];
} rows[AUDIT_ROW_COUNT] = {
#define ROW(name, handler, ...)                          \
    {#name,                                              \
     audit_handle_##handler,                             \
     sizeof(uint16_t[]){__VA_ARGS__} / sizeof(uint16_t), \
     {__VA_ARGS__}},
#define INNER(symbol, shown, ...) ROW(shown, __VA_ARGS__)
#include "audit/calls.def"
};

/* Untouched, and so free, until a row is first called. */
static audit_plan plans[AUDIT_ROW_COUNT];

static void sort_parameter(audit_plan *plan, audit_parameter parameter)
{
    switch ((audit_role)parameter.role) {
    case AUDIT_VALUE:
        if (audit_has_stand_ins(parameter.kind))
            plan->stand_ins[plan->stand_in_count++] = parameter;
        else
            plan->values[plan->value_count++] = parameter;
        break;
    case AUDIT_AT:
    case AUDIT_EACH:
    case AUDIT_PER_TARGET:
    case AUDIT_PER_SOURCE:
        plan->indirect[plan->indirect_count++] = parameter;
        break;
    case AUDIT_NEW:
    case AUDIT_NEW_EACH:
    case AUDIT_BORROWED:
        plan->results[plan->result_count++] = parameter;
        break;
    case AUDIT_FREE:
    case AUDIT_DROP:
    case AUDIT_UPDATE:
    case AUDIT_UPDATE_EACH:
        plan->consumed = parameter;
        break;
    case AUDIT_FOUND:
    case AUDIT_LENGTH:
        plan->qualifier = parameter;
        break;
    default:
        break;
    }
}

/* Reads a row as if each communicator in it were an object of @p family. */
static void read_row(audit_plan *plan, const struct row *row, audit_kind family)
{
    plan->name = row->name;
    plan->parameter_count = row->count;
    plan->large_counts = strcmp(row->name + strlen(row->name) - 2, "_c") == 0;
    for (uint8_t index = 0; index < row->count; index++) {
        unsigned word = row->words[index];
        audit_parameter parameter = {index, word & FIELD_MASK, word >> ROLE_SHIFT & FIELD_MASK,
                                     word >> CONDITION_SHIFT & CONDITION_MASK,
                                     word >> FAMILY_SHIFT};
        if (parameter.kind == AUDIT_COMM)
            parameter.kind = family;
        if (parameter.family == AUDIT_COMM)
            parameter.family = family;
        plan->parameters[index] = parameter;
        sort_parameter(plan, parameter);
    }
}

/* Open MPI's inner rows are written for communicators, and serve the other kinds too. */
static void read_families(audit_plan *plan, const struct row *row)
{
    static const struct {
        audit_kind kind;
        const char *prefix;
    } families[AUDIT_OTHER_FAMILIES] = {
        {AUDIT_DATATYPE, "MPI_Type"}, {AUDIT_WIN, "MPI_Win"}, {AUDIT_FILE, "MPI_File"}};
    enum {
        ROWS_WITH_FAMILIES = 8
    };
    static struct {
        audit_plan plan;
        char name[32];
    } variants[ROWS_WITH_FAMILIES * AUDIT_OTHER_FAMILIES], *next = variants;

    for (size_t i = 0; i < AUDIT_OTHER_FAMILIES; i++, next++) {
        read_row(&next->plan, row, families[i].kind);
        snprintf(next->name, sizeof next->name, "%s%s", families[i].prefix,
                 row->name + strlen("MPI_Comm"));
        next->plan.name = next->name;
        plan->families[i] = &next->plan;
    }
}

const audit_plan *audit_plan_for_family(const audit_plan *plan, audit_kind family)
{
    if (family == AUDIT_COMM)
        return plan;
    return plan->families[family == AUDIT_DATATYPE ? 0 : family == AUDIT_WIN ? 1 : 2];
}

audit_handler *audit_plan_bind(audit_entry *entry, audit_row row)
{
    audit_plan *plan = &plans[row];
    audit_handler *special = rows[row].handler;
    if (!plan->name) {
        read_row(plan, &rows[row], AUDIT_COMM);
        if (special == audit_handle_by_family || special == audit_handle_return_errhandler)
            read_families(plan, &rows[row]);
    }
    entry->plan = plan;
    if (special)
        return special;
    if (audit_plan_value(plan, AUDIT_FILE) && audit_plan_value(plan, AUDIT_DATATYPE))
        return audit_handle_file_data;
    if (plan->consumed.role != AUDIT_IGNORED)
        return audit_has_stand_ins(plan->consumed.kind) ? audit_handle_update : audit_handle_free;
    return plan->result_count ? audit_handle_create : audit_handle_use;
}

const audit_parameter *audit_plan_role(const audit_plan *plan, audit_role role)
{
    for (size_t i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i].role == role)
            return &plan->parameters[i];
    return NULL;
}

const audit_parameter *audit_plan_value(const audit_plan *plan, audit_kind kind)
{
    for (size_t i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i].role == AUDIT_VALUE && plan->parameters[i].kind == kind)
            return &plan->parameters[i];
    return NULL;
}
