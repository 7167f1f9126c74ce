/* The ledgers: records of the objects for which the program holds MPI's own handle. One hash table
 * finds a record by its kind and the handle's value.
 *
 * MPI may give out one value several times, and each of these references must be freed. Their
 * records then form a list, and the value finds the newest. A freed object's record stays for as
 * long as it is in quarantine (quarantine.h).
 *
 * Most calls only need to know that a handle is not a freed one. A counting filter answers that
 * with one load and no lock, and only a handle that it suspects is looked up. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_LEDGER_H
#define HAFT_AUDIT_MPI_OBJECTS_LEDGER_H

#include "audit/mpi/objects/origin.h"
#include "base/lock.h"

#include <haft/trmem.h>

typedef enum audit_state {
    AUDIT_LIVE,
    AUDIT_FREEING,   /* its delete callbacks may still use it */
    AUDIT_LINGERING, /* a freed keyval, which stays valid while attributes have it */
    AUDIT_FREED,
} audit_state;

typedef struct audit_record {
    audit_word value;
    struct audit_record *next;          /* in its bucket */
    struct audit_record *older, *newer; /* with the same value */
    audit_counter *counter;             /* NULL if it is here only for its attributes */
    const void *place;          /* where MPI stored the handle, which tells equal ones apart */
    const audit_entry *release; /* how to free it, while it is held */
    audit_word pin;             /* what keeps its value taken; see quarantine.h */
    uint64_t bytes;             /* a block's size; a guess at what a large datatype takes */
    audit_mapped *attributes;   /* see attributes.c */
    struct type_layout *layout; /* a datatype's bytes, once --buffers has worked them out */
    uint32_t attached;          /* a keyval's attributes */
    int32_t fortran;            /* its Fortran handle, where that differs; 0 if it has had none */
    haft_site_id freed;
    uint8_t kind;        /* audit_kind */
    uint8_t state;       /* audit_state */
    uint8_t family;      /* a keyval's */
    bool listed;         /* it is the one that its value finds */
    bool was_shared;     /* a newer reference has had its value */
    bool callbacks_owed; /* MPI, not the auditor, deletes its attributes, perhaps after the free */
    bool is_late;        /* used after MPI_Finalize, and so no longer counted */
    bool exempt;         /* its free has effects, and so cannot be put off */
    bool overrun;        /* already reported */
} audit_record;

#define AUDIT_WEAK __attribute__((weak, visibility("hidden")))
AUDIT_WEAK void audit_buffers_drop_layout(audit_record *datatype);

/* A plain add, for what is changed under a lock and read without it. Relaxed: see the readers. */
#define AUDIT_ADJUST(counter, change) haft_poke(counter, haft_peek(counter) + (change))

#define AUDIT_FILTER_BITS 11

extern HAFT_HIDDEN _Atomic uint16_t audit_freed_filter[AUDIT_FIRST_PROXY][1 << AUDIT_FILTER_BITS];

static inline _Atomic uint16_t *audit_filter_entry(audit_kind kind, audit_word value)
{
    return &audit_freed_filter[kind]
                              [(uint32_t)value * UINT32_C(0x9e3779b1) >> (32 - AUDIT_FILTER_BITS)];
}

/* False if @p argument is surely not a freed handle. */
static inline bool audit_ledger_suspects(audit_kind kind, audit_word argument)
{
    /* Relaxed: a free that the program did not order before this use may go unseen. */
    return haft_peek(audit_filter_entry(kind, argument)) != 0;
}

typedef struct audit_ledger {
    audit_record **buckets;
    uint32_t mask, total, listed[AUDIT_FIRST_PROXY];
    _Atomic uint32_t live[AUDIT_FIRST_PROXY]; /* see audit_ledger_live */
} audit_ledger;

extern HAFT_HIDDEN audit_ledger audit_ledgers;
extern HAFT_HIDDEN haft_lock audit_ledgers_lock;

/* Frees a record that nothing finds any more. Needs no lock. */
void audit_record_discard(audit_record *record);

