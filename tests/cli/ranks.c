/* An MPI program that is also linked with libhaft. Its argument says what it does wrong. */
#include <haft/haft.h>

#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "clean";
    haft_init();
    if (strcmp(mode, "both") == 0 || strcmp(mode, "local") == 0)
        (void)!haft_malloc(8, HAFT_MEM_OTHER);
    haft_finalize();
    /* Simulated hosts have no network between them. */
    if (strcmp(mode, "local") == 0)
        return 0;

    int rank;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm); /* MARK comm */
    MPI_Comm copy = comm;
    if (strcmp(mode, "clean") == 0 || strcmp(mode, "again") == 0)
        MPI_Comm_free(&comm);
    if (strcmp(mode, "again") == 0 && rank == 1)
        MPI_Comm_free(&copy); /* MARK again */
    if (strcmp(mode, "abort") == 0 && rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (strcmp(mode, "abort") == 0)
        pause();
    MPI_Finalize();
    if (strcmp(mode, "slow") == 0 && rank == 1) {
        sleep(3);
        puts("slow rank is done");
    }
    return 0;
}
