/* Quarantines: the last few freed objects of each kind that has a ledger. While an object is in
 * one, MPI cannot give its value to another, so a handle with that value can only be a stale one.
 *
 * Most objects are held: MPI is told of their free only when they leave. Freeing a window or
 * closing a file is collective and has effects, so it cannot wait. Those are pinned instead:
 * straight after the free, a small block or a tiny window is made that takes the same value. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_QUARANTINE_H
#define HAFT_AUDIT_MPI_OBJECTS_QUARANTINE_H

#include "audit/mpi/objects/ledger.h"

/* The most bytes of blocks, and of large datatypes, that are held back. */
#define AUDIT_HELD_BYTES (UINT64_C(16) << 20)

/* A bit for each kind of which nothing is held back any more. */
extern HAFT_HIDDEN atomic_uint audit_closed_quarantines;

static inline bool audit_quarantine_is_open(audit_kind kind)
{
    return !(audit_closed_quarantines >> kind & 1);
}

static inline void audit_quarantine_close(audit_kind kind)
{
    audit_closed_quarantines |= 1U << kind;
}

/* Before a call that needs a context id, of which MPI has a fixed number: if they may run short,
 * gives back those that the quarantines hold. No lock may be held. */
void audit_quarantine_spare_contexts(void);

/* Marks a retired record as freed and adds it. Needs the ledger's lock, which must then be
 * dropped by audit_unlock_and_dispose. */
void audit_quarantine_add(audit_record *record);

/* MPICH 4.0.2 reads an element size out of a derived datatype's handle, and from slot 512 of its
 * pool on that makes it drop bytes when it packs. So the quarantine must not push the pool that
 * far: it is halved whenever a new datatype shows the pool growing near there. No lock may be held.
 */
#define AUDIT_LAST_SAFE_SLOT 448 /* the rest is for datatypes that MPICH makes inside another */
void audit_quarantine_note_slot(uint32_t slot);

/* Drops the ledger's lock, and really frees what this thread has pushed out of quarantine. */
void audit_unlock_and_dispose(bool locked);

/* The freed object that had this Fortran handle, or NULL. Needs the ledger's lock. */
const audit_record *audit_quarantine_find_fortran(audit_kind kind, int32_t fortran);

/* Really frees all that is held of @p kind, and for communicators waits for other threads that are
 * doing so. The records stay until their values are reused. Returns whether anything was held. */
bool audit_quarantine_empty(audit_kind kind);

/* Empties every quarantine, as MPI may be about to end; if @p for_good, nothing is held again. */
void audit_quarantines_empty(bool for_good);

/* Makes @p call, which frees the object @p value, and stores the pin if one can be had. */
audit_word audit_free_and_pin(const audit_call *call, audit_kind kind, audit_word value,
                              audit_word *pin);

#endif
