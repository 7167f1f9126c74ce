/* Whose code made an MPI call. MPI's calls to itself come through the wrappers too, and language
 * bindings stand between the program's line and the call. So each call is judged by the module
 * that it returns to. */
#ifndef HAFT_AUDIT_MPI_CALLS_CALLERS_H
#define HAFT_AUDIT_MPI_CALLS_CALLERS_H

#include "audit/mpi/calls/plan.h"

typedef enum audit_caller {
    AUDIT_CALLER_PROGRAM,
    AUDIT_CALLER_BINDING, /* calls for the program: a language binding, or another PMPI tool */
    AUDIT_CALLER_READER,  /* Open MPI's Fortran binding, which also reads inside handles */
    AUDIT_CALLER_PYTHON,  /* mpi4py */
    AUDIT_CALLER_MPI,     /* the library itself; or the auditor, if that made a tail call */
} audit_caller;

/* Whose code @p frame, which may be NULL, returns to. A library that defines the MPI @p function,
 * if that is not NULL, is a PMPI tool. Takes no lock, and about a microsecond. */
audit_caller audit_caller_at(const haft_return_point *frame, const char *function);

/* For a stack query, whose context is a plan or NULL: skips the frames of bindings and tools. */
bool audit_is_not_programs(const haft_return_point *frame, const void *plan);

/* These two are cached for each thread. */
audit_caller audit_caller_of(const audit_call *call);

/* Whether MPI is further up the stack, which means that @p call comes from a callback. */
bool audit_is_in_callback(const audit_call *call);

#endif
