/* For each MPI function that takes a buffer: which arguments describe it, what MPI does with it,
 * and in which processes it counts. One row serves a function's blocking, non-blocking, persistent
 * and large-count forms, which all begin with the same arguments. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_SIGNATURE_H
#define HAFT_AUDIT_MPI_BUFFERS_SIGNATURE_H

#include <stdbool.h>
#include <stdint.h>

/* MPI_Compare_and_swap has the most. */
#define BUFFERS_PER_CALL 3

typedef enum buffer_access {
    BUFFER_NONE,
    BUFFER_READ,
    BUFFER_KEPT, /* a window or an attached buffer: it must only stay allocated */
    BUFFER_WRITTEN,
    BUFFER_FETCHED,  /* written, perhaps not to its end */
    BUFFER_RECEIVED, /* the same, and MPI refuses a message that is longer */
} buffer_access;

static inline bool buffer_is_written(buffer_access access)
{
    return access >= BUFFER_WRITTEN;
}

/* What `count` and `type` mean. The peers are the remote group, or the neighbours. */
typedef enum buffer_form {
    FORM_PLAIN,
    FORM_ONE,          /* there is no count */
    FORM_BYTES,        /* there is no type, and the count is an int */
    FORM_MANY_BYTES,   /* the count is an MPI_Aint */
    FORM_PARTITIONED,  /* an MPI_Count for each partition; their number comes before it */
    FORM_PER_PEER,     /* the same count for each peer */
    FORM_VARYING,      /* counts, and in the next argument displacements in elements */
    FORM_TYPED,        /* counts, displacements in bytes, and types */
    FORM_PER_MEMBER,   /* the same count for each member of the local group */
    FORM_SUM_OF_GROUP, /* counts for the local group, one after the other */
    FORM_OWN_OF_GROUP, /* this process's among those */
} buffer_form;

/* When the buffer counts. One that is MPI_IN_PLACE never does. */
typedef enum buffer_condition {
    WHEN_ALWAYS,
    WHEN_PEER,        /* `deciding` is a rank, and not MPI_PROC_NULL */
    WHEN_MESSAGE,     /* `deciding` points to a message, and not to MPI_MESSAGE_NO_PROC */
    WHEN_OPERATING,   /* as WHEN_PEER, and the call's operation is not MPI_NO_OP */
    WHEN_ROOT,        /* `deciding` is the root, for these three */
    WHEN_CONTRIBUTOR, /* all of an intracommunicator; of an intercommunicator, the other group */
    WHEN_BESIDE_ROOT, /* those, but for the root */
    WHEN_NOT_FIRST,   /* above rank 0 */
    WHEN_NEIGHBOUR,   /* for each neighbour that is not MPI_PROC_NULL */
} buffer_condition;

/* `address`, `count`, `type` and `deciding` are positions among the call's arguments. */
typedef struct buffer_parameter {
    uint8_t access; /* buffer_access */
    uint8_t form;   /* buffer_form */
    uint8_t address, count, type;
    uint8_t condition; /* buffer_condition */
    uint8_t deciding;
    bool may_be_result;  /* it may be the very buffer that the call writes */
    bool whole_in_place; /* with MPI_IN_PLACE it is as large as the first buffer would be */
} buffer_parameter;

/* The BUFFERS_PER_CALL parameters of a function, or NULL if it has no buffer. @p stem is its name
 * without MPI_ or MPIX_, _init, _begin and _c. */
const buffer_parameter *buffer_signature_of(const char *stem);

/* Whether @p stem is one of the words of @p stems. */
bool buffer_stem_is_among(const char *stem, const char *stems);

#endif
