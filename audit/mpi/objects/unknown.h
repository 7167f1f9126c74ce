/* Functions of the MPI library that are in no table: a vendor's extensions, or a later standard's.
 * Nothing tells what their parameters are, so the auditor gives up what could go wrong with them.
 *
 *   the MPI has one               the program gets no proxies, so every handle is MPI's own
 *   one is called                 a freed value that is not kept from MPI may be a new object's
 *   it is given a handle          frees of that kind are no longer put off
 *   it is given one's address     it may free the object, so that kind's leaks are not reported
 */
#ifndef HAFT_AUDIT_MPI_UNKNOWN_H
#define HAFT_AUDIT_MPI_UNKNOWN_H

#include "audit/hook/elf.h"
#include "audit/mpi/calls/kinds.h"

/* Whether @p symbol defines a function with a C name of MPI's that is in neither table. */
bool audit_is_unknown_function(const audit_symbol *symbol, const char *name);

/* The address of a wrapper that watches calls of this function; 0 if there are too many. */
uintptr_t audit_wrap_unknown(const char *name, uintptr_t address);

/* Frees all those wrappers, for another library. */
void audit_unknown_forget(void);

/* The name of something by which a handle could reach MPI unseen, or NULL. */
const char *audit_find_bypass(void);

extern HAFT_HIDDEN atomic_bool audit_unknown_was_called;

/* A bit for each kind whose leaks cannot be told. */
extern HAFT_HIDDEN atomic_uint audit_uncounted_kinds;

#endif
