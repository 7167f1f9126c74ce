/* Proxies under Open MPI's Fortran binding. A proxy's Fortran handle is its haft handle, but
 * that binding does not always ask MPI_Request_c2f and the like for it: it reads a field of the
 * object that the C handle points to. So where it will do that, it gets a shadow: a pointer that
 * puts that field on the record's own copy of its handle. */
#ifndef HAFT_AUDIT_MPI_FORTRAN_H
#define HAFT_AUDIT_MPI_FORTRAN_H

#include "audit/mpi/objects/proxy.h"
#include "audit/mpi/objects/trail.h"

audit_word audit_shadow(audit_kind kind, const audit_proxy *record);

/* What the binding gets as the result of a call that created @p record. */
audit_word audit_new_for_reader(audit_kind kind, const audit_proxy *record);

/* Set at the first conversion of a proxy from Fortran, so that C programs never have to ask. */
extern HAFT_HIDDEN atomic_bool audit_fortran_seen;

static inline bool audit_is_from_reader(const audit_call *call)
{
    /* Relaxed: the binding converts in the thread that then makes the call. */
    return haft_peek(&audit_fortran_seen) && audit_caller_of(call) == AUDIT_CALLER_READER;
}

#endif
