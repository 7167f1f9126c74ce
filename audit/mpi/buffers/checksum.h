/* A checksum of the bytes of a region, which tells whether a send buffer has changed. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_CHECKSUM_H
#define HAFT_AUDIT_MPI_BUFFERS_CHECKSUM_H

#include "audit/mpi/buffers/region.h"

/* 0 if any byte cannot be read, and never otherwise. Reads no hole. */
uint64_t region_checksum(const region *bytes);

/* XXH3 once more, compiled for AVX2, without which it is half as fast as memcpy. */
uint64_t checksum_avx2(const void *start, size_t length);

#endif
