/* Handlers compiled for one row each. MPI makes a request or a group in a few dozen nanoseconds,
 * and walking a plan costs as much again, mostly in branches that all calls share. With the row a
 * constant, the walk folds into straight code. Only the common case is here: anything else goes to
 * the general handler before anything has been changed. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/quarantine.h"
#include "audit/mpi/objects/shortage.h"
#include "audit/mpi/objects/trail.h"
#include "audit/mpi/objects/weight.h"
#include "audit/mpi/calls/words.h"

/* Stores the word to pass to MPI, and returns whether the parameter is plainly in order. */
HAFT_INLINE bool check_handle(audit_parameter parameter, audit_word argument, audit_word *passed)
{
    audit_kind kind = parameter.kind;
    *passed = argument;
    if (parameter.role == AUDIT_AT)
        return argument && !audit_ledger_suspects(kind, audit_handle_load(kind, (void *)argument));
    if (parameter.role != AUDIT_VALUE)
        return parameter.role == AUDIT_IGNORED || parameter.role == AUDIT_ROOT ||
               parameter.role == AUDIT_NEW;
    if (!audit_has_proxies(kind))
        return !audit_ledger_suspects(kind, argument);
    if (!audit_is_proxy(kind, audit_handle_from(kind, argument)))
        return true;
    const audit_proxy *record = audit_proxy_get(kind, argument);
    if (!record || !record->tally)
        return false;
    *passed = record->real;
    return true;
}

HAFT_INLINE audit_proxy *record_proxy(audit_kind kind, audit_tally *tally, void *place)
{
    audit_word real = audit_handle_load(kind, place);
    if (haft_unlikely(real == audit_kinds[kind].null || real == audit_kinds[kind].constant))
        return NULL;
    audit_proxy *record = audit_proxy_add(kind, tally, real);
    if (haft_likely(record))
        audit_handle_store(kind, place, audit_proxy_value(kind, record->handle));
    return record;
}

HAFT_INLINE void record_datatype(const audit_call *call, audit_tally *tally, void *place)
{
    audit_word value = audit_handle_load(AUDIT_DATATYPE, place);
    bool locked = audit_ledger_lock(AUDIT_DATATYPE);
    audit_record *record = audit_ledger_add(AUDIT_DATATYPE, value, tally,
                                            audit_has_heavy_types ? audit_weigh_new_type(call) : 0);
    if (record)
        record->place = place;
    audit_ledger_unlock(locked);
    audit_quarantine_note_datatype(value);
}

/* A row has at most one result: a datatype, or an object with a proxy. */
HAFT_INLINE audit_word handle(audit_call *call, const uint16_t *words, size_t count)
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
    if (haft_unlikely(!in_order || !origin || !origin->tallies[0].counter ||
                      origin->caller == AUDIT_CALLER_READER ||
                      audit_may_run_out(made.kind, &origin->tallies[0])))
        return audit_handle_create(call);

    audit_word result = audit_call_with(call, passed, count);
    void *place = (void *)call->arguments[made.index];
    if (haft_unlikely(!audit_succeeded(result)))
        audit_note_failure(origin, (int)result);
    else if (made.kind == AUDIT_DATATYPE)
        record_datatype(call, &origin->tallies[0], place);
    else
        call->made = record_proxy(made.kind, &origin->tallies[0], place);
    return result;
}

/* Keeps its arguments for the rows whose handler is `quick`. */
#define MARK_quick ~, KEEP
#define KEEP(...) __VA_ARGS__
#define LEAVE_OUT(...)
#define SECOND(first, second, ...) second
#define CHOOSE(...) SECOND(__VA_ARGS__)
#define IF_QUICK(handler) CHOOSE(MARK_##handler, LEAVE_OUT, ~)

#define DEFINE_HANDLER(name, ...)                               \
    AUDIT_HOT static audit_word handle_##name(audit_call *call) \
    {                                                           \
        static const uint16_t words[] = {__VA_ARGS__};          \
        return handle(call, words, COUNT_WORDS(__VA_ARGS__));   \
    }
#define ROW(name, handler, ...) IF_QUICK(handler)(DEFINE_HANDLER(name, __VA_ARGS__))
#define INNER(...)
#include "audit/mpi/calls/calls.def"

audit_handler *audit_quick_handler(audit_row row)
{
    static audit_handler *const handlers[AUDIT_ROW_COUNT] = {
#define ROW(name, handler, ...) IF_QUICK(handler)([AUDIT_ROW_##name] = handle_##name, )
#define INNER(...)
#include "audit/mpi/calls/calls.def"
    };
    return handlers[row];
}
