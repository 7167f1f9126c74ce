/* Recording what a call has created. */
#ifndef HAFT_AUDIT_MPI_CREATION_H
#define HAFT_AUDIT_MPI_CREATION_H

#include "audit/mpi/origin.h"

/* Records the results of a call that succeeded. @p origin is NULL if the call was MPI's own. */
void audit_record_results(audit_call *call, audit_origin *origin);

#endif
