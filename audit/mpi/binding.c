/* Chooses the handler of each symbol, at its first call. The very first call starts the auditor, so
 * a process that never calls MPI is left alone. */
#include "audit/mpi/auditor.h"
#include "audit/mpi/objects/handlers.h"
#include "audit/start.h"

#include <errno.h>
#include <pthread.h>

/* Recursive, because starting the auditor calls MPI, which may call itself through a wrapper. Never
 * call dlopen or dlsym under it: a constructor that calls MPI holds the loader's lock. */
static pthread_mutex_t binding = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static audit_word pass_on(audit_call *call)
{
    return audit_call_with(call, call->arguments, AUDIT_MOST_PARAMETERS);
}

static audit_handler *choose_handler(audit_row row, const audit_plan *plan)
{
    static audit_handler *const by_action[AUDIT_ACTION_COUNT] = {
        [AUDIT_ABORTS] = audit_handle_abort,
        [AUDIT_INITIALIZES] = audit_handle_init,
        [AUDIT_FINALIZES] = audit_handle_finalize,
        [AUDIT_OPENS_SESSION] = audit_handle_open_session,
        [AUDIT_CLOSES_SESSION] = audit_handle_close_session,
        [AUDIT_OPENS_TOOL] = audit_handle_open_tool,
        [AUDIT_BINDS_TO_THREADS] = audit_handle_bind_to_threads,
        [AUDIT_ATTACHES_BUFFER] = audit_handle_attach_buffer,
        [AUDIT_DISCONNECTS] = audit_handle_disconnect,
        [AUDIT_DUPLICATES] = audit_handle_duplicate,
        [AUDIT_SETS_ATTRIBUTE] = audit_handle_attach,
        [AUDIT_DELETES_ATTRIBUTE] = audit_handle_detach,
        [AUDIT_ENDS_GENERALIZED] = audit_handle_complete,
        [AUDIT_TO_FORTRAN] = audit_handle_to_fortran,
        [AUDIT_FROM_FORTRAN] = audit_handle_from_fortran,
        [AUDIT_BY_FAMILY] = audit_handle_by_family,
        [AUDIT_RETURNS_ERRHANDLER] = audit_handle_return_errhandler,
    };
    audit_handler *special = by_action[plan->action] ?: audit_quick_handler(row);
    const audit_parameter made = plan->results[0], consumed = plan->consumed;
    if (special)
        return special;
    if (audit_plan_find(plan, AUDIT_VALUE, AUDIT_FILE) &&
        audit_plan_find(plan, AUDIT_VALUE, AUDIT_DATATYPE))
        return audit_handle_file_data;
    if (consumed.role == AUDIT_UPDATE_EACH || consumed.role == AUDIT_EACH)
        return audit_handle_update_array;
    if ((consumed.kind == AUDIT_REQUEST || consumed.kind == AUDIT_GROUP) && consumed.index == 0)
        return audit_handle_update_first;
    if (consumed.role != AUDIT_IGNORED)
        return audit_has_proxies(consumed.kind) ? audit_handle_update : audit_handle_free;
    return !plan->result_count           ? audit_handle_use
           : made.role == AUDIT_NEW_EACH ? audit_handle_decode
           : made.kind == AUDIT_MEMORY   ? audit_handle_allocate
                                         : audit_handle_create;
}

static audit_handler *choose_observer(const audit_plan *plan)
{
    return plan->action == AUDIT_INITIALIZES ? audit_handle_init
           : plan->action == AUDIT_FINALIZES || plan->action == AUDIT_ABORTS ? audit_observe_end
           : audit_observing_handler(plan) ?: pass_on;
}

static audit_handler *bind(audit_entry *entry, audit_row row)
{
    static bool started, auditing;
    if (!started) {
        started = true;
        auditing = audit_gate_enter() && audit_start();
    }
    if (!auditing)
        return pass_on;
    entry->plan = audit_plan_of(row);
    if (audit_observes())
        return audit_heap_wrap ? audit_heap_wrap(entry, choose_observer(entry->plan)) : pass_on;
    audit_handler *handler = choose_handler(row, entry->plan);
    if (audit_buffers_wrap)
        handler = audit_buffers_wrap(entry, handler);
    if (audit_heap_wrap)
        handler = audit_heap_wrap(entry, handler);
    return audit_late_wrap(entry, handler);
}

__attribute__((cold)) audit_word audit_bind_and_call(audit_call *call)
{
    const size_t number = (size_t)(call->entry - audit_entries);
    audit_entry *entry = &audit_entries[number];
    const int saved_errno = errno;
    pthread_mutex_lock(&binding);
    /* The store pairs with the acquire in each wrapper. */
    if (entry->handler == audit_bind_and_call)
        atomic_store_explicit(&entry->handler, bind(entry, (audit_row)(number / 2)),
                              memory_order_release);
    pthread_mutex_unlock(&binding);
    errno = saved_errno;
    return entry->handler(call);
}
