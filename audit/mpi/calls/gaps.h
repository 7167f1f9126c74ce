/* The limits at which the MPI auditor checks less than it was asked to. Each is recorded in the
 * findings file when it is first reached, and the report lists it as unchecked. What is reported
 * beside such a gap is still certain. */
#ifndef HAFT_AUDIT_MPI_CALLS_GAPS_H
#define HAFT_AUDIT_MPI_CALLS_GAPS_H

enum {
    BUFFERS_DEPTH_LIMIT = 256,      /* datatypes nested in one */
    BUFFERS_TYPE_LIMIT = 1 << 24,   /* datatypes that one is made of, repeats included */
    BUFFERS_STEP_LIMIT = 100000000, /* comparisons of parts, for two buffers: about a second */
    BUFFERS_VISIT_LIMIT = 1024,     /* pending buffers that a new one is compared with */
    BUFFERS_PENDING_LIMIT = 1 << 21,
    BUFFERS_HELD_LIMIT = 1 << 30, /* bytes whose free is put off; the last block may pass it */
};

typedef enum audit_gap {
    AUDIT_GAP_NO_MEMORY,
    AUDIT_GAP_TOO_MANY_OBJECTS,
    AUDIT_GAP_FEW_CONTEXTS,
    AUDIT_GAP_NOT_PINNED,
    AUDIT_GAP_BOUND_TO_THREADS,
    AUDIT_GAP_FAILED_DUPLICATE,
    AUDIT_GAP_TOO_DEEP,
    AUDIT_GAP_UNKNOWN_TYPE,
    AUDIT_GAP_TOO_INTRICATE,
    AUDIT_GAP_TOO_INTERLEAVED,
    AUDIT_GAP_TOO_MANY_PENDING,
    AUDIT_GAP_TOO_MUCH_HELD,
    AUDIT_GAP_UNSEEN_COMPLETION,
} audit_gap;

/* May be called under the auditor's locks. Keeps errno. */
__attribute__((cold)) void audit_note_gap(audit_gap gap);

#endif
