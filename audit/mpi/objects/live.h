/* The program's live objects, for a report of leaks or of a shortage. */
#ifndef HAFT_AUDIT_MPI_LIVE_H
#define HAFT_AUDIT_MPI_LIVE_H

#include "audit/mpi/calls/kinds.h"
#include "finding/leaks.h"

/* For the one report of leaks, at the end. */
#define AUDIT_EVERY_KIND (~0U)

/* Adds those of @p kinds, which has a bit for each, and returns how many. No lock may be held. */
uint64_t audit_list_live(haft_leaks *list, unsigned kinds);

#endif
