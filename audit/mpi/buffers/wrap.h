/* The way in for haft run --buffers. Only libhaft-audit-heap.so has this room, so these are weak.
 *
 *   wrap.c       chooses each function's handler
 *   starts.c     calls that are given buffers; arguments.c and datatype.c find their bytes
 *   blocks.c     whether a buffer fits the block of memory that it lies in
 *   requests.c   calls that start, complete or free requests
 *   owners.c     calls on a window, a file or the like that end operations
 *   pending.h    what is pending, and the checks on it
 *   region.h     sets of bytes, and index.h to find those that overlap */
#ifndef HAFT_AUDIT_MPI_BUFFERS_WRAP_H
#define HAFT_AUDIT_MPI_BUFFERS_WRAP_H

#include "audit/mpi/calls/call.h"

#pragma GCC visibility push(hidden)

/* Puts a handler around @p handler, which becomes the entry's `inner`; or returns it. The entry has
 * its plan. Calls are serialised. */
__attribute__((weak)) audit_handler *audit_buffers_wrap(audit_entry *entry, audit_handler *handler);

/* An unknown function may complete any pending operation, so they are no longer checked. */
__attribute__((weak)) void audit_buffers_give_up(void);

/* Such a function has freed the request of this operation. */
__attribute__((weak)) void audit_buffers_forget(void *operation);

#pragma GCC visibility pop

#endif
