/* The kinds of MPI object, and how a handle of each kind is stored. Every MPI gives a freed
 * handle's value to the very next object, and one value to several objects at once. The kinds
 * are ordered by how the auditor tells their objects apart. */
#ifndef HAFT_AUDIT_MPI_ABI_KINDS_H
#define HAFT_AUDIT_MPI_ABI_KINDS_H

#include "audit/mpi/abi/library.h"

typedef enum audit_kind {
    /* The program gets MPI's own handle, because callbacks receive these; see ledger.h. */
    AUDIT_COMM,
    AUDIT_DATATYPE,
    AUDIT_INFO,
    AUDIT_OP,
    AUDIT_KEYVAL,
    AUDIT_ERRHANDLER,
    AUDIT_MEMORY,
    AUDIT_WIN, /* from here on, a free cannot be put off; see quarantine.h */
    AUDIT_FILE,
    AUDIT_SESSION,
    AUDIT_EVENT,
    /* The program gets a handle of haft's; see proxy.h. */
    AUDIT_REQUEST,
    AUDIT_MESSAGE,
    AUDIT_GROUP,
    AUDIT_PVAR_SESSION,
    AUDIT_PVAR_HANDLE,
    AUDIT_CVAR_HANDLE,
    AUDIT_KIND_COUNT,
    AUDIT_FIRST_PROXY = AUDIT_REQUEST,
} audit_kind;

typedef struct audit_kind_row {
    const char *name; /* a stored name, once started */
    audit_word null;
    int error_class;     /* of a misuse */
    uint32_t many;       /* from this many live, a failure to create is put down to their number */
    uint32_t quarantine; /* a ledger remembers this many frees */
} audit_kind_row;

extern HAFT_HIDDEN audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

/* Returns false when memory runs out. */
bool audit_kinds_start(void);

static inline bool audit_has_proxies(audit_kind kind)
{
    return kind >= AUDIT_FIRST_PROXY;
}

/* Whether MPI allows these objects to be used after MPI_Finalize. */
static inline bool audit_outlives_finalize(audit_kind kind)
{
    return kind == AUDIT_INFO || kind == AUDIT_SESSION || kind == AUDIT_EVENT || kind > AUDIT_GROUP;
}

/* Whether a handle is an int, and not a pointer. */
static inline bool audit_is_narrow(audit_kind kind)
{
    const unsigned pointers = 1U << AUDIT_MEMORY | 1U << AUDIT_FILE | 1U << AUDIT_EVENT |
                              1U << AUDIT_PVAR_SESSION | 1U << AUDIT_PVAR_HANDLE |
                              1U << AUDIT_CVAR_HANDLE;
    return kind == AUDIT_KEYVAL || (!(pointers >> kind & 1) && audit_abi.int_handles);
}

/* A handle passed by value. The upper half of an int's word is undefined; the auditor extends the
 * sign into it, as some processors want of an argument. */
static inline audit_word audit_handle_from(audit_kind kind, audit_word argument)
{
    return audit_is_narrow(kind) ? (audit_word)(int32_t)argument : argument;
}

static inline size_t audit_handle_size(audit_kind kind)
{
    return audit_is_narrow(kind) ? sizeof(uint32_t) : sizeof(audit_word);
}

static inline audit_word audit_handle_load(audit_kind kind, const void *place)
{
    int32_t narrow;
    audit_word wide;
    if (audit_is_narrow(kind))
        return memcpy(&narrow, place, sizeof narrow), (audit_word)narrow;
    return memcpy(&wide, place, sizeof wide), wide;
}

static inline audit_word audit_handle_at(audit_kind kind, const void *array, int64_t index)
{
    return audit_handle_load(kind, (const char *)array + (size_t)index * audit_handle_size(kind));
}

static inline void audit_handle_store(audit_kind kind, void *place, audit_word handle)
{
    if (audit_is_narrow(kind))
        memcpy(place, &(uint32_t){(uint32_t)handle}, sizeof(uint32_t));
    else
        memcpy(place, &handle, sizeof handle);
}

#endif
