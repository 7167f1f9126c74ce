/* The words that calls.def uses for parameters. They are short, so only the files that expand its
 * rows include this. */
#ifndef HAFT_AUDIT_MPI_CALLS_WORDS_H
#define HAFT_AUDIT_MPI_CALLS_WORDS_H

#include "audit/mpi/calls/parameter.h"

/* A word is one number with these fields. The last three are a buffer's. */
enum {
    ROLE_SHIFT = 5,
    CONDITION_SHIFT = 10,
    FAMILY_SHIFT = 15,
    ACCESS_SHIFT = 20,
    FORM_SHIFT = 25,
    ALSO_WRITTEN = 1 << 29, /* a buffer that is read, and may be the very one that is written */
    FIELD_MASK = 31,
    FORM_MASK = 15,
};
#define WORD(kind, role) ((kind) | (role) << ROLE_SHIFT)
#define AS(role, word) (((word) & ~(FIELD_MASK << ROLE_SHIFT)) | (role) << ROLE_SHIFT)
#define KEYVAL_OF(family) (WORD(AUDIT_KEYVAL, AUDIT_VALUE) | (family) << FAMILY_SHIFT)

/* A buffer's datatype is the next one in the row, and its counts come just before that. It counts
 * only where the next peer, root or message makes MPI look at it. */
#define BUFFER(access, form) \
    (WORD(0, AUDIT_BUFFER) | BUFFER_##access << ACCESS_SHIFT | FORM_##form << FORM_SHIFT)
#define READ(form) BUFFER(READ, form)
#define WRITE(form) BUFFER(WRITTEN, form)
#define KEEP(form) BUFFER(KEPT, form)

/* A kind alone is a handle passed by value. */
enum {
    _ = WORD(0, AUDIT_IGNORED),
    sent = READ(PLAIN),
    written = WRITE(PLAIN),
    fetched = BUFFER(FETCHED, PLAIN),
    received = BUFFER(RECEIVED, PLAIN),
    compared = READ(ONE) | ALSO_WRITTEN,
    replaced = sent | ALSO_WRITTEN, /* sent to one peer and received from the next, or broadcast */
    peer = WORD(0, AUDIT_PEER),
    any_object = WORD(0, AUDIT_ANY_OBJECT),
    root = WORD(0, AUDIT_ROOT),
    found = WORD(0, AUDIT_FOUND),
    length = WORD(0, AUDIT_LENGTH),
    comm = WORD(AUDIT_COMM, AUDIT_VALUE),
    type = WORD(AUDIT_DATATYPE, AUDIT_VALUE),
    info = WORD(AUDIT_INFO, AUDIT_VALUE),
    op = WORD(AUDIT_OP, AUDIT_VALUE),
    comm_keyval = KEYVAL_OF(AUDIT_COMM),
    type_keyval = KEYVAL_OF(AUDIT_DATATYPE),
    win_keyval = KEYVAL_OF(AUDIT_WIN),
    errhandler = WORD(AUDIT_ERRHANDLER, AUDIT_VALUE),
    memory = WORD(AUDIT_MEMORY, AUDIT_VALUE),
    win = WORD(AUDIT_WIN, AUDIT_VALUE),
    file = WORD(AUDIT_FILE, AUDIT_VALUE),
    session = WORD(AUDIT_SESSION, AUDIT_VALUE),
    event = WORD(AUDIT_EVENT, AUDIT_VALUE),
    request = WORD(AUDIT_REQUEST, AUDIT_VALUE),
    message = WORD(AUDIT_MESSAGE, AUDIT_VALUE),
    group = WORD(AUDIT_GROUP, AUDIT_VALUE),
    pvar_session = WORD(AUDIT_PVAR_SESSION, AUDIT_VALUE),
    pvar_handle = WORD(AUDIT_PVAR_HANDLE, AUDIT_VALUE),
    cvar_handle = WORD(AUDIT_CVAR_HANDLE, AUDIT_VALUE),
};

#define AT(word) AS(AUDIT_AT, word)
#define EACH(word) AS(AUDIT_EACH, word)
#define PER_TARGET(word) AS(AUDIT_PER_TARGET, word)
#define PER_SOURCE(word) AS(AUDIT_PER_SOURCE, word)
#define NEW(word) AS(AUDIT_NEW, word)
#define NEW_EACH(word) AS(AUDIT_NEW_EACH, word)
#define BORROWED(word) AS(AUDIT_BORROWED, word)
#define FREE(word) AS(AUDIT_FREE, word)
#define DROP(word) AS(AUDIT_DROP, word)
#define UPDATE(word) AS(AUDIT_UPDATE, word)
#define UPDATE_EACH(word) AS(AUDIT_UPDATE_EACH, word)
#define FORTRAN(word) AS(AUDIT_FORTRAN, word)
#define ONLY(when, word) ((word) | WHEN_##when << CONDITION_SHIFT)
#define AT_ROOT(word) ONLY(ROOT, word)

#define COUNT_WORDS(...) (sizeof(uint32_t[]){__VA_ARGS__} / sizeof(uint32_t))

HAFT_INLINE audit_parameter audit_read_word(const uint32_t *words, size_t index)
{
    const uint32_t word = words[index];
    return (audit_parameter){(uint8_t)index, word & FIELD_MASK, word >> ROLE_SHIFT & FIELD_MASK,
                             word >> CONDITION_SHIFT & FIELD_MASK,
                             word >> FAMILY_SHIFT & FIELD_MASK};
}

#endif
