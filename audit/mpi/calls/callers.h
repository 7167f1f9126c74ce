/* Whose code an address is. MPI calls itself through the gate, and language bindings stand between
 * the program's line and the call, so each call is judged by where it returns to. */
#ifndef HAFT_AUDIT_MPI_CALLS_CALLERS_H
#define HAFT_AUDIT_MPI_CALLS_CALLERS_H

typedef enum audit_caller {
    AUDIT_CALLER_PROGRAM,
    AUDIT_CALLER_BINDING, /* calls for the program: a language binding, or another PMPI tool */
    AUDIT_CALLER_READER,  /* Open MPI's Fortran binding, which also reads inside handles */
    AUDIT_CALLER_PYTHON,  /* mpi4py */
    AUDIT_CALLER_MPI,     /* the library itself; or the auditor, if that made a tail call */
} audit_caller;

/* A library that defines the MPI @p function which is being called, if that is not NULL, is a PMPI
 * tool. Takes no lock, and about a microsecond. */
audit_caller audit_caller_at(const void *address, const char *function);

#endif
