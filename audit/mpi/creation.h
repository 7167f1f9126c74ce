/* Recording what a call has created. */
#ifndef HAFT_AUDIT_MPI_CREATION_H
#define HAFT_AUDIT_MPI_CREATION_H

#include "audit/mpi/proxy.h"

/* Records the results of a call that succeeded. @p origin is NULL if the call was MPI's own.
 * Returns the last proxy that it made, or NULL. */
audit_proxy *audit_record_results(const audit_call *call, audit_origin *origin);

/* audit_handle_create, which also stores that proxy. */
audit_word audit_create(audit_call *call, audit_proxy **made);

#endif
