/* Who holds what: the live objects, grouped by the origin that created them. */
#ifndef HAFT_AUDIT_MPI_CENSUS_H
#define HAFT_AUDIT_MPI_CENSUS_H

#include "audit/mpi/origin.h"

typedef struct audit_share {
    const audit_tally *tally;
    uint64_t count, bytes;
} audit_share;

typedef struct audit_census {
    audit_share *shares; /* largest first; give it to haft_free */
    size_t share_count;
    uint64_t total;
} audit_census;

#define AUDIT_EVERY_KIND AUDIT_KIND_COUNT

/* Of the objects that compete with @p kind. False when memory runs out. No lock may be held. */
bool audit_census_take(audit_kind kind, audit_census *census);

/* For those who keep records: adds one object to @p tally, which may be NULL. */
void audit_census_add(audit_tally **found, audit_tally *tally, uint64_t bytes);

/* Reports every live object as a leak. False when memory runs out, and nothing was reported. */
bool audit_report_leaks(void);

#endif
