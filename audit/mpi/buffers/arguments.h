/* From a call's arguments to the bytes of its buffers. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_ARGUMENTS_H
#define HAFT_AUDIT_MPI_BUFFERS_ARGUMENTS_H

#include "audit/mpi/buffers/pending.h"
#include "audit/mpi/call.h"

/* Fills in @p set, but for its sites, with those of @p parameters that count in this process. An
 * argument that MPI will reject gives no buffer. No lock may be held. */
void buffers_of_call(const audit_call *call, const buffer_parameter *parameters, buffer_set *set);

#endif
