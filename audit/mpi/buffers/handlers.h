/* The handlers of --buffers, and what they share. Each goes around the auditor's own handler, which
 * is the entry's `inner`. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_HANDLERS_H
#define HAFT_AUDIT_MPI_BUFFERS_HANDLERS_H

#include "audit/mpi/buffers/pending.h"

/* ---- starts.c ---- */

audit_handler buffers_handle_blocking;
audit_handler buffers_handle_request; /* ends with its request */
audit_handler buffers_handle_owned;   /* ends by a call on a window, file or the like */

/* A receive into a frame that is gone may wreck the stack in any call that lets its message in, so
 * such a call first does this. */
void buffers_report_lost_receives(const audit_call *call);

static inline void buffers_check_receives(const audit_call *call)
{
    if (haft_unlikely(call->caller.sp > pending_deepest_receive))
        buffers_report_lost_receives(call);
}

/* The object that @p call takes, frees or has made, which owns its operations. */
audit_key buffers_owner_of(const audit_call *call);

/* A one-sided operation's label is the rank of its target. Kept memory has this one. */
static inline int64_t buffers_label_of_memory(audit_word address)
{
    return -(int64_t)address;
}

/* ---- requests.c ---- */

audit_handler buffers_handle_completion, buffers_handle_request_free, buffers_handle_cancel;
audit_handler buffers_handle_start, buffers_handle_ready, buffers_handle_ready_list;
audit_handler buffers_handle_arrived;

/* The operations whose requests the program has freed, and which may not be complete yet. */
extern HAFT_HIDDEN _Atomic size_t buffers_freed_request_count;

/* After @p call, ends a few of them if MPI is done with them. */
void buffers_test_freed_requests(const audit_call *call);

/* Lets MPI have all those requests, before a call that would wait for them. */
void buffers_let_go_of_requests(void);

/* Makes a call in which messages may arrive and leave. */
static inline audit_word buffers_make_progress(audit_call *call)
{
    buffers_check_receives(call);
    const audit_word result = call->entry->inner(call);
    if (haft_unlikely(haft_peek(&buffers_freed_request_count)))
        buffers_test_freed_requests(call);
    return result;
}

/* ---- arguments.c ---- */

/* Fills in @p set, except for its sites, with the call's buffers that count in this
 * process. An argument that MPI will reject gives no buffer. No lock may be held. */
void buffers_of_call(const audit_call *call, buffer_set *set);

/* ---- blocks.c ---- */

bool blocks_are_known(void);

/* Whether @p bytes surely reach outside a block, or lie in a freed one; if so, stores it. */
bool blocks_find_misfit(region bytes, audit_block *block);

/* Around MPI_Alloc_mem and MPI_Free_mem. */
audit_handler buffers_handle_allocate, buffers_handle_free;

#endif
