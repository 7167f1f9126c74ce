/* Runs MPI out of what its argument names, under the default error handler. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    MPI_Comm tidy, dropped;
    void *block;
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "memory") == 0) {
        MPI_Alloc_mem(1000, MPI_INFO_NULL, &block); /* HOLDS memory */
        MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &block);
        MPI_Abort(MPI_COMM_WORLD, 1); /* MPICH does not notice */
    }
    for (int pass = 0; pass < 5000; pass++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &tidy);
        MPI_Comm_split(tidy, 0, 0, &dropped); /* HOLDS comm */
        MPI_Comm_free(&tidy);
    }
    MPI_Finalize();
    return 0;
}
