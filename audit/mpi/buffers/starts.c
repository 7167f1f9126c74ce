/* Calls that are given buffers. What can be judged from the call alone is judged before MPI gets
 * it. An operation becomes pending only when MPI has accepted it, so its message is on the way
 * while its buffer is hashed. */
#include "audit/mpi/buffers/handlers.h"

/* Gives the set its sites. Returns false if the call is MPI's own, which is not checked. */
static bool locate(const audit_call *call, buffer_set *set)
{
    const audit_origin *origin = audit_origin_here(call);
    for (uint32_t i = 0; origin && i < set->count; i++)
        set->uses[i].site = origin->site;
    return origin;
}

/* Cuts a receive down to the room that it has. A message that fits arrives as before, and a longer
 * one is MPI's error in place of an overrun. */
static void shorten(audit_call *call, const buffer_parameter *parameter, buffer_use *use,
                    const audit_block *block)
{
    const int64_t room = (int64_t)block->start + (int64_t)block->bytes - use->bytes.start;
    if (use->bytes.shape || room < 0)
        return;
    use->bytes.length = room ? room : 1;
    const type_layout layout =
        datatype_layout(audit_handle_argument(call, AUDIT_DATATYPE, parameter->type));
    /* A message may end within a derived element. */
    if (use->access == BUFFER_RECEIVED && !layout.bytes.shape && layout.extent > 0 &&
        layout.bytes.length == layout.extent && (layout.predefined || room % layout.extent == 0))
        call->arguments[parameter->count] = (audit_word)(room / layout.extent);
    region_release(layout.bytes);
}

static int64_t size_of_data(const audit_call *call, size_t count_index)
{
    const audit_word type = audit_handle_argument(call, AUDIT_DATATYPE, count_index + 1);
    const type_layout layout = datatype_layout(type);
    int size = 0;
    if (layout.bytes.length)
        audit_mpi.Type_size(type, &size);
    region_release(layout.bytes);
    return size * audit_count_argument(call, count_index);
}

/* A one-sided call says how much it will write: the target's count and type follow its rank and
 * displacement. */
static bool is_filled(const audit_call *call, const buffer_parameter *parameter)
{
    return parameter->access < BUFFER_FETCHED ||
           (audit_plan_find(call->entry->plan, AUDIT_VALUE, AUDIT_WIN) &&
            size_of_data(call, parameter->deciding + 2U) >= size_of_data(call, parameter->count));
}

/* Reports buffer @p which, and returns whether the call must be refused. */
HAFT_RARE static bool judge_misfit(audit_call *call, buffer_set *set, uint32_t which,
                                   const audit_block *block)
{
    buffer_use *use = &set->uses[which];
    if (!locate(call, set))
        return false;
    report_too_small(*use, block);
    if (is_filled(call, set->parameters[which]) || block->is_freed ||
        use->bytes.start < (int64_t)block->start)
        return true;
    shorten(call, set->parameters[which], use, block);
    return false;
}

/* The buffer that a call writes is its last, and must be apart from those that it reads. */
static void compare_own_buffers(const audit_call *call, buffer_set *set)
{
    const uint32_t last = set->count - 1;
    for (uint32_t i = 0; i < last && buffer_is_written(set->uses[last].access); i++) {
        if (!region_overlaps(set->uses[i].bytes, set->uses[last].bytes))
            continue;
        if (!set->parameters[i]->may_be_result && locate(call, set))
            report_overlap(set->uses[last], set->uses[i], true);
        /* It is going to change, and the written buffer stands for it. */
        set->uses[i].access = BUFFER_KEPT;
    }
}

/* Fills in @p set. Returns AUDIT_SUCCESS, or the code of the error that it raised. */
static int admit(audit_call *call, buffer_set *set)
{
    pending_check_receives(call);
    buffers_of_call(call, set);
    for (uint32_t i = 0; i < set->count && blocks_are_known(); i++) {
        audit_block block;
        if (blocks_find_misfit(set->uses[i].bytes, &block) && judge_misfit(call, set, i, &block)) {
            buffer_set_release(set);
            return audit_raise(call, audit_abi.ERR_BUFFER);
        }
    }
    if (set->count > 1)
        compare_own_buffers(call, set);
    for (uint32_t i = 0; devices_have_work() && i < set->count; i++)
        if (call->entry->plan->action != AUDIT_PREPARES)
            devices_check_queued(call, set->uses[i]);
    return AUDIT_SUCCESS;
}

audit_word buffers_handle_blocking(audit_call *call)
{
    buffer_set set;
    const int code = admit(call, &set);
    if (code != AUDIT_SUCCESS)
        return (audit_word)code;
    /* A reduction's callback is given the buffers of a pending operation, and may pass them on. */
    if (pending_any() && pending_collides(&set, false) && !audit_is_in_callback(call) &&
        locate(call, &set))
        pending_collides(&set, true);
    buffer_set_release(&set);
    return buffers_make_progress(call);
}

audit_word buffers_handle_operation(audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    buffer_set set;
    const int code = admit(call, &set);
    if (code != AUDIT_SUCCESS)
        return (audit_word)code;
    call->made = NULL;
    const audit_word result = call->entry->inner(call);
    audit_proxy *request = call->made;
    audit_origin *origin = request                                  ? request->counter->origin
                           : plan->results[0].kind != AUDIT_REQUEST ? audit_origin_here(call)
                                                                    : NULL;
    if (!set.count || !audit_succeeded(result) || !origin) {
        buffer_set_release(&set);
        return result;
    }
    pending_operation *operation = pending_new(&set);
    if (!operation)
        return result;
    operation->plan = plan;
    operation->has_request = request;
    if (request)
        request->buffers = operation;
    if (plan->has_owner)
        owner_start(call, origin, operation);
    else if (plan->action == AUDIT_PREPARES)
        operation->started = operation->prepared = origin->site;
    else
        pending_start(operation, origin, &call->caller);
    return result;
}
