/* The auditor's start and end, and the calls that come after MPI's end. */
#ifndef HAFT_AUDIT_MPI_LIFECYCLE_H
#define HAFT_AUDIT_MPI_LIFECYCLE_H

#include "audit/mpi/objects/origin.h"

/* At the first MPI call. Returns false, having said why, if this process cannot be audited. */
bool audit_start(void);

/* At exit, after every destructor. */
void audit_end(int status);

/* late.c: the handler for an entry that is being bound to @p handler. */
audit_handler *audit_late_wrap(audit_entry *entry, audit_handler *handler);

/* late.c: MPI_Finalize, called at @p site, has returned. */
void audit_late_begin(haft_site_id site);

#endif
