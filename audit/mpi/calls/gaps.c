/* What the user is told of each gap. */
#include "audit/mpi/calls/gaps.h"

#include "finding/record/store.h"

static const struct {
    const char *what, *why;
} texts[] = {
    [AUDIT_GAP_NO_MEMORY] = {"some MPI objects or buffers", "haft found no memory to follow them"},
    [AUDIT_GAP_TOO_MANY_OBJECTS] = {"some requests, groups or messages",
                                    "haft had no room for more; HAFT_MAX_OBJECTS raises its limit"},
    [AUDIT_GAP_FEW_CONTEXTS] = {"uses of freed communicators and windows",
                                "so many were live that MPI might need their handles again"},
    [AUDIT_GAP_NOT_PINNED] = {"uses of some freed windows or files",
                              "haft could not keep MPI from giving their handles to new ones"},
    [AUDIT_GAP_BOUND_TO_THREADS] = {"uses of freed communicators",
                                    "those of streams or threads must be freed at once"},
    [AUDIT_GAP_FAILED_DUPLICATE] = {"a communicator from MPI_Comm_idup",
                                    "the wait for it failed, so it may or may not exist"},
    [AUDIT_GAP_TOO_DEEP] = {"parts of buffers", "a datatype is made of too many others"},
    [AUDIT_GAP_UNKNOWN_TYPE] = {"parts of buffers", "a datatype has an unknown constructor"},
    [AUDIT_GAP_TOO_INTRICATE] = {"some overlaps of buffers", "two datatypes interleave too finely"},
    [AUDIT_GAP_TOO_INTERLEAVED] = {"some overlaps of buffers",
                                   "too many pending buffers interleave irregularly"},
    [AUDIT_GAP_TOO_MANY_PENDING] = {"some buffers", "too many operations were pending"},
    [AUDIT_GAP_TOO_MUCH_HELD] = {"some buffers after their free",
                                 "MPI was still using too much freed memory to keep it all"},
    [AUDIT_GAP_UNSEEN_COMPLETION] = {"the buffers of some pending operations",
                                     "MPI could complete them where haft does not see it"},
};

void audit_note_gap(audit_gap gap)
{
    static atomic_uint noted;
    if (!(atomic_fetch_or(&noted, 1U << gap) & 1U << gap))
        haft_store_unchecked(HAFT_GAP_PARTIAL, texts[gap].what, "%s", texts[gap].why);
}
