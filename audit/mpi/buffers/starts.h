/* Handlers for the calls that are given buffers. Each is put around the auditor's own, which is
 * the entry's `inner`; the entry's `buffer_row` is the function's signature. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_STARTS_H
#define HAFT_AUDIT_MPI_BUFFERS_STARTS_H

#include "audit/mpi/buffers/owners.h"
#include "audit/mpi/calls/call.h"

audit_handler buffers_handle_blocking;
audit_handler buffers_handle_immediate;  /* ends with its request */
audit_handler buffers_handle_persistent; /* only makes a request */
audit_handler buffers_handle_owned;      /* ends by a call on a window, file or the like */
audit_handler buffers_handle_progress;   /* has no buffer, but lets messages arrive */

/* requests.c: the handler for a function that starts, completes or gives up requests; or NULL. Sets
 * the entry's `buffer_row`. */
audit_handler *buffers_request_handler(audit_entry *entry, const char *stem);

/* arguments.c: fills in @p set, but for its sites, with the call's buffers that count in this
 * process. An argument that MPI will reject gives no buffer. No lock may be held. */
void buffers_of_call(const audit_call *call, buffer_set *set);

/* A receive into a frame that is gone may wreck the stack in any call that lets its message in, so
 * such a call first does this. */
void buffers_report_lost_receives(const audit_call *call);

static inline void buffers_check_receives(const audit_call *call)
{
    if (haft_unlikely(call->caller.sp > pending_deepest_receive))
        buffers_report_lost_receives(call);
}

/* The object that @p call takes, frees or has made, which owns its operations. */
owner_key buffers_owner_of(const audit_call *call);

/* A one-sided operation's label is the rank of its target. Kept memory has this one. */
static inline int64_t buffers_label_of_memory(audit_word address)
{
    return -(int64_t)address;
}

#endif
