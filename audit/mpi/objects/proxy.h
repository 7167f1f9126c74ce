/* Proxies. For requests, messages, groups and the tool interface's objects, the program gets a
 * handle from a haft table, and each call swaps it for MPI's own. No callback is given one of these
 * kinds, so the program cannot tell. In return every object has a value to itself, where MPI gives
 * all finished sends the same one; a freed value stays refused; and a look-up is one load.
 *
 * MPICH's handles are ints in the same layout, and a proxy differs from them in its kind bits.
 * Where a handle is a pointer, the upper half of a proxy is a pattern that no address has. Any
 * other value, such as a predefined handle, is passed on as it is. */
#ifndef HAFT_AUDIT_MPI_OBJECTS_PROXY_H
#define HAFT_AUDIT_MPI_OBJECTS_PROXY_H

#include "audit/mpi/calls/gaps.h"
#include "audit/mpi/objects/origin.h"

#include <haft/handlemem.h>

#define AUDIT_PROXY_MARK (UINT64_C(0x4aff57a0) << 32)

/* A record's `progress`. A generalized request is incomplete until the program declares it
 * complete. If the program frees it before that, it is abandoned, and its record stays. */
enum {
    AUDIT_ORDINARY,
    AUDIT_INCOMPLETE,
    AUDIT_ABANDONED,
};

typedef struct audit_proxy {
    audit_word real;
    audit_counter *counter; /* NULL once abandoned */
    union {
        audit_word duplicate; /* the communicator that a request is making, or 0 */
        audit_word owner;     /* MPI's handle of the session of a performance variable's handle */
    };
    void *buffers; /* for audit/mpi/buffers/; NULL at first */
    haft_handle handle;
    _Atomic uint32_t progress;
    bool is_late;              /* used after MPI_Finalize, and so no longer counted */
    _Atomic uint32_t position; /* in the array that it was last passed in */
} audit_proxy;

/* What is remembered of a freed proxy. Each thread goes round one shared ring with its own index,
 * so that threads seldom write to one line. */
typedef struct audit_freed_proxy {
    _Atomic haft_handle handle;
    _Atomic haft_site_id created, freed;
} audit_freed_proxy;

#define AUDIT_FREED_PROXIES 512

extern HAFT_HIDDEN HAFT_THREAD_LOCAL uint32_t audit_next_freed_proxy;
extern HAFT_HIDDEN haft_table *audit_proxy_tables[AUDIT_KIND_COUNT];
extern HAFT_HIDDEN audit_freed_proxy audit_freed_proxies[AUDIT_FREED_PROXIES];

/* Returns false when memory runs out. */
bool audit_proxies_start(void);

/* The kind bits of proxies: 12 for requests, then on, where MPICH has 11 for requests and messages
 * and 2 for groups. */
static inline uint32_t audit_proxy_kind_bits(audit_kind kind)
{
    return (12 + kind - AUDIT_REQUEST) % 16;
}

/* What the program holds for @p handle. */
static inline audit_word audit_proxy_value(audit_kind kind, haft_handle handle)
{
    return audit_handle_from(kind, AUDIT_PROXY_MARK | handle);
}

/* Whether @p value has the form of a proxy of @p kind, live or not. */
static inline bool audit_is_proxy(audit_kind kind, audit_word value)
{
    const haft_handle kind_bits = audit_proxy_kind_bits(kind) << HAFT_PAYLOAD_BITS;
    const haft_handle first = (haft_handle)HAFT_STORAGE_INDIRECT << 30 | kind_bits;
    return value >> HAFT_PAYLOAD_BITS == audit_proxy_value(kind, first) >> HAFT_PAYLOAD_BITS;
}

/* The record of a value in that form, or NULL if it is not live. */
HAFT_INLINE audit_proxy *audit_proxy_get(audit_kind kind, audit_word value)
{
    return haft_object_get(audit_proxy_tables[kind], (haft_handle)value);
}

/* The same for a value of any form. */
static inline audit_proxy *audit_proxy_find(audit_kind kind, audit_word value)
{
    return audit_is_proxy(kind, value) ? audit_proxy_get(kind, value) : NULL;
}

/* Puts a proxy in place of the handle that MPI has just stored at @p place, and returns its record.
 * NULL if that handle needs no free, or there is no room: the object then goes unaudited. */
HAFT_INLINE audit_proxy *audit_proxy_add(audit_kind kind, audit_counter *counter, void *place)
{
    const audit_word real = audit_handle_load(kind, place);
    if (haft_unlikely(real == audit_kinds[kind].null ||
                      (kind == AUDIT_GROUP && real == audit_abi.GROUP_EMPTY) ||
                      (kind == AUDIT_MESSAGE && real == audit_abi.MESSAGE_NO_PROC)))
        return NULL;
    haft_handle handle;
    audit_proxy *record = haft_object_alloc(audit_proxy_tables[kind], &handle);
    if (haft_unlikely(!record)) {
        audit_note_gap(AUDIT_GAP_TOO_MANY_OBJECTS);
        return NULL;
    }
    *record = (audit_proxy){.real = real, .counter = counter, .handle = handle};
    audit_count_change(counter, 1, 0);
    audit_handle_store(kind, place, audit_proxy_value(kind, handle));
    return record;
}

/* Frees the handles in a session of the tool interface, as MPI does when that is freed. */
void audit_proxy_free_owned(audit_word session, haft_site_id freed);

/* MPI has freed the object, in a call at @p freed. */
HAFT_INLINE void audit_proxy_free(audit_kind kind, audit_proxy *record, haft_site_id freed)
{
    /* Relaxed: these only add to a finding, and any mix of them is safe to print. */
    audit_freed_proxy *note = &audit_freed_proxies[audit_next_freed_proxy++ % AUDIT_FREED_PROXIES];
    audit_counter *counter = record->counter;
    haft_poke(&note->handle, record->handle);
    haft_poke(&note->created, counter->site);
    haft_poke(&note->freed, freed);
    audit_count_change(counter, -1, 0);
    if (haft_unlikely(haft_peek(&record->progress))) { /* relaxed: the exchange looks again */
        uint32_t incomplete = AUDIT_INCOMPLETE;
        record->counter = NULL;
        if (atomic_compare_exchange_strong(&record->progress, &incomplete, AUDIT_ABANDONED))
            return;
    }
    if (haft_unlikely(kind == AUDIT_PVAR_SESSION))
        audit_proxy_free_owned(record->real, freed);
    haft_object_free(audit_proxy_tables[kind], record->handle);
}

/* ---- fortran.c: proxies under Open MPI's Fortran binding ---- */

/* A proxy's Fortran handle is its haft handle. But the binding does not always ask MPI_Request_c2f
 * and the like for that: it may read a field of the object that the C handle points to. Where it
 * will do so it gets a shadow, a pointer that puts this field on the record's `handle`. */
audit_word audit_shadow(audit_kind kind, const audit_proxy *record);

/* What the binding gets as the result of a call that created @p record. */
audit_word audit_new_for_reader(audit_kind kind, const audit_proxy *record);

/* Set at the first conversion of a proxy from Fortran, so that C programs never have to ask. */
extern HAFT_HIDDEN atomic_bool audit_fortran_seen;

static inline bool audit_is_from_reader(const audit_call *call)
{
    /* Relaxed: the binding converts in the thread that then makes the call. */
    return haft_peek(&audit_fortran_seen) && audit_caller_of(call) == AUDIT_CALLER_READER;
}

#endif
