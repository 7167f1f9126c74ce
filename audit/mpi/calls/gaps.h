/* The limits at which the MPI auditor checks less than it was asked to. Each is recorded in the
 * findings file when it is first reached, and the report lists it as unchecked. What is reported
 * beside such a gap is still certain. */
#ifndef HAFT_AUDIT_MPI_CALLS_GAPS_H
#define HAFT_AUDIT_MPI_CALLS_GAPS_H

#include "finding/record/store.h"

enum {
    BUFFERS_DEPTH_LIMIT = 256,      /* datatypes nested in one */
    BUFFERS_TYPE_LIMIT = 1 << 24,   /* datatypes that one is made of, repeats included */
    BUFFERS_STEP_LIMIT = 100000000, /* comparisons of parts, for two buffers: about a second */
    BUFFERS_VISIT_LIMIT = 1024,     /* pending buffers that a new one is compared with */
    BUFFERS_PENDING_LIMIT = 1 << 21,
    BUFFERS_HELD_LIMIT = 1 << 30, /* bytes whose free is put off; the last block may pass it */
};

/* Each gap is what the user is told of it: what was not checked, and why. */
#define AUDIT_GAP_NO_MEMORY "some MPI objects or buffers", "haft found no memory to follow them"
#define AUDIT_GAP_TOO_MANY_OBJECTS       \
    "some requests, groups or messages", \
        "haft had no room for more; HAFT_MAX_OBJECTS raises its limit"
#define AUDIT_GAP_FEW_CONTEXTS                 \
    "uses of freed communicators and windows", \
        "so many were live that MPI might need their handles again"
#define AUDIT_GAP_NOT_PINNED               \
    "uses of some freed windows or files", \
        "haft could not keep MPI from giving their handles to new ones"
#define AUDIT_GAP_BOUND_TO_THREADS \
    "uses of freed communicators", "those of streams or threads must be freed at once"
#define AUDIT_GAP_FAILED_DUPLICATE \
    "a communicator from MPI_Comm_idup", "the wait for it failed, so it may or may not exist"
#define AUDIT_GAP_TOO_DEEP "parts of buffers", "a datatype is made of too many others"
#define AUDIT_GAP_UNKNOWN_TYPE "parts of buffers", "a datatype has an unknown constructor"
#define AUDIT_GAP_TOO_INTRICATE "some overlaps of buffers", "two datatypes interleave too finely"
#define AUDIT_GAP_TOO_INTERLEAVED \
    "some overlaps of buffers", "too many pending buffers interleave irregularly"
#define AUDIT_GAP_TOO_MANY_PENDING "some buffers", "too many operations were pending"
#define AUDIT_GAP_TOO_MUCH_HELD \
    "some buffers after their free", "MPI was still using too much freed memory to keep it all"
#define AUDIT_GAP_UNSEEN_COMPLETION \
    "the buffers of some pending operations", "MPI could complete them where haft does not see it"

/* May be used under the auditor's locks. Keeps errno. */
#define audit_note_gap(...)                                      \
    do {                                                         \
        static atomic_bool noted;                                \
        if (haft_unlikely(!atomic_exchange(&noted, true)))       \
            haft_store_unchecked(HAFT_GAP_PARTIAL, __VA_ARGS__); \
    } while (0)

#endif
