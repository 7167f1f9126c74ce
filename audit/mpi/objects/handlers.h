/* The handlers: what the auditor does around a call to check its handles and to keep its records.
 * binding.c chooses one for each row of calls.def. They also share the few functions here. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_HANDLERS_H
#define HAFT_AUDIT_MPI_OBJECTS_HANDLERS_H

#include "audit/mpi/objects/ledger.h"
#include "finding/leaks.h"

/* ---- uses.c: calls that only take handles ---- */
audit_handler audit_handle_use;

/* ---- creation.c: calls with handles as results ---- */
audit_handler audit_handle_create, audit_handle_allocate, audit_handle_decode;
audit_handler audit_handle_file_data;

/* Records the results of a call that succeeded. @p origin is NULL for a call of MPI's own. */
void audit_record_results(audit_call *call, audit_origin *origin);

/* Records the new datatype that @p call has stored at @p place. */
void audit_record_datatype(const audit_call *call, audit_counter *counter, const void *place);

/* Whether a result of a call with this @p plan is one of MPI's own, which nobody frees. */
bool audit_is_predefined(const audit_plan *plan, audit_kind kind, audit_word value);

/* ---- observed.c: the handler under haft record, or NULL if the call has nothing to count ---- */
audit_handler *audit_observing_handler(const audit_plan *plan);

/* ---- quick.c: the handler that is compiled for this row alone, or NULL ---- */
audit_handler *audit_quick_handler(audit_row row);

/* ---- freeing.c: calls that free an object in a ledger ---- */
audit_handler audit_handle_free, audit_handle_disconnect, audit_handle_attach_buffer;

/* ---- completion.c: calls that may free objects that have proxies ---- */
audit_handler audit_handle_update_array, audit_handle_update_first, audit_handle_update;
audit_handler audit_handle_complete;

/* ---- fortran.c ---- */
audit_handler audit_handle_to_fortran, audit_handle_from_fortran;
audit_handler audit_handle_by_family, audit_handle_return_errhandler;

/* ---- attributes.c ---- */
audit_handler audit_handle_attach, audit_handle_detach, audit_handle_duplicate;

/* Has MPI delete the attributes of a communicator or datatype, newest first as its free would.
 * Stops at a callback that fails, and returns its code. The caller holds no lock. */
int audit_attributes_delete(audit_record *object);

/* MPI has freed the object. Keyvals may enter quarantine by this; see audit_quarantine_add. */
void audit_attributes_forget(audit_record *object);

/* ---- The ways into buffers/. They are weak, since only libhaft-audit-heap.so has that. ---- */

/* Puts a handler around @p handler, which becomes the entry's `inner`; or returns it. The entry has
 * its plan. Calls are serialised. */
AUDIT_WEAK audit_handler *audit_buffers_wrap(audit_entry *entry, audit_handler *handler);

/* An unknown function may complete any pending operation, so they are no longer checked. */
AUDIT_WEAK void audit_buffers_give_up(void);

/* Such a function has freed the request of this operation. */
AUDIT_WEAK void audit_buffers_forget(void *operation);

/* ---- live.c ---- */

/* For the one report of leaks, at the end. */
#define AUDIT_EVERY_KIND (~0U)

/* Adds those of @p kinds, which has a bit for each, and returns how many. No lock may be held. */
uint64_t audit_list_live(haft_leaks *list, unsigned kinds);

/* Whether so many objects live that the next may be refused. */
static inline bool audit_may_run_out(audit_kind kind, const audit_counter *counter)
{
    /* A total of proxies would be shared between threads, so each origin's count is used. */
    int64_t live = audit_has_proxies(kind) ? audit_counter_live(counter) : audit_ledger_live(kind);
    return live >= audit_kinds[kind].many;
}

/* Before a call that may be refused, and end the process. Returns a finding to withdraw, or NULL.
 */
void *audit_expect_refusal(const audit_call *call, const audit_origin *origin);

/* Reports an exhaustion, if @p code and the number of live objects suggest one. */
void audit_note_failure(const audit_origin *origin, int code);

#endif
