/* Makes one misuse, holds a communicator, and ends in the way that its argument names. Rank 1 makes
 * the misuse and then waits, so that only the launcher ends it. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Comm held;
    MPI_Datatype type, stale;
    int rank, size;
    const char *ending = argv[1];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &held); /* EXPECT: unfinished comm x 2 */
    MPI_Type_contiguous(2, MPI_INT, &type);
    stale = type;
    MPI_Type_free(&type);
    if (strcmp(ending, "fatal-handler") != 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    }
    MPI_Barrier(held);
    if (rank == 1)
        MPI_Type_size(stale, &size); /* EXPECT: stale-use datatype x 1 */
    MPI_Barrier(held);

    if (strcmp(ending, "no-finalize") == 0)
        return 0;
    if (rank == 0 && strcmp(ending, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (rank == 0 && strcmp(ending, "exit") == 0)
        exit(5);
    if (rank == 0 && strcmp(ending, "crash") == 0)
        raise(SIGSEGV);
    if (rank == 0 && strcmp(ending, "term") == 0)
        raise(SIGTERM);
    if (rank == 0 && strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    alarm(20); /* now and then, the launcher of MPICH 5.0.2 overlooks that a rank has ended */
    for (;;)
        pause();
}
