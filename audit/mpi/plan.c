/* Sorts a row's parameters by what has to be done with them, so that a call pays only for the
 * handles it has. */
#include "audit/mpi/calls/plan.h"

#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/calls/words.h"

#include <stdio.h>

/* These are chosen by the parameters. */
#define audit_handle_plain NULL
#define audit_handle_frequent NULL
#define audit_handle_quick NULL

static const struct row {
    const char *name;
    audit_handler *handler;
    uint8_t count;
    uint16_t words[AUDIT_MOST_PARAMETERS];
} rows[AUDIT_ROW_COUNT] = {
#define ROW(name, handler, ...) \
    {#name, audit_handle_##handler, COUNT_WORDS(__VA_ARGS__), {__VA_ARGS__}},
#define INNER(symbol, shown, ...) ROW(shown, __VA_ARGS__)
#include "audit/mpi/calls/calls.def"
};

/* Untouched, and so free, until a row is first called. */
static audit_plan plans[AUDIT_ROW_COUNT];

static void sort_parameter(audit_plan *plan, audit_parameter parameter)
{
    switch ((audit_role)parameter.role) {
    case AUDIT_VALUE:
        if (audit_has_proxies(parameter.kind))
            plan->proxies[plan->proxy_count++] = parameter;
        else
            plan->values[plan->value_count++] = parameter;
        break;
    case AUDIT_EACH:
        if (audit_has_proxies(parameter.kind))
            plan->consumed = parameter; /* MPI needs a copy of the array, as in a wait */
        else
            plan->indirect[plan->indirect_count++] = parameter;
        break;
    case AUDIT_AT:
    case AUDIT_ANY_OBJECT:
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
        audit_parameter parameter = audit_read_word(row->words, index);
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
    } families[] = {{AUDIT_DATATYPE, "MPI_Type"},
                    {AUDIT_WIN, "MPI_Win"},
                    {AUDIT_FILE, "MPI_File"},
                    {AUDIT_SESSION, "MPI_Session"}};
    enum {
        ROWS_WITH_FAMILIES = 8
    };
    static struct {
        audit_plan plan;
        char name[40];
    } variants[ROWS_WITH_FAMILIES * HAFT_COUNT_OF(families)], *next = variants;

    plan->families[AUDIT_COMM] = plan;
    for (size_t i = 0; i < HAFT_COUNT_OF(families); i++, next++) {
        read_row(&next->plan, row, families[i].kind);
        snprintf(next->name, sizeof next->name, "%s%s", families[i].prefix,
                 row->name + strlen("MPI_Comm"));
        next->plan.name = next->name;
        plan->families[families[i].kind] = &next->plan;
    }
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
    if (audit_gives_proxies && audit_quick_handler(row))
        return audit_quick_handler(row);
    if (audit_plan_value(plan, AUDIT_FILE) && audit_plan_value(plan, AUDIT_DATATYPE))
        return audit_handle_file_data;
    if (plan->consumed.role != AUDIT_IGNORED)
        return audit_has_proxies(plan->consumed.kind) ? audit_update_handler(plan)
                                                      : audit_handle_free;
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

audit_word audit_first_handle(const audit_call *call, audit_kind kind)
{
    const audit_parameter *parameter = audit_plan_value(call->entry->plan, kind);
    const audit_word handle = parameter ? audit_handle_argument(call, kind, parameter->index) : 0;
    return handle != audit_kinds[kind].null ? handle : 0;
}
