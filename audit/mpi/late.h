/* Calls that come after MPI_Finalize. Until then the check costs nothing: that call puts another
 * handler in every entry. */
#ifndef HAFT_AUDIT_MPI_LATE_H
#define HAFT_AUDIT_MPI_LATE_H

#include "audit/mpi/origin.h"

/* The handler for an entry that is being bound to @p handler. */
audit_handler *audit_late_wrap(audit_entry *entry, audit_handler *handler);

/* MPI_Finalize, called at @p site, has returned. */
void audit_late_begin(haft_site_id site);

#endif
