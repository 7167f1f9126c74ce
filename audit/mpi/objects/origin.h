/* Origins: one MPI function, called with one stack. Each counts the live objects that it created
 * in the findings file itself, so the file is right however the process ends. */
#ifndef HAFT_AUDIT_MPI_ORIGIN_H
#define HAFT_AUDIT_MPI_ORIGIN_H

#include "audit/mpi/calls/callers.h"
#include "audit/mpi/calls/plan.h"
#include "finding/record/store.h"
#include "finding/site/site.h"

/* The live objects from one result of one origin. */
typedef struct audit_tally {
    haft_store_counter *counter;
    const struct audit_origin *origin;
    audit_kind kind;
    haft_site_id site; /* the origin's */
    bool heap_listed;  /* for live.c */
} audit_tally;

/* Lives as long as the process. */
typedef struct audit_origin {
    audit_tally tallies[AUDIT_MOST_RESULTS]; /* one for each of the plan's results */
    const audit_plan *plan;
    haft_site_id site;
    audit_caller caller; /* the direct one */
} audit_origin;

void audit_origins_start(void);

/* Never NULL: when memory runs out, the origin is one with no site and no tallies. */
audit_origin *audit_origin_of(const audit_plan *plan, haft_site_id site, audit_caller caller);

/* Marks the process as audited. A process in which MPI only calls itself is not. */
void audit_begin(void);
bool audit_has_begun(void);

/* How many objects of @p kind the program has created; kept only with HAFT_MPI_COUNTS. */
uint64_t audit_created(audit_kind kind);

/* Whether each creation and free is also logged or counted. */
extern HAFT_HIDDEN bool audit_recording;
void audit_record_change(const audit_tally *tally, int64_t change, uint64_t bytes);

/* Counts an object in (@p change is 1) or out (-1). */
HAFT_INLINE void audit_tally_count(const audit_tally *tally, int64_t change, uint64_t bytes)
{
    /* Relaxed: the counter orders nothing, and is read when the process has ended. */
    haft_store_counter *counter = tally->counter;
    if (audit_concurrent())
        atomic_fetch_add_explicit(counter, change, memory_order_relaxed);
    else
        haft_poke(counter, haft_peek(counter) + change);
    if (haft_unlikely(audit_recording))
        audit_record_change(tally, change, bytes);
}

#endif
