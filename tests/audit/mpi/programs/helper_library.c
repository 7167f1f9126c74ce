/* A library that duplicates three communicators and frees two. */
#include <mpi.h>

void helper(MPI_Comm comm);

void helper(MPI_Comm comm)
{
    MPI_Comm rows, columns, all;
    MPI_Comm_dup(comm, &rows);
    MPI_Comm_dup(comm, &columns); /* EXPECT: leak comm */
    MPI_Comm_dup(comm, &all);
    MPI_Comm_free(&rows);
    MPI_Comm_free(&all);
}
