/* Stand-ins. For requests, messages, groups and the tool interface's objects the program gets a
 * handle from a haft table, and each call swaps it for MPI's own. No callback is given one of
 * these, so the program cannot tell. In return every object has a value to itself, where MPI gives
 * all finished sends one value; a freed one stays refused; and a look-up is one load.
 *
 * MPICH's handles are ints in the same layout, and a stand-in differs in its kind bits. Where a
 * handle is a pointer, the upper half is a mark that no address has. Any other value, such as a
 * predefined handle, is passed on as it is. */
#ifndef HAFT_AUDIT_MPI_STAND_IN_H
#define HAFT_AUDIT_MPI_STAND_IN_H

#include "audit/mpi/misuse.h"

#include <haft/handlemem.h>

#define AUDIT_STAND_IN_MARK (UINT64_C(0x4aff57a0) << 32)

/* A generalized request that the program has yet to declare complete. It may be freed first. */
enum {
    AUDIT_ORDINARY,
    AUDIT_INCOMPLETE,
    AUDIT_ABANDONED,
};

typedef struct audit_stand_in {
    audit_word real;
    audit_holder *holder; /* NULL once abandoned */
    audit_word duplicate; /* the communicator that a request is making, or 0 */
    haft_handle handle;
    _Atomic uint32_t progress;
    haft_handle owner;         /* the session of a performance variable's handle */
    _Atomic uint32_t position; /* in the array that it was last passed in */
} audit_stand_in;

/* What is remembered of a freed stand-in. Each thread goes round one shared ring at its own pace,
 * so that threads seldom write to one line. */
typedef struct audit_epitaph {
    _Atomic haft_handle handle;
    _Atomic haft_site_id created, freed;
} audit_epitaph;

#define AUDIT_EPITAPHS 512

extern __attribute__((visibility("hidden"),
                      tls_model("initial-exec"))) _Thread_local uint32_t audit_next_epitaph;
extern __attribute__((visibility("hidden"))) haft_table *audit_stand_in_tables[AUDIT_KIND_COUNT];
extern __attribute__((visibility("hidden"))) audit_epitaph audit_epitaphs[AUDIT_EPITAPHS];

bool audit_stand_ins_start(void);

/* What the program holds for @p handle. */
static inline audit_word audit_stand_in_value(audit_kind kind, haft_handle handle)
{
    return audit_handle_from(kind, AUDIT_STAND_IN_MARK | handle);
}

/* The kind bits of stand-ins: 12 for requests, then on, where MPICH has 11 for requests and
 * messages and 2 for groups. */
static inline uint32_t audit_table_kind(audit_kind kind)
{
    return (12 + kind - AUDIT_REQUEST) % 16;
}

/* Whether @p value has the form of a stand-in of @p kind, live or not. */
static inline bool audit_is_stand_in(audit_kind kind, audit_word value)
{
    haft_handle first = (haft_handle)HAFT_STORAGE_INDIRECT << 30 | audit_table_kind(kind)
                                                                       << HAFT_PAYLOAD_BITS;
    return value >> HAFT_PAYLOAD_BITS == audit_stand_in_value(kind, first) >> HAFT_PAYLOAD_BITS;
}

/* The record of a value in that form, or NULL if it is not live. */
AUDIT_INLINE audit_stand_in *audit_stand_in_get(audit_kind kind, audit_word value)
{
    return haft_object_get(audit_stand_in_tables[kind], (haft_handle)value);
}

/* Returns NULL if the table is full or memory has run out; the object then goes unaudited. */
AUDIT_INLINE audit_stand_in *audit_stand_in_add(audit_kind kind, audit_holder *holder,
                                                audit_word real)
{
    haft_handle handle;
    audit_stand_in *record = haft_object_alloc(audit_stand_in_tables[kind], &handle);
    if (haft_unlikely(!record))
        return NULL;
    *record = (audit_stand_in){.real = real, .holder = holder, .handle = handle};
    audit_holder_count(holder, 1, 0);
    return record;
}

/* Counts the object as freed by @p freed, and leaves its record. */
AUDIT_INLINE void audit_stand_in_bury(const audit_stand_in *record, const audit_origin *freed)
{
    /* Relaxed: these only add to a finding, and any mix of them is safe to print. */
    audit_epitaph *epitaph = &audit_epitaphs[audit_next_epitaph++ % AUDIT_EPITAPHS];
    const audit_holder *holder = record->holder;
    atomic_store_explicit(&epitaph->handle, record->handle, memory_order_relaxed);
    atomic_store_explicit(&epitaph->created, holder->site, memory_order_relaxed);
    atomic_store_explicit(&epitaph->freed, freed->site, memory_order_relaxed);
    audit_holder_count(holder, -1, 0);
}

/* Refuses a value in a stand-in's form that is not live; returns the error code. */
int audit_stand_in_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees);

/* Freeing a session of the tool interface frees the handles in it. */
void audit_stand_in_free_owned(haft_handle session, const audit_origin *freed);

/* Adds each live object of @p kind to its holder; see census.h. */
void audit_stand_ins_survey(audit_kind kind, audit_holder **found);

#endif
