/* Recording what a call has created. */
#ifndef HAFT_AUDIT_MPI_CREATION_H
#define HAFT_AUDIT_MPI_CREATION_H

#include "audit/mpi/stand_in.h"

/* Records the results of a call that succeeded. @p origin is NULL if the call was MPI's own.
 * Returns the last stand-in that it made, or NULL. */
audit_stand_in *audit_record_results(const audit_call *call, audit_origin *origin);

/* audit_handle_create, which also stores that stand-in. */
audit_word audit_create(audit_call *call, audit_stand_in **made);

#endif
