/* Decides for which process of a host a shared mapping counts, such as a window of MPI's. */
#ifndef HAFT_AUDIT_HEAP_SHARED_H
#define HAFT_AUDIT_HEAP_SHARED_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether a writable shared mapping of this file is memory, and no other process of the job has
 * just mapped the same. Keeps errno. */
bool audit_shared_claim(int descriptor, off_t offset, size_t length);

#endif
