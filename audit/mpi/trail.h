/* From a call in progress to its origin, through the cache of finding/site/stack.h. */
#ifndef HAFT_AUDIT_MPI_TRAIL_H
#define HAFT_AUDIT_MPI_TRAIL_H

#include "audit/mpi/origin.h"

bool audit_trails_start(void);

/* The origin of @p call, whoever made it. Stores whether MPI is further up the stack, which means
 * that the call comes from a callback, unless @p in_callback is NULL. */
audit_origin *audit_origin_unwound(const audit_call *call, bool *in_callback);

/* Whose code made @p call; quicker than its origin. */
audit_caller audit_caller_of(const audit_call *call);

/* The origin of @p call, or NULL if MPI itself made it. The caller holds no lock. */
audit_origin *audit_origin_here(const audit_call *call);

#endif
