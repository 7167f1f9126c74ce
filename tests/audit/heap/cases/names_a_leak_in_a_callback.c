/* A callback's allocations are the program's, and MPI's own are not leaks. RUN: --heap */
#include "check.h"

static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *copied)
{
    *(volatile char *)malloc(300) = 1; /* EXPECT: leak memory x 2 */
    *copied = 0;
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int key;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_keyval(copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_free(&comm);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
    return MPI_Finalize();
}
