/* When MPI refuses to create an object, the lines that hold most of that kind are the finding. */
#ifndef HAFT_AUDIT_MPI_SHORTAGE_H
#define HAFT_AUDIT_MPI_SHORTAGE_H

#include "audit/mpi/objects/ledger.h"

/* Whether so many objects live that the next may be refused. */
static inline bool audit_may_run_out(audit_kind kind, const audit_tally *tally)
{
    /* A total of proxies would be shared between threads, so each origin's count is used.
     * Relaxed: a count that is too high only makes haft more careful. */
    int64_t live = audit_has_proxies(kind) ? haft_peek(tally->counter) : audit_ledger_live(kind);
    return live >= audit_kinds[kind].many;
}

/* Makes the call so that a refusal is seen even if it then ends the process. */
audit_word audit_call_near_limit(const audit_call *call, const audit_origin *origin);

/* Reports an exhaustion, if @p code and the number of live objects suggest one. */
void audit_note_failure(const audit_origin *origin, int code);

#endif
