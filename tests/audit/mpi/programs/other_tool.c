/* A profiler of the usual sort, linked as a shared library. */
#include <mpi.h>
#include <stdio.h>

static int duplicates;

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    duplicates++;
    return PMPI_Comm_dup(comm, newcomm);
}

int MPI_Finalize(void)
{
    printf("the tool saw %d duplicates\n", duplicates);
    return PMPI_Finalize();
}
