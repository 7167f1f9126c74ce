/* Handlers that are compiled for one row each. MPI makes a request or a group in a few dozen
 * nanoseconds, and walking a plan costs as much again. With the row a constant, the compiler folds
 * the walk into straight code. Only the common case is here: anything else goes to the general
 * handler before anything has been changed. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/proxy.h"

/* Last, since its short names would hide those in other headers. */
#include "audit/mpi/calls/words.h"

/* Stores the word to pass to MPI, and returns whether the parameter is plainly in order. */
HAFT_INLINE bool check_handle(audit_parameter parameter, audit_word argument, audit_word *passed)
{
    audit_kind kind = parameter.kind;
    *passed = argument;
    if (parameter.role == AUDIT_AT)
        return argument && !audit_ledger_suspects(kind, audit_handle_load(kind, (void *)argument));
    if (parameter.role != AUDIT_VALUE)
        return parameter.role == AUDIT_IGNORED || parameter.role == AUDIT_NEW ||
               parameter.role >= AUDIT_BUFFER;
    if (!audit_has_proxies(kind))
        return !audit_ledger_suspects(kind, argument);
    if (!audit_is_proxy(kind, audit_handle_from(kind, argument)))
        return true;
    const audit_proxy *record = audit_proxy_get(kind, argument);
    if (!record || !record->counter)
        return false;
    *passed = record->real;
    return true;
}

/* A row has at most one result: a datatype, or an object with a proxy. */
HAFT_INLINE audit_word handle(audit_call *call, const uint32_t *words, size_t count)
{
    audit_word passed[AUDIT_MOST_PARAMETERS] = {0};
    audit_parameter made = {.role = AUDIT_IGNORED};
    bool in_order = true;
#pragma GCC unroll 13
    for (size_t i = 0; i < count; i++) {
        audit_parameter parameter = audit_read_word(words, i);
        in_order = in_order && check_handle(parameter, call->arguments[i], &passed[i]);
        if (parameter.role == AUDIT_NEW)
            made = parameter;
    }
    if (made.role == AUDIT_IGNORED)
        return haft_likely(in_order) ? audit_call_with(call, passed, count)
                                     : audit_handle_use(call);

    audit_origin *origin = audit_origin_here(call);
    if (haft_unlikely(!in_order || !origin || !origin->counters[0].live ||
                      origin->caller == AUDIT_CALLER_READER ||
                      audit_may_run_out(made.kind, &origin->counters[0])))
        return audit_handle_create(call);

    audit_word result = audit_call_with(call, passed, count);
    void *place = (void *)call->arguments[made.index];
    if (haft_unlikely(!audit_succeeded(result)))
        audit_note_failure(origin, (int)result);
    else if (made.kind == AUDIT_DATATYPE)
        audit_record_datatype(call, &origin->counters[0], place);
    else
        call->made = audit_proxy_add(made.kind, &origin->counters[0], place);
    return result;
}

/* Only the last keeps its arguments. */
#define IF_usual(...)
#define IF_frequent(...)
#define IF_quick(...) __VA_ARGS__

#define DEFINE_HANDLER(name, ...)                               \
    AUDIT_HOT static audit_word handle_##name(audit_call *call) \
    {                                                           \
        static const uint32_t words[] = {__VA_ARGS__};          \
        return handle(call, words, COUNT_WORDS(__VA_ARGS__));   \
    }
#define ROW(name, speed, traits, ...) IF_##speed(DEFINE_HANDLER(name, __VA_ARGS__))
#define INNER(...)
#include "audit/mpi/calls/calls.def"

audit_handler *audit_quick_handler(audit_row row)
{
    static audit_handler *const handlers[AUDIT_ROW_COUNT] = {
#define ROW(name, speed, traits, ...) IF_##speed([AUDIT_ROW_##name] = handle_##name, )
#define INNER(...)
#include "audit/mpi/calls/calls.def"
    };
    return handlers[row];
}
