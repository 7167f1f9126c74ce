/* A guess at the memory behind a datatype, so that the window holds back few large ones. Small
 * ones weigh nothing, and cost no look-up while there are no others. */
#ifndef HAFT_AUDIT_WEIGHT_H
#define HAFT_AUDIT_WEIGHT_H

#include "audit/plan.h"

/* Of the datatype that @p call has made. Needs the ledger's lock. */
uint64_t audit_weigh_new_type(const audit_call *call);

#endif
