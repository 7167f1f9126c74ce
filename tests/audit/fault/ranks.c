/* Every rank but 0 crashes at one line, after MPI has installed its own handlers. */
#include <mpi.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>

static double *volatile edge;

static void give_up(int number)
{
    MPI_Abort(MPI_COMM_WORLD, number); /* NOLINT: as PETSc's handler does */
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "plain") == 0)
        MPI_Comm_dup(MPI_COMM_WORLD, &(MPI_Comm){0});
    if (strcmp(argv[1], "aborts") == 0)
        signal(SIGSEGV, give_up);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(argv[1], "late") == 0)
        MPI_Finalize();
    if (rank && strcmp(argv[1], "inside") == 0)
        MPI_Pack(edge + 8, 8, MPI_INT, (char[32]){0}, 32, &(int){0}, MPI_COMM_SELF); /* INSIDE */
    if (rank)
        edge[3] = 1; /* WRITTEN */
    if (strcmp(argv[1], "late") != 0)
        MPI_Barrier(MPI_COMM_WORLD);
}
