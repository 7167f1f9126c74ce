/* Operations that end by a call on some other object than a request: one-sided operations at a
 * flush or at the end of their epoch, a window's memory, a split collective on a file, and an
 * attached buffer. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_OWNERS_H
#define HAFT_AUDIT_MPI_BUFFERS_OWNERS_H

#include "audit/mpi/buffers/pending.h"
#include "audit/mpi/objects/map.h"

/* The kind of the object, and its handle. */
typedef audit_key owner_key;

/* These take pending_lock. */

/* Starts @p operation, which unless it has a request is the owner's to free. */
void owner_start(owner_key key, int64_t label, pending_operation *operation,
                 const haft_caller *caller);

/* Checks and ends the operations with a label in @p labels. Call it before MPI completes them: from
 * then on a peer may rightly write to a buffer that lies in a window, and another thread may reuse
 * one. Pass the result to pending_release afterwards. */
held_block *owner_end(owner_key key, region labels, const haft_caller *caller, haft_site_id site);

/* Frees the record of an owner that has no operations. */
void owner_forget(owner_key key);

/* Needs the lock. For an operation that its request has ended. */
void owner_disown(pending_operation *operation);

#endif
