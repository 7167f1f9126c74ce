/* Chooses the handler of each symbol at its first call. The very first call starts the auditor, so
 * a process that never calls MPI is left alone. */
#ifndef HAFT_AUDIT_MPI_BINDING_H
#define HAFT_AUDIT_MPI_BINDING_H

#include "audit/mpi/calls/call.h"

/* Where audit/mpi/buffers/ and audit/heap/ are linked in, each may put a handler of its own around
 * @p handler, or return that. @p name is the symbol's, without a leading P. The entry has its plan.
 * Calls are serialised. */
typedef audit_handler *audit_wrap(audit_entry *entry, const char *name, audit_handler *handler);
extern __attribute__((weak, visibility("hidden"))) audit_wrap audit_buffers_wrap, audit_heap_wrap;

#endif
