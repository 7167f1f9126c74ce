/* A free that was put off is made when MPI ends, and so is no leak.
 * RUN: --buffers --heap  RANKS: 1  ONLY: mpich5 mvapich */
#include "check.h"

int main(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    /* Several, since MPI may still have a pointer to the last. */
    for (int i = 0; i < 5; i++) {
        int in, *out = calloc(1, sizeof *out);
        MPI_Isend(out, 1, MPI_INT, 0, 0, comm, &request); /* EXPECT: freed-while-pending buffer x 5 */
        free(out);
        MPI_Request_free(&request);
        MPI_Recv(&in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
