/* Leaks one of MPICH's objects and, apart from it, one of its blocks. */
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI_Group group;
    void *block;
    MPI_Init(&argc, &argv);
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    MPI_Alloc_mem(100, MPI_INFO_NULL, &block);
    return MPI_Finalize();
}
