/* Proxies. For requests, messages, groups and the tool interface's objects the program gets a
 * handle from a haft table, and each call swaps it for MPI's own. No callback is given one of
 * these, so the program cannot tell. In return every object has a value to itself, where MPI gives
 * all finished sends one value; a freed one stays refused; and a look-up is one load.
 *
 * MPICH's handles are ints in the same layout, and a proxy differs in its kind bits. Where a
 * handle is a pointer, the upper half is a mark that no address has. Any other value, such as a
 * predefined handle, is passed on as it is. */
#ifndef HAFT_AUDIT_MPI_PROXY_H
#define HAFT_AUDIT_MPI_PROXY_H

#include "audit/mpi/objects/misuse.h"

#include <haft/handlemem.h>

#define AUDIT_PROXY_MARK (UINT64_C(0x4aff57a0) << 32)

/* A generalized request that the program has yet to declare complete. It may be freed first. */
enum {
    AUDIT_ORDINARY,
    AUDIT_INCOMPLETE,
    AUDIT_ABANDONED,
};

typedef struct audit_proxy {
    audit_word real;
    audit_tally *tally; /* NULL once abandoned */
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

/* False if a handle could reach MPI unseen; see unknown.h. The records are then kept all the same,
 * and found through unproxied.c. */
extern HAFT_HIDDEN bool audit_gives_proxies;

/* Returns false when memory runs out. */
bool audit_proxies_start(bool gives_proxies);

/* What the program holds for @p handle. */
static inline audit_word audit_proxy_value(audit_kind kind, haft_handle handle)
{
    return audit_handle_from(kind, AUDIT_PROXY_MARK | handle);
}

/* Whether @p value has the form of a proxy of @p kind, live or not. */
static inline bool audit_is_proxy(audit_kind kind, audit_word value)
{
    return value >> HAFT_PAYLOAD_BITS == audit_kinds[kind].proxy_form;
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

/* Returns NULL if the table is full or memory has run out; the object then goes unaudited. */
HAFT_INLINE audit_proxy *audit_proxy_add(audit_kind kind, audit_tally *tally, audit_word real)
{
    haft_handle handle;
    audit_proxy *record = haft_object_alloc(audit_proxy_tables[kind], &handle);
    if (haft_unlikely(!record))
        return NULL;
    *record = (audit_proxy){.real = real, .tally = tally, .handle = handle};
    audit_tally_count(tally, 1, 0);
    return record;
}

/* Counts the object as freed by @p freed, and leaves its record. */
HAFT_INLINE void audit_proxy_note_freed(const audit_proxy *record, const audit_origin *freed)
{
    /* Relaxed: these only add to a finding, and any mix of them is safe to print. */
    audit_freed_proxy *note = &audit_freed_proxies[audit_next_freed_proxy++ % AUDIT_FREED_PROXIES];
    const audit_tally *tally = record->tally;
    haft_poke(&note->handle, record->handle);
    haft_poke(&note->created, tally->site);
    haft_poke(&note->freed, freed->site);
    audit_tally_count(tally, -1, 0);
}

/* Refuses a value in a proxy's form that is not live; returns the error code. */
int audit_proxy_refuse(const audit_call *call, audit_kind kind, audit_word value, bool frees);

/* Freeing a session of the tool interface frees the handles in it. */
void audit_proxy_free_owned(audit_word session, const audit_origin *freed);

/* Lets @p record be found by MPI's handle, which is stored at @p place. Returns it; or without
 * memory frees it, and returns NULL. */
audit_proxy *audit_unproxied_add(audit_kind kind, audit_proxy *record, const void *place);

/* Finds a record of @p real, which can then be found no more; or returns NULL. */
audit_proxy *audit_unproxied_take(audit_kind kind, audit_word real, const void *place);

bool audit_unproxied_is_live(audit_kind kind, audit_word real);

#endif
