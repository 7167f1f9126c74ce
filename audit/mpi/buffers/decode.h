/* Works out a datatype's layout from how MPI says that it was constructed. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_DECODE_H
#define HAFT_AUDIT_MPI_BUFFERS_DECODE_H

#include "audit/mpi/buffers/region.h"
#include "audit/mpi/call.h"

typedef struct type_layout {
    region bytes; /* of one element, as offsets; the caller releases it */
    int64_t extent;
    bool predefined;
} type_layout;

/* No lock may be held. */
type_layout datatype_decode(audit_word type);

#endif
