/* A misuse is saved first, then raised through the error handler that MPI would have used. */
#ifndef HAFT_AUDIT_MPI_MISUSE_H
#define HAFT_AUDIT_MPI_MISUSE_H

#include "audit/mpi/objects/origin.h"

/* What is known of a freed object. Either site may be HAFT_SITE_UNKNOWN. */
typedef struct audit_history {
    haft_site_id created, freed;
    bool callbacks_owed;
} audit_history;

/* The caller of any of these holds no lock. */

/* Reports a double free if @p frees, else a stale use; raises it, and returns the error code. */
int audit_refuse(const audit_call *call, audit_kind kind, bool frees, const audit_history *history);

/* Raises the error class @p code, and returns it. */
int audit_raise(const audit_call *call, int code);

/* As audit_first_handle, but also 0 for a freed one. MPI may be asked about the result. */
audit_word audit_usable_handle(const audit_call *call, audit_kind kind);

/* Whether @p call may use this freed object after all. MPI keeps an object that a pending
 * operation needs, and passes it to callbacks: a reduction's datatype, for one. */
bool audit_is_excused(const audit_call *call, audit_kind kind, const audit_history *history);

/* Brackets calls whose only callbacks delete attributes, and so are given no freed object. */
void audit_deleting_attributes(bool begin);

#endif
