/* Whether a buffer fits the block that it lies in: one from MPI_Alloc_mem, or with --heap one from
 * malloc. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_BLOCKS_H
#define HAFT_AUDIT_MPI_BUFFERS_BLOCKS_H

#include "audit/heap/heap.h"
#include "audit/mpi/buffers/region.h"
#include "audit/mpi/calls/call.h"

bool blocks_are_known(void);

/* Whether @p bytes surely reach outside a block, or lie in a freed one; if so, stores it. */
bool blocks_find_misfit(region bytes, audit_block *block);

/* Around MPI_Alloc_mem and MPI_Free_mem. */
audit_handler buffers_handle_allocate, buffers_handle_free;

#endif
