/* A freed communicator or window is recognised while many others live. RANKS: 1 */
#include "check.h"

enum { MANY = 1500 };

int main(int argc, char **argv)
{
    static MPI_Comm others[MANY];
    MPI_Comm comm, stale_comm;
    MPI_Win win, stale_win;
    void *base;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < MANY; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &others[i]);

    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    stale_comm = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    CHECK(MPI_Barrier(stale_comm) != MPI_SUCCESS); /* EXPECT: stale-use comm */

    MPI_Win_allocate(8, 1, MPI_INFO_NULL, comm, &base, &win);
    stale_win = win;
    MPI_Win_free(&win);
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, comm, &base, &win);
    CHECK(MPI_Win_fence(0, stale_win) != MPI_SUCCESS); /* EXPECT: stale-use win */

    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    for (int i = 0; i < MANY; i++)
        MPI_Comm_free(&others[i]);
    return MPI_Finalize();
}
