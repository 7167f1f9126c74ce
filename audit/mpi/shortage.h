/* When MPI refuses to create an object, the lines that hold most of that kind are the finding. */
#ifndef HAFT_AUDIT_MPI_SHORTAGE_H
#define HAFT_AUDIT_MPI_SHORTAGE_H

#include "audit/mpi/ledger.h"

/* Whether so many objects live that the next may be refused. */
static inline bool audit_is_crowded(audit_kind kind, const audit_holder *holder)
{
    /* Stand-ins have no total, which threads would have to share; but whatever runs MPI out of
     * them has a main source. Relaxed, and a counter shared with others only errs towards care. */
    int64_t live = audit_has_stand_ins(kind)
                       ? atomic_load_explicit(holder->counter, memory_order_relaxed)
                       : audit_ledger_crowd(kind);
    return live >= audit_kinds[kind].crowd;
}

/* Makes the call so that a refusal is seen even if it then ends the process. */
audit_word audit_call_in_crowd(const audit_call *call, const audit_origin *origin);

/* Reports the holders, if @p code and their number speak of a shortage. */
void audit_note_failure(const audit_origin *origin, int code);

#endif
