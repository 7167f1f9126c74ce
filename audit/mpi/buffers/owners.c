/* Operations that end by a call on some other object than a request: one-sided operations, a
 * window's memory, a split collective on a file, and an attached buffer.
 *
 * Each has a number, its label: the rank of its target, or for kept memory the negated address. An
 * owner keeps its operations in an index of regions, where each stands as the one byte whose
 * address is its label. So a flush for one target costs nothing for the operations on others. */
#include "audit/mpi/buffers/handlers.h"

typedef struct buffer_owner {
    audit_mapped mapped;
    region_index operations;
} buffer_owner;

static audit_mapped *owners;
static region_index nobody;

/* The object that @p call takes, frees or has made. Its key is its kind and its handle. */
static audit_key owner_of(const audit_call *call)
{
    const audit_plan *plan = call->entry->plan;
    audit_key key = {AUDIT_KIND_COUNT, 0}; /* the process itself */
    /* The last, since MPI_Win_create also takes a communicator. */
    for (size_t i = 0; i < plan->parameter_count; i++) {
        const audit_kind kind = plan->parameters[i].kind;
        const audit_role role = plan->parameters[i].role;
        const audit_word argument = call->arguments[i];
        if (kind != AUDIT_WIN && kind != AUDIT_FILE && kind != AUDIT_COMM && kind != AUDIT_SESSION)
            continue;
        if (role == AUDIT_VALUE)
            key = (audit_key){kind, audit_handle_from(kind, argument)};
        else if ((role == AUDIT_NEW || role == AUDIT_FREE) && argument)
            key = (audit_key){kind, audit_handle_load(kind, (const void *)argument)};
    }
    return key;
}

void owner_start(const audit_call *call, audit_origin *origin, pending_operation *operation)
{
    const buffer_parameter *first = operation->plan->buffers;
    const audit_key key = owner_of(call);
    const int64_t label = first->access == BUFFER_KEPT ? -(int64_t)call->arguments[first->address]
                          : first->deciding            ? (int)call->arguments[first->deciding]
                                                       : 0;
    pending_start(operation, origin, &call->caller);
    haft_lock_take(&pending_lock);
    buffer_owner *owner = audit_map_find(owners, key) ?: audit_map_add(&owners, key, sizeof *owner);
    /* Without memory for its owner, the operation is ended at once. */
    operation->owner = owner ? &owner->operations : &nobody;
    operation->among_owned.bytes = (region){label, 1, NULL};
    index_add(operation->owner, &operation->among_owned);
    if (!owner)
        pending_end(operation, NULL);
    haft_lock_drop(&pending_lock);
}

static pending_operation *next_of(const buffer_owner *owner, region labels)
{
    index_entry *entry = index_find(&owner->operations, labels, NULL, NULL, &(int64_t){INT64_MAX});
    return entry ? (void *)((char *)entry - offsetof(pending_operation, among_owned)) : NULL;
}

/* The labels of the operations that @p call ends. */
static region labels_of(const audit_call *call)
{
    switch (call->entry->plan->action) {
    case AUDIT_ENDS_TARGET:
        return (region){(int)call->arguments[0], 1, NULL};
    case AUDIT_ENDS_EPOCH:
        return (region){0, INT32_MAX, NULL};
    case AUDIT_DETACHES_MEMORY:
        return (region){-(int64_t)call->arguments[1], 1, NULL};
    default:
        return (region){INT64_MIN / 2, INT64_MAX, NULL};
    }
}

/* The operations are checked before MPI completes them: from then on a peer may rightly write to a
 * buffer that lies in a window, and another thread may reuse one. */
audit_word buffers_handle_owners_call(audit_call *call)
{
    pending_check_receives(call);
    const audit_origin *origin = pending_any() ? audit_origin_here(call) : NULL;
    const region labels = labels_of(call);
    held_block *unused = NULL;
    haft_lock_take(&pending_lock);
    buffer_owner *owner = audit_map_find(owners, owner_of(call));
    for (pending_operation *operation; owner && (operation = next_of(owner, labels));) {
        if (origin && pending_may_outlive_frame(operation, &call->caller))
            pending_report_frames_gone(operation, &call->caller, origin->site);
        pending_buffer *changed = origin ? pending_find_changed(operation) : NULL;
        if (changed)
            report_changed(pending_use_of(changed), accesses_stop(changed, false), origin->site);
        pending_end(operation, &unused);
    }
    if (owner && labels.length == INT64_MAX)
        audit_map_remove(&owners, &owner->mapped);
    haft_lock_drop(&pending_lock);

    const audit_word result = call->entry->inner(call);
    pending_release(unused);
    return result;
}
