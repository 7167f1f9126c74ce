/* Handlers for the calls that start, complete or give up requests. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_REQUESTS_H
#define HAFT_AUDIT_MPI_BUFFERS_REQUESTS_H

#include "audit/mpi/call.h"

/* The handler for the function with this stem, or NULL. Sets the entry's `buffer_row`. */
audit_handler *buffers_request_handler(audit_entry *entry, const char *stem);

#endif
