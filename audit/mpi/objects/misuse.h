/* What happens when a call is given a freed handle. The finding is saved first. Then the error is
 * raised through the handler that MPI would have used, which by default ends the process. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_MISUSE_H
#define HAFT_AUDIT_MPI_OBJECTS_MISUSE_H

#include "audit/mpi/objects/origin.h"

/* The caller of any of these holds no lock. */

/* Refuses a value in a proxy's form that is not live; returns the error code. */
int audit_proxy_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees);

/* Reports a double free if @p frees, else a stale use; raises it, and returns the error code. */
int audit_refuse(const audit_call *call, audit_kind kind, bool frees, const audit_history *history);

/* Raises the error class @p code, and returns it. */
int audit_raise(const audit_call *call, int code);

/* As audit_first_handle, but also 0 for a freed one. MPI may be asked about the result. */
audit_word audit_usable_handle(const audit_call *call, audit_kind kind);

/* Whether @p call may use this freed object after all. MPI keeps an object that a pending
 * operation needs, and passes it to callbacks: a reduction's datatype, for one. */
bool audit_is_excused(const audit_call *call, audit_kind kind, const audit_history *history);

/* Call this before and after an MPI call whose only callbacks delete attributes. MPI passes those
 * no freed object, so nothing is excused in them. */
void audit_deleting_attributes(bool begin);

#endif
