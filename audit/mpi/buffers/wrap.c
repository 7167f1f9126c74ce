/* Chooses the handler that goes around the auditor's own, for each MPI function at its first call.
 * Those here end the operations of the whole process. */
#include "audit/mpi/buffers/handlers.h"
#include "audit/mpi/objects/handlers.h"
#include "base/options.h"

/* MPI frees its own memory here, and afterwards uses none of the program's. */
static audit_word finalize(audit_call *call)
{
    buffers_let_go_of_requests();
    held_block *unused = pending_end_all();
    const audit_word result = call->entry->inner(call);
    pending_release(unused);
    return result;
}

/* MPI_Comm_disconnect and MPI_Session_finalize wait for requests. In a program with only sessions,
 * MPI ends with the last of them. */
static audit_word disconnect(audit_call *call)
{
    buffers_let_go_of_requests();
    const audit_word result = buffers_handle_owners_call(call);
    if (!audit_mpi_is_open() && !audit_mpi.sessions_changing)
        pending_release(pending_end_all());
    return result;
}

static audit_handler *choose_handler(const audit_plan *plan)
{
    static audit_handler *const by_action[AUDIT_ACTION_COUNT] = {
        [AUDIT_FINALIZES] = finalize,
        [AUDIT_CLOSES_SESSION] = disconnect,
        [AUDIT_DISCONNECTS] = disconnect,
        [AUDIT_STARTS] = buffers_handle_start,
        [AUDIT_CANCELS] = buffers_handle_cancel,
        [AUDIT_FREES_REQUEST] = buffers_handle_request_free,
        [AUDIT_READIES_RANGE... AUDIT_READIES_LIST] = buffers_handle_ready,
        [AUDIT_TESTS_PARTITION] = buffers_handle_arrived,
        [AUDIT_WAITS... AUDIT_COMPLETES_LATER] = buffers_handle_completion,
        [AUDIT_ENDS_TARGET... AUDIT_ENDS_ALL] = buffers_handle_owners_call,
        [AUDIT_MAKES_PROGRESS] = buffers_make_progress,
    };
    if (plan->buffers[0].access)
        return audit_gives_proxies && (plan->has_owner || plan->result_count)
                   ? buffers_handle_operation
                   : buffers_handle_blocking;
    return plan->results[0].kind == AUDIT_MEMORY ? buffers_handle_allocate
           : plan->consumed.kind == AUDIT_MEMORY ? buffers_handle_free
                                                 : by_action[plan->action];
}

audit_handler *audit_buffers_wrap(audit_entry *entry, audit_handler *handler)
{
    if (!haft_option_value(HAFT_OPTION_BUFFERS))
        return handler;
    if (!audit_gives_proxies)
        audit_note_gap(AUDIT_GAP_UNSEEN_COMPLETION);
    devices_start();
    entry->inner = handler;
    return choose_handler(entry->plan) ?: handler;
}

/* The blocks that they hold are never released, since MPI may not be done with them. */
void audit_buffers_give_up(void)
{
    if (pending_any()) {
        audit_note_gap(AUDIT_GAP_UNSEEN_COMPLETION);
        pending_end_all();
    }
}

void audit_buffers_forget(void *operation)
{
    haft_lock_take(&pending_lock);
    pending_end(operation, NULL);
    pending_drop(operation);
    haft_lock_drop(&pending_lock);
}
