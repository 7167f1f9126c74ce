/* Without MPI_COMM_SELF, an error with no object goes to the initial handler, which is fatal.
 * RANKS: 1
 * NEEDS: MPI_Session
 * ENDS BADLY */
#include "check.h"

int main(void)
{
    MPI_Session session;
    MPI_Group group, stale;
    int size;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    stale = group;
    MPI_Group_free(&group);
    MPI_Group_size(stale, &size); /* EXPECT: stale-use group */
    return MPI_Session_finalize(&session);
}
