/* Uses an MPI in which TESTSOME and DISCONNECT are the new names of two functions. */
#include "check.h"

#include <dlfcn.h>

int DISCONNECT(MPI_Comm *comm);

int main(int argc, char **argv)
{
    int got = 0, sent = 7, done = 0, which;
    MPI_Request request, both[2];
    MPI_Status statuses[2];
    MPI_Group group, twin;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Type_dup(MPI_INT, &type); /* EXPECT: leak datatype x 1 */
    MPI_Comm_group(MPI_COMM_WORLD, &twin);
    MPI_Comm_group(MPI_COMM_WORLD, &group); /* EXPECT: leak group x 1 */
    MPI_Group_free(&twin);
    MPI_Irecv(&got, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &both[0]);
    MPI_Isend(&sent, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &both[1]);
    MPI_Waitall(2, both, statuses);
    if (argc > 1) {
        MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, &request); /* UNUSED */
        return MPI_Finalize();
    }

    /* It is looked up only when the request is already there. */
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    int (*testsome)(int, MPI_Request *, int *, int *, MPI_Status *) = dlsym(RTLD_DEFAULT, TESTSOME);
    sent = 8;
    MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    while (!done)
        CHECK(testsome(1, &request, &done, &which, statuses) == MPI_SUCCESS);
    CHECK(got == 8 && request == MPI_REQUEST_NULL);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK(DISCONNECT(&comm) == MPI_SUCCESS && comm == MPI_COMM_NULL);
    return MPI_Finalize();
}
