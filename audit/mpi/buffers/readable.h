/* Whether the processor can read memory. A buffer may lie on a GPU, where a read would crash. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_READABLE_H
#define HAFT_AUDIT_MPI_BUFFERS_READABLE_H

#include "base/common.h"

/* No system has smaller pages. */
#define READABLE_PAGE_BITS 12

/* Reads none of the bytes itself. @p length is not 0. Keeps errno. */
bool memory_is_readable(uintptr_t start, size_t length);

#endif
