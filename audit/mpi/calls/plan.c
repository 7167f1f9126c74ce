/* Sorts a row's parameters by what has to be done with them, so that a call pays only for the
 * handles it has. */
#include "audit/mpi/calls/call.h"

#include "audit/mpi/calls/words.h"

#include <stdio.h>

static const struct row {
    const char *name;
    uint16_t traits;
    uint8_t count;
    uint32_t words[AUDIT_MOST_PARAMETERS];
} rows[AUDIT_ROW_COUNT] = {
#define ROW(name, speed, traits, ...) {#name, traits, COUNT_WORDS(__VA_ARGS__), {__VA_ARGS__}},
#define INNER(symbol, shown, ...) ROW(shown, usual, __VA_ARGS__)
#include "audit/mpi/calls/calls.def"
};

/* Untouched, and so free, until a row is first called. */
static audit_plan plans[AUDIT_ROW_COUNT];

static void sort_parameter(audit_plan *plan, audit_parameter parameter)
{
    const audit_role role = parameter.role;
    const bool is_proxy = audit_has_proxies(parameter.kind);
    if (role == AUDIT_VALUE && is_proxy)
        plan->proxies[plan->proxy_count++] = parameter;
    else if (role == AUDIT_VALUE)
        plan->values[plan->value_count++] = parameter;
    else if ((role >= AUDIT_FREE && role <= AUDIT_UPDATE_EACH) || (role == AUDIT_EACH && is_proxy))
        plan->consumed = parameter; /* MPI needs a copy of any array of proxies, as in a wait */
    else if (role >= AUDIT_AT && role <= AUDIT_ANY_OBJECT)
        plan->indirect[plan->indirect_count++] = parameter;
    else if (role >= AUDIT_NEW && role <= AUDIT_BORROWED)
        plan->results[plan->result_count++] = parameter;
    else if (role == AUDIT_FOUND || role == AUDIT_LENGTH)
        plan->qualifier = parameter;
}

/* The first position after @p index with a peer, a root or a message; or 0. */
static uint8_t next_deciding(const audit_plan *plan, uint8_t index)
{
    while (++index < plan->parameter_count) {
        const audit_parameter next = plan->parameters[index];
        if (next.role == AUDIT_PEER || next.role == AUDIT_ROOT || next.kind == AUDIT_MESSAGE)
            return index;
    }
    return 0;
}

/* Describes the buffer that @p word stands for at @p buffer, and returns the place for the next. */
static buffer_parameter *read_buffer(const audit_plan *plan, uint8_t index, uint32_t word,
                                     buffer_parameter *buffer)
{
    const buffer_form form = word >> FORM_SHIFT & FORM_MASK;
    uint8_t datatype = index;
    while (datatype < plan->parameter_count - 1 &&
           plan->parameters[datatype].kind != AUDIT_DATATYPE)
        datatype++;
    const uint8_t deciding = next_deciding(plan, index);
    const audit_role decider = plan->parameters[deciding].role;
    const audit_condition implied = plan->traits & AUDIT_NEIGHBOURS ? WHEN_NEIGHBOUR
                                    : !deciding                     ? WHEN_ALWAYS
                                    : decider == AUDIT_PEER         ? WHEN_PEER
                                    : decider == AUDIT_ROOT         ? WHEN_CONTRIBUTOR
                                                                    : WHEN_MESSAGE;
    *buffer = (buffer_parameter){
        .access = word >> ACCESS_SHIFT & FIELD_MASK,
        .form = form,
        .condition = plan->parameters[index].condition ?: implied,
        .address = index,
        .count = form == FORM_BYTES || form == FORM_MANY_BYTES ? index + 1
                 : form == FORM_VARYING || form == FORM_TYPED  ? datatype - 2
                                                               : datatype - 1,
        .type = datatype,
        .deciding = deciding,
        .may_be_result = word & ALSO_WRITTEN,
    };
    if (word != replaced)
        return buffer + 1;

    buffer[1] = buffer[0];
    if (decider == AUDIT_ROOT) {
        buffer[0].condition = WHEN_ROOT;
        buffer[1].condition = WHEN_BESIDE_ROOT;
        buffer[1].access = BUFFER_WRITTEN;
    } else {
        buffer[1].deciding = next_deciding(plan, deciding);
        buffer[1].access = BUFFER_RECEIVED;
    }
    return buffer + 2;
}

/* Reads a row as if each communicator in it were an object of @p family. */
static void read_row(audit_plan *plan, const struct row *row, audit_kind family)
{
    plan->name = row->name;
    plan->parameter_count = row->count;
    plan->traits = row->traits;
    plan->action = (uint8_t)row->traits;
    plan->large_counts = row->traits & AUDIT_LARGE_COUNTS;
    for (uint8_t index = 0; index < row->count; index++) {
        audit_parameter parameter = audit_read_word(row->words, index);
        if (parameter.kind == AUDIT_COMM)
            parameter.kind = family;
        if (parameter.family == AUDIT_COMM)
            parameter.family = family;
        plan->parameters[index] = parameter;
        sort_parameter(plan, parameter);
    }
    buffer_parameter *buffer = plan->buffers;
    for (uint8_t index = 0; index < row->count; index++)
        if (plan->parameters[index].role == AUDIT_BUFFER)
            buffer = read_buffer(plan, index, row->words[index], buffer);
    plan->has_owner = plan->action == AUDIT_BEGINS_SPLIT ||
                      plan->buffers[0].access == BUFFER_KEPT ||
                      audit_plan_find(plan, AUDIT_VALUE, AUDIT_WIN);
}

#define ROWS_WITH_FAMILIES 8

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

const audit_plan *audit_plan_of(audit_row row)
{
    audit_plan *plan = &plans[row];
    if (!plan->name) {
        read_row(plan, &rows[row], AUDIT_COMM);
        if (plan->action == AUDIT_BY_FAMILY || plan->action == AUDIT_RETURNS_ERRHANDLER)
            read_families(plan, &rows[row]);
    }
    return plan;
}

unsigned audit_traits_of(audit_row row)
{
    return rows[row].traits;
}

const audit_parameter *audit_plan_find(const audit_plan *plan, audit_role role, audit_kind kind)
{
    for (size_t i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i].role == role && plan->parameters[i].kind == kind)
            return &plan->parameters[i];
    return NULL;
}

audit_word audit_first_handle(const audit_call *call, audit_kind kind)
{
    const audit_parameter *parameter = audit_plan_find(call->entry->plan, AUDIT_VALUE, kind);
    const audit_word handle = parameter ? audit_handle_argument(call, kind, parameter->index) : 0;
    return handle != audit_kinds[kind].null ? handle : 0;
}
