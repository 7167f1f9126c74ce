/* Operations that end by a call on some other object than a request: one-sided operations, a
 * window's memory, a split collective on a file, and an attached buffer.
 *
 * Each has a number, its label: the rank of its target, or for kept memory the negated address. An
 * owner keeps its operations in an index of regions, where each stands as the one byte whose
 * address is its label. So a flush for one target costs nothing for the operations on others. */
#include "audit/mpi/buffers/pending.h"

#include <stddef.h>

typedef struct buffer_owner {
    audit_mapped mapped;
    region_index operations;
} buffer_owner;

static audit_mapped *owners;

void owner_disown(pending_operation *operation)
{
    if (operation->owner)
        index_remove(&operation->owner->operations, &operation->among_owned);
    operation->owner = NULL;
}

static void end(pending_operation *operation, held_block **unused)
{
    owner_disown(operation);
    pending_end(operation, unused);
    if (!operation->has_request)
        pending_drop(operation);
}

void owner_start(audit_key key, int64_t label, pending_operation *operation,
                 const haft_caller *caller)
{
    pending_start(operation, caller);
    haft_lock_take(&pending_lock);
    operation->owner =
        audit_map_find(owners, key) ?: audit_map_add(&owners, key, sizeof(buffer_owner));
    operation->among_owned.bytes = (region){label, 1, NULL};
    if (operation->owner)
        index_add(&operation->owner->operations, &operation->among_owned);
    else
        end(operation, NULL);
    haft_lock_drop(&pending_lock);
}

static pending_operation *next_of(const buffer_owner *owner, region labels)
{
    index_entry *entry = index_find(&owner->operations, labels, NULL, NULL, &(int64_t){INT64_MAX});
    return entry ? (void *)((char *)entry - offsetof(pending_operation, among_owned)) : NULL;
}

held_block *owner_end(audit_key key, region labels, const haft_caller *caller, haft_site_id site)
{
    held_block *unused = NULL;
    haft_lock_take(&pending_lock);
    const buffer_owner *owner = audit_map_find(owners, key);
    for (pending_operation *operation; owner && (operation = next_of(owner, labels));) {
        if (site && pending_may_outlive_frame(operation, caller))
            pending_report_frames_gone(operation, caller, site);
        const pending_buffer *changed = site ? pending_find_changed(operation) : NULL;
        if (changed) {
            const buffer_use use = pending_use_of(changed);
            report_changed(&use, site);
        }
        end(operation, &unused);
    }
    haft_lock_drop(&pending_lock);
    return unused;
}

void owner_forget(audit_key key)
{
    haft_lock_take(&pending_lock);
    buffer_owner *owner = audit_map_find(owners, key);
    if (owner && !owner->operations.root)
        audit_map_remove(&owners, &owner->mapped);
    haft_lock_drop(&pending_lock);
}
