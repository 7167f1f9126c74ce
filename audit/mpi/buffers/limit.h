/* The limits of buffer checking. Past one, haft checks less, and says so once. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_LIMIT_H
#define HAFT_AUDIT_MPI_BUFFERS_LIMIT_H

enum {
    BUFFERS_DEPTH_LIMIT = 256,      /* datatypes nested in one */
    BUFFERS_TYPE_LIMIT = 1 << 24,   /* datatypes that one is made of, repeats included */
    BUFFERS_STEP_LIMIT = 100000000, /* comparisons of parts, for two buffers: about a second */
    BUFFERS_VISIT_LIMIT = 1024,     /* pending buffers that a new one is compared with */
    BUFFERS_PENDING_LIMIT = 1 << 21,
    BUFFERS_HELD_LIMIT = 1 << 30, /* bytes whose free is put off; the last block may pass it */
};

typedef enum buffers_limit {
    BUFFERS_TOO_DEEP,
    BUFFERS_UNKNOWN_TYPE,
    BUFFERS_NO_PROXIES,
    BUFFERS_TOO_INTRICATE,
    BUFFERS_TOO_INTERLEAVED,
    BUFFERS_TOO_MANY,
    BUFFERS_TOO_MUCH_HELD,
} buffers_limit;

void buffers_note_limit(buffers_limit limit);

#endif
