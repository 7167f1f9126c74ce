/* From a call in progress to its origin, through the cache of finding/site/stack.h. */
#ifndef HAFT_AUDIT_MPI_TRAIL_H
#define HAFT_AUDIT_MPI_TRAIL_H

#include "audit/mpi/objects/origin.h"

void audit_trails_start(void);

/* Whether MPI is further up the stack, which means that @p call comes from a callback. */
bool audit_is_in_callback(const audit_call *call);

/* The origin of @p call, whoever made it. */
audit_origin *audit_origin_unwound(const audit_call *call);

/* Whose code made @p call; quicker than its origin. */
audit_caller audit_caller_of(const audit_call *call);

/* The origin of @p call, or NULL if MPI itself made it. The caller holds no lock. */
audit_origin *audit_origin_here(const audit_call *call);

/* audit_origin_unwound, for a frequent call. One that is given a proxy is the program's, even if
 * MPI seems to have made it. */
HAFT_INLINE audit_origin *audit_origin_anyway(const audit_call *call)
{
    audit_origin *origin = audit_origin_here(call);
    return haft_likely(origin) ? origin : audit_origin_unwound(call);
}

#endif
