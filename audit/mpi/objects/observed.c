/* MPI's objects under haft record. Each call goes to MPI as it came, and its result is only
 * counted.
 *
 * MPI may give one handle to several objects at once, as it does to sends that complete at once.
 * Those are all counted at the line that got the handle first. */
#include "audit/mpi/objects/handlers.h"
#include "audit/mpi/objects/map.h"
#include "base/lock.h"

enum {
    FEW_HANDLES = 64
};

typedef struct counted {
    audit_mapped mapped; /* by kind and handle */
    audit_counter *counter;
    uint64_t live;
} counted;

static haft_lock lock = HAFT_LOCK_INIT(HAFT_RANK_CLIENT);
static audit_mapped *objects;

static void count_in(audit_counter *counter, audit_word handle)
{
    const audit_key key = {counter->kind, handle};
    haft_lock_take(&lock);
    counted *const object =
        audit_map_find(objects, key) ?: audit_map_add(&objects, key, sizeof *object);
    if (object) {
        if (object->live++ == 0)
            object->counter = counter;
        audit_count_change(object->counter, 1, 0);
    }
    haft_lock_drop(&lock);
}

static void count_out(audit_kind kind, audit_word handle)
{
    haft_lock_take(&lock);
    counted *const object = audit_map_find(objects, (audit_key){kind, handle});
    if (object && object->live) {
        audit_count_change(object->counter, -1, 0);
        /* Requests are frequent, and MPI keeps its own for reuse too. */
        if (--object->live == 0 && kind != AUDIT_REQUEST)
            audit_map_remove(&objects, &object->mapped);
    }
    haft_lock_drop(&lock);
}

static void count_results(const audit_call *call)
{
    const audit_plan *const plan = call->entry->plan;
    audit_origin *const origin = audit_origin_here(call);
    if (!origin ||
        (plan->qualifier.role == AUDIT_FOUND && !*(int *)call->arguments[plan->qualifier.index]))
        return;
    for (size_t i = 0; i < plan->result_count; i++) {
        const audit_parameter result = plan->results[i];
        const void *const place = (const void *)call->arguments[result.index];
        if (result.role != AUDIT_NEW || !place || !origin->counters[i].live)
            continue;
        const audit_word handle = audit_handle_load(result.kind, place);
        if (handle != audit_kinds[result.kind].null &&
            !audit_is_predefined(plan, result.kind, handle))
            count_in(&origin->counters[i], handle);
    }
}

static audit_word observe_creation(audit_call *call)
{
    const audit_word result = audit_call_real(call);
    if (audit_succeeded(result))
        count_results(call);
    return result;
}

static audit_word observe_drop(audit_call *call)
{
    const audit_parameter dropped = call->entry->plan->consumed;
    count_out(dropped.kind, audit_handle_argument(call, dropped.kind, dropped.index));
    return audit_call_real(call);
}

/* Whichever handles MPI changes, it has freed. */
static audit_word observe_update(audit_call *call)
{
    const audit_plan *const plan = call->entry->plan;
    const audit_kind kind = plan->consumed.kind;
    const void *const handles = (const void *)call->arguments[plan->consumed.index];
    const int count = plan->consumed.role == AUDIT_UPDATE_EACH ? (int)call->arguments[0] : 1;
    if (!handles || count <= 0)
        return audit_call_real(call);
    audit_word few[FEW_HANDLES];
    const size_t size = (size_t)count * audit_handle_size(kind);
    void *const before = size <= sizeof few ? few : haft_raw_alloc(size);
    if (before)
        memcpy(before, handles, size);
    const audit_word result = audit_call_real(call);
    for (int i = 0; before && i < count; i++)
        if (audit_handle_at(kind, before, i) != audit_handle_at(kind, handles, i))
            count_out(kind, audit_handle_at(kind, before, i));
    if (before != few)
        haft_raw_free(before);
    if (plan->result_count && audit_succeeded(result))
        count_results(call);
    return result;
}

audit_handler *audit_observing_handler(const audit_plan *plan)
{
    const audit_role role = plan->consumed.role;
    if (plan->action == AUDIT_BY_FAMILY || plan->action == AUDIT_RETURNS_ERRHANDLER)
        return NULL;
    if (role == AUDIT_DROP)
        return observe_drop;
    if (role == AUDIT_FREE || role == AUDIT_UPDATE || role == AUDIT_UPDATE_EACH)
        return observe_update;
    return plan->result_count ? observe_creation : NULL;
}
