/* How MPI calls come to the auditor. It exports no MPI function; the gate finds the MPI library,
 * and has audit/hook/ point each of its functions at a wrapper. */
#ifndef HAFT_AUDIT_MPI_GATE_H
#define HAFT_AUDIT_MPI_GATE_H

#include "audit/hook/elf.h"
#include "audit/mpi/abi/abi.h"
#include "audit/mpi/calls/call.h"

typedef struct audit_gate_state {
    audit_elf library;
    const audit_abi_description *abi; /* NULL unless every way into the library was redirected */
    atomic_bool in_use;               /* a call has come, so the library will stay */
} audit_gate_state;

extern HAFT_HIDDEN audit_gate_state audit_gate;

/* Redirects the first MPI library among the loaded modules, unless that has been done. Each entry's
 * handler starts as @p first_handler. */
void audit_gate_attach(audit_handler *first_handler);

/* While MPI is open its library is kept loaded, even if the plugin that brought it goes. */
void audit_gate_keep_library(bool keep);

/* MPI's own function, never a wrapper; or NULL. */
void *audit_find_function(const char *name);

/* The variable that the program sees, or 0. */
uintptr_t audit_find_variable(const char *name);

#endif
