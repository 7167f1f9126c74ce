/* The layouts of the datatypes in use, each decoded once. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_DATATYPE_H
#define HAFT_AUDIT_MPI_BUFFERS_DATATYPE_H

#include "audit/mpi/buffers/region.h"
#include "audit/mpi/calls/call.h"

typedef struct type_layout {
    region bytes; /* of one element, as offsets; the caller releases it */
    int64_t extent;
    bool predefined;
} type_layout;

/* The predefined types without holes that have been used: each is a handle, shifted left by a byte
 * that holds the type's size. Most calls use one, and finding it takes no lock. */
extern HAFT_HIDDEN _Atomic uint64_t datatype_plain[256];

static inline _Atomic uint64_t *datatype_plain_place(audit_word type)
{
    return &datatype_plain[type * UINT64_C(0x9e3779b97f4a7c15) >> 56];
}

/* The size of such a type, or 0. */
static inline int64_t datatype_plain_size(audit_word type)
{
    const uint64_t plain = haft_peek(datatype_plain_place(type));
    return (plain ^ type << 8) >> 8 ? 0 : (uint8_t)plain;
}

/* A null or freed type touches nothing. No lock may be held. */
type_layout datatype_layout(audit_word type);

/* @p type may from now on be the handle of another datatype. */
void datatype_forget(audit_word type);

#endif
