/* A guess at the memory behind a datatype, so that the quarantine holds back few large ones. Small
 * ones weigh nothing, and cost no look-up while there are no others. */
#ifndef HAFT_AUDIT_MPI_WEIGHT_H
#define HAFT_AUDIT_MPI_WEIGHT_H

#include "audit/mpi/calls/plan.h"

/* Until it is set, a datatype that is not made from a list weighs nothing. */
extern HAFT_HIDDEN bool audit_has_heavy_types;

/* Of the datatype that @p call has made. Needs the ledger's lock. */
uint64_t audit_weigh_new_type(const audit_call *call);

#endif