/* One lock covers all ledgers, quarantines and attributes, and is skipped while MPI admits one
 * thread at a time. MPI is never called under it. Pass the result of the first to the second. */
static inline bool audit_ledger_lock(audit_kind kind)
{
    /* Since MPI 4, any thread may use info objects at any time. */
    bool needed = audit_concurrent() || kind == AUDIT_INFO;
    if (needed)
        haft_lock_take(&audit_ledgers_lock);
    return needed;
}

static inline void audit_ledger_unlock(bool locked)
{
    if (locked)
        haft_lock_drop(&audit_ledgers_lock);
}

/* Windows and files each hold a communicator, and so draw on the same supply. */
static inline audit_kind audit_supply_of(audit_kind kind)
{
    return kind == AUDIT_WIN || kind == AUDIT_FILE ? AUDIT_COMM : kind;
}

/* Whether a freed object's value is kept taken by a pin; see quarantine.h. */
static inline bool audit_is_pinned(audit_kind kind)
{
    return kind == AUDIT_WIN || kind == AUDIT_FILE;
}

/* How many live objects compete for what one of @p kind needs. Needs no lock. */
static inline uint32_t audit_ledger_live(audit_kind kind)
{
    /* Relaxed: it is only compared with thresholds. */
    return haft_peek(&audit_ledgers.live[audit_supply_of(kind)]);
}

/* Whether @p value is that of a freed object, and if so its history. Takes the lock. */
bool audit_ledger_is_freed(audit_kind kind, audit_word value, audit_history *history);

/* The rest need the lock. */

/* Whether a handle with this record's value can only be a stale one. Stores the history of any
 * record that is not NULL. */
bool audit_record_is_stale(const audit_record *record, audit_history *history);

static inline audit_record **audit_bucket_of(audit_word value)
{
    return &audit_ledgers.buckets[value * UINT64_C(0x9e3779b97f4a7c15) >> 32 & audit_ledgers.mask];
}

/* The newest record of @p value, or NULL. */
static inline audit_record *audit_ledger_find(audit_kind kind, audit_word value)
{
    audit_record *record = *audit_bucket_of(value);
    while (record && (record->value != value || record->kind != kind))
        record = record->next;
    return record;
}

/* Of the live references that share the value of @p newest, the one that was stored at @p place, or
 * else the newest. NULL if there is none. */
audit_record *audit_ledger_choose(audit_record *newest, const void *place);

/* Records a new object, or one more reference. NULL if there is no room: it goes unaudited. */
audit_record *audit_ledger_add(audit_kind kind, audit_word value, audit_counter *counter,
                               uint64_t bytes);

/* MPI has given @p value out again, so it no longer names a freed object. Returns its newest
 * record, unless that is a freed object's. */
audit_record *audit_ledger_revive(audit_kind kind, audit_word value);

/* Counts the object as freed. If others share its value, discards the record and returns false. */
bool audit_ledger_retire(audit_record *record);

/* Removes the record from the lookup by value. */
void audit_ledger_unlist(audit_record *record);

/* Walks every listed record and its older references. It starts from NULL, and ends with NULL. */
audit_record *audit_ledger_next(audit_kind kind, const audit_record *record);

/* ---- guard.c: the guard bytes after each block of MPI_Alloc_mem ---- */

#define AUDIT_GUARD_BYTES 256

/* A block of no bytes has no guard, so that MPI's answer to that request stays what it was. */
void audit_guard_set(const audit_record *block);

/* Reports a damaged guard, once. @p found may be unknown. Needs the ledger's lock. */
void audit_guard_check(audit_record *block, haft_site_id found);

/* Memcheck and AddressSanitizer are told that a guard and a held block may not be touched, so they
 * see what they would see without haft. This undoes both, before MPI gets the block back. */
void audit_block_allow(const audit_record *block);

/* Checks all live blocks, unless MPI has ended and may have taken them along. */
void audit_guards_check_all(void);

#endif
