/* A wrapper and an entry for each symbol of calls.def. Row N has the numbers 2N, for its MPI name,
 * and 2N + 1, for its PMPI twin, which most Fortran bindings call. An inner row has only the
 * second. */
#ifndef HAFT_AUDIT_MPI_WRAPPERS_H
#define HAFT_AUDIT_MPI_WRAPPERS_H

#include "audit/mpi/calls/call.h"

#define AUDIT_ENTRY_COUNT ((size_t)2 * AUDIT_ROW_COUNT)

extern HAFT_HIDDEN audit_entry audit_entries[AUDIT_ENTRY_COUNT];

/* The wrapper's address; 0 if that number has none. */
uintptr_t audit_wrapper(size_t number);

const char *audit_wrapper_name(size_t number);

#endif
