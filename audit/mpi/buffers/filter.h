/* A filter that lets most frees pass without a lock, while operations are pending. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_FILTER_H
#define HAFT_AUDIT_MPI_BUFFERS_FILTER_H

#include "audit/mpi/buffers/region.h"

/* Counts a pending buffer in (@p change is 1) or out (-1). One thread at a time. */
void filter_count(const region *bytes, int32_t change);

/* False if no pending buffer belongs to this block of the heap. Any thread. */
bool filter_suspects(region block);

#endif
