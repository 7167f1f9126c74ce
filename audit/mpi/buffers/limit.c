/* What the user is told of a limit. */
#include "audit/mpi/buffers/limit.h"

#include "base/output.h"

#include <stdatomic.h>

void buffers_note_limit(buffers_limit limit)
{
    static const char *const texts[] = {
        [BUFFERS_TOO_DEEP] = "a datatype is made of too many others, and is checked only in part",
        [BUFFERS_UNKNOWN_TYPE] =
            "a datatype has an unknown constructor, and is checked only in part",
        [BUFFERS_NO_PROXIES] = "this MPI could complete an operation unseen, so none is followed",
        [BUFFERS_TOO_INTRICATE] = "two datatypes interleave too finely to be compared",
        [BUFFERS_TOO_INTERLEAVED] =
            "too many pending buffers interleave irregularly, so an overlap may be missed",
        [BUFFERS_TOO_MANY] = "too many operations are pending, so further ones are not followed",
        [BUFFERS_TOO_MUCH_HELD] =
            "too much freed memory is still in use by MPI, so further frees are not put off",
    };
    static atomic_uint noted;
    if (!(atomic_fetch_or(&noted, 1U << limit) & 1U << limit))
        haft_print_line("--buffers: %s", texts[limit]);
}
