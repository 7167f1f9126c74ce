/* The origin of a call, without unwinding. Unwinding costs many times what MPI takes to make a
 * request, so it is done once for each distinct stack, and notes where on the stack each return
 * address lies. A later call that returns to the same place from the same depth has the same
 * frame above it; so reading those few words again proves, frame by frame, which stack it has.
 *
 *   root (return address, depth) -- word at `link` --> frame -- word at `link` --> ... origin
 *                                                  \-> sibling: another caller of that function
 */
#ifndef HAFT_AUDIT_MPI_TRAIL_H
#define HAFT_AUDIT_MPI_TRAIL_H

#include "audit/mpi/origin.h"

/* Returns false if the system has no room for a thread key. */
bool audit_trails_start(void);

/* Unwinds, whoever the caller is. Stores whether MPI is further up the stack, which means that
 * the call comes from a callback, unless @p in_callback is NULL. */
audit_origin *audit_origin_unwound(const audit_call *call, bool *in_callback);

/* Whose code made @p call; quicker than its origin. */
audit_caller audit_caller_of(const audit_call *call);

/* The origin of @p call, or NULL if MPI itself made it. The caller holds no lock. */
audit_origin *audit_origin_here(const audit_call *call);

#endif
