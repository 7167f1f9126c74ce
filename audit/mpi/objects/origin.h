/* Where objects come from. An origin is one MPI function, called with one call stack. It counts
 * the live objects that it created in the findings file itself, so the file is right however the
 * process ends. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_ORIGIN_H
#define HAFT_AUDIT_MPI_OBJECTS_ORIGIN_H

#include "audit/mpi/calls/call.h"
#include "audit/mpi/objects/map.h"
#include "finding/site/site.h"

/* Counts the live objects that one result of one origin has created. */
typedef struct audit_counter {
    haft_store_counter *live; /* NULL if they are not followed */
    struct audit_origin *origin;
    audit_kind kind;
    haft_site_id site; /* the origin's */
    uint64_t bytes;    /* of live blocks of MPI_Alloc_mem; changed under the ledger's lock */
    haft_store_counter unsaved; /* what `live` points to if there is no findings file */
    const struct audit_counter *older;
} audit_counter;

/* How many buffers an origin has made pending, and how many more go by before --buffers next thinks
 * of watching one. */
typedef struct audit_turns {
    uint64_t count, skipped;
} audit_turns;

/* Lives as long as the process. */
typedef struct audit_origin {
    audit_mapped mapped;                        /* by plan, and by site and caller */
    audit_counter counters[AUDIT_MOST_RESULTS]; /* one for each of the plan's results */
    const audit_plan *plan;
    haft_site_id site;
    audit_caller caller;  /* the direct one */
    audit_turns turns[2]; /* of buffers that MPI reads, and that it writes */
    /* For a GPU's buffers: how many calls were held up to see whether a kernel changes them, and
     * whether one was found unsynchronised. */
    _Atomic uint8_t holds;
    atomic_bool is_unsynchronised;
} audit_origin;

/* What is known of a freed object. Either site may be HAFT_SITE_UNKNOWN. */
typedef struct audit_history {
    haft_site_id created, freed;
    bool callbacks_owed; /* MPI may yet pass it to the delete callbacks of its attributes */
} audit_history;

/* The list of all counters. It only grows, so it is read without a lock. */
extern HAFT_HIDDEN const audit_counter *_Atomic audit_newest_counter;

/* False if a proxy could reach MPI unseen. Objects of the kinds that have proxies are then not
 * followed at all. */
extern HAFT_HIDDEN atomic_bool audit_gives_proxies;

/* Set once the program has called a function that has no row, which may have made or freed any
 * object; and a bit for each kind whose leaks therefore cannot be told. */
extern HAFT_HIDDEN atomic_bool audit_unknown_was_called;
extern HAFT_HIDDEN atomic_uint audit_uncounted_kinds;

void audit_origins_start(void);

/* Sets audit_has_begun, and marks the process as audited. A process in which MPI only calls itself
 * is not. */
void audit_begin(void);
extern HAFT_HIDDEN atomic_bool audit_has_begun;

/* The origin of @p call, or NULL if MPI itself made the call. The caller holds no lock. */
audit_origin *audit_origin_here(const audit_call *call);

/* The same, even if MPI seems to have made the call. Without memory its site is unknown. */
audit_origin *audit_call_origin(const audit_call *call);

static inline haft_site_id audit_call_site(const audit_call *call)
{
    return audit_call_origin(call)->site;
}

/* How many objects of each kind the program has created; kept only with HAFT_MPI_COUNTS. */
extern HAFT_HIDDEN _Atomic uint64_t audit_created[AUDIT_KIND_COUNT];

/* Whether each creation and free also goes to the event log, or to HAFT_MPI_COUNTS. */
extern HAFT_HIDDEN bool audit_recording;
void audit_record_change(const audit_counter *counter, int64_t change, uint64_t bytes);

/* Relaxed, here and below: a counter orders nothing, and is read when the process has ended. */
HAFT_INLINE int64_t audit_counter_live(const audit_counter *counter)
{
    return haft_peek(counter->live);
}

/* Counts an object in, if @p change is 1, or out, if it is -1. */
HAFT_INLINE void audit_count_change(audit_counter *counter, int64_t change, uint64_t bytes)
{
    if (audit_concurrent())
        atomic_fetch_add_explicit(counter->live, change, memory_order_relaxed);
    else
        haft_poke(counter->live, audit_counter_live(counter) + change);
    if (bytes)
        counter->bytes += (uint64_t)change * bytes;
    if (haft_unlikely(audit_recording))
        audit_record_change(counter, change, bytes);
}

#endif
