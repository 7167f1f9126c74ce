/* The kinds of MPI object, and how a handle of each kind is stored. Every MPI gives a freed
 * handle's value to the very next object, and one value to several objects at once. So each kind
 * also says how the auditor tells its objects apart. */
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
    AUDIT_WIN,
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

/* What happens to a ledger's object at the program's free. */
typedef enum audit_disposal {
    AUDIT_HOLD,    /* nothing, until it leaves quarantine */
    AUDIT_PIN,     /* it is freed, and something else takes its value; see quarantine.h */
    AUDIT_RELEASE, /* it is freed, and known as such until MPI gives the value out again */
} audit_disposal;

typedef struct audit_kind_row {
    const char *name; /* a stored name, once started */
    audit_word null;
    audit_word constant;   /* another result that needs no free, such as MPI_GROUP_EMPTY */
    audit_word proxy_form; /* see audit_is_proxy */
    bool outlives_finalize;
    int error_class; /* of a misuse */
    uint32_t many;   /* from this many live, a failure to create is put down to their number */
    audit_disposal disposal;
    uint32_t quarantine; /* a ledger remembers this many frees */
} audit_kind_row;

extern HAFT_HIDDEN audit_kind_row audit_kinds[AUDIT_KIND_COUNT];

/* Returns false when memory runs out. */
bool audit_kinds_start(void);

static inline bool audit_has_proxies(audit_kind kind)
{
    return kind >= AUDIT_FIRST_PROXY;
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

/* Where @p size is a constant, these two are one instruction. */
static inline audit_word audit_sized_load(size_t size, const void *place)
{
    int32_t narrow;
    audit_word wide;
    if (size == sizeof narrow)
        return memcpy(&narrow, place, sizeof narrow), (audit_word)narrow;
    return memcpy(&wide, place, sizeof wide), wide;
}

static inline void audit_sized_store(size_t size, void *place, audit_word handle)
{
    uint32_t narrow = (uint32_t)handle;
    if (size == sizeof narrow)
        memcpy(place, &narrow, sizeof narrow);
    else
        memcpy(place, &handle, sizeof handle);
}

static inline audit_word audit_handle_load(audit_kind kind, const void *place)
{
    return audit_sized_load(audit_handle_size(kind), place);
}

static inline audit_word audit_handle_at(audit_kind kind, const void *array, int64_t index)
{
    return audit_handle_load(kind, (const char *)array + (size_t)index * audit_handle_size(kind));
}

static inline void audit_handle_store(audit_kind kind, void *place, audit_word handle)
{
    audit_sized_store(audit_handle_size(kind), place, handle);
}

#endif
