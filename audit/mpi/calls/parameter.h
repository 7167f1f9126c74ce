/* The terms in which calls.def describes an MPI function: what each parameter is, and what the
 * function does that its parameters do not tell. */
#ifndef HAFT_AUDIT_MPI_CALLS_PARAMETER_H
#define HAFT_AUDIT_MPI_CALLS_PARAMETER_H

#include "audit/mpi/abi/kinds.h"

/* How a parameter holds its handles. Roles that are handled alike are neighbours. */
typedef enum audit_role {
    AUDIT_IGNORED,
    AUDIT_VALUE,       /* used */
    AUDIT_AT,          /* used, through a pointer */
    AUDIT_EACH,        /* used: an array as long as the first argument says */
    AUDIT_PER_TARGET,  /* used: an array with one for each process that is sent to */
    AUDIT_PER_SOURCE,  /* or received from */
    AUDIT_ANY_OBJECT,  /* used: may point to a handle of any kind */
    AUDIT_NEW,         /* created; the program must free it */
    AUDIT_NEW_EACH,    /* an array of those */
    AUDIT_BORROWED,    /* a result that needs no free */
    AUDIT_FREE,        /* freed and set to null, through a pointer */
    AUDIT_DROP,        /* freed, by value */
    AUDIT_UPDATE,      /* used, and freed if MPI sets it to null */
    AUDIT_UPDATE_EACH, /* an array of those, as long as the first argument says */
    AUDIT_FORTRAN,     /* a Fortran handle, by value */
    /* The rest are no handles. */
    AUDIT_BUFFER,
    AUDIT_PEER,   /* the rank that a buffer goes to or comes from */
    AUDIT_ROOT,   /* the root of a collective */
    AUDIT_FOUND,  /* points to whether anything was created */
    AUDIT_LENGTH, /* the number of blocks of a new datatype */
} audit_role;

/* When MPI looks at a parameter. Where it does not, any value is legal. */
typedef enum audit_condition {
    WHEN_ALWAYS,
    WHEN_PEER,        /* the peer is not MPI_PROC_NULL */
    WHEN_MESSAGE,     /* the message is not MPI_MESSAGE_NO_PROC */
    WHEN_OPERATING,   /* as WHEN_PEER, and the operation is not MPI_NO_OP */
    WHEN_ROOT,        /* in the root */
    WHEN_CONTRIBUTOR, /* in all of an intracommunicator, or in the group opposite the root */
    WHEN_BESIDE_ROOT, /* in those, except for the root */
    WHEN_NOT_FIRST,   /* above rank 0 */
    WHEN_NEIGHBOUR,   /* for each neighbour that is not MPI_PROC_NULL */
} audit_condition;

/* What MPI does with a buffer. */
typedef enum buffer_access {
    BUFFER_NONE,
    BUFFER_READ,
    BUFFER_KEPT, /* a window or an attached buffer: it must only stay allocated */
    BUFFER_WRITTEN,
    BUFFER_FETCHED,  /* written, perhaps not to its end */
    BUFFER_RECEIVED, /* the same, and MPI refuses a message that is longer */
} buffer_access;

/* What a buffer's count and datatype mean. The peers are the remote group, or the neighbours. */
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

typedef struct audit_parameter {
    uint8_t index;
    uint8_t kind;      /* audit_kind */
    uint8_t role;      /* audit_role */
    uint8_t condition; /* audit_condition */
    uint8_t family;    /* of a keyval: the kind of object that its attributes go on */
} audit_parameter;

/* A row's traits: at most one action, and any of the flags. */
typedef enum audit_trait {
    AUDIT_PLAIN,
    /* Actions that concern MPI's state and its objects. binding.c chooses their handlers. */
    AUDIT_ABORTS,
    AUDIT_INITIALIZES,
    AUDIT_FINALIZES,
    AUDIT_OPENS_SESSION,
    AUDIT_CLOSES_SESSION,
    AUDIT_OPENS_TOOL,
    AUDIT_BINDS_TO_THREADS,
    AUDIT_ATTACHES_BUFFER,
    AUDIT_DISCONNECTS,
    AUDIT_DUPLICATES, /* with the object's attributes */
    AUDIT_SETS_ATTRIBUTE,
    AUDIT_DELETES_ATTRIBUTE,
    AUDIT_TAKES_DESTRUCTOR,
    AUDIT_STARTS_GENERALIZED,
    AUDIT_ENDS_GENERALIZED,
    AUDIT_TO_FORTRAN,
    AUDIT_FROM_FORTRAN,
    AUDIT_BY_FAMILY,          /* its first argument says what kind of object `comm` stands for */
    AUDIT_RETURNS_ERRHANDLER, /* the same, and the row's last word is what it returns */
    /* Actions that concern pending operations. buffers/wrap.c has a handler for each. */
    AUDIT_PREPARES, /* a persistent request */
    AUDIT_BEGINS_SPLIT,
    AUDIT_STARTS,
    AUDIT_CANCELS,
    AUDIT_FREES_REQUEST,
    AUDIT_READIES_RANGE,
    AUDIT_READIES_LIST,
    AUDIT_TESTS_PARTITION,
    AUDIT_WAITS,          /* for all its requests. In these five the results follow the requests */
    AUDIT_TESTS,          /* all are complete if a flag is set */
    AUDIT_COMPLETES_ONE,  /* gives its index, or MPI_UNDEFINED */
    AUDIT_COMPLETES_SOME, /* gives their number, and their indices */
    AUDIT_RETURNS_FLAG,
    AUDIT_COMPLETES_LATER, /* on a stream, where the auditor does not see it */
    AUDIT_ENDS_TARGET,     /* one-sided operations on the rank in its first argument */
    AUDIT_ENDS_EPOCH,      /* those on all ranks */
    AUDIT_DETACHES_MEMORY,
    AUDIT_ENDS_ALL,       /* every operation of the object that it takes, or of the process */
    AUDIT_MAKES_PROGRESS, /* has no buffer, but lets messages arrive */
    AUDIT_ACTION_COUNT,

    AUDIT_LARGE_COUNTS = 1 << 8,
    AUDIT_ANY_TIME = 1 << 9,    /* allowed after MPI_Finalize */
    AUDIT_TOOL = 1 << 10,       /* of the tool interface, which has no error handlers */
    AUDIT_ON_FILE = 1 << 11,    /* has no file, and yet its errors go to the handler of files */
    AUDIT_NEIGHBOURS = 1 << 12, /* a collective among the neighbours in a topology */
    AUDIT_IF_APART = 1 << 13,   /* wrapped only in a second library, as Open MPI 6 has */
} audit_trait;

#endif
