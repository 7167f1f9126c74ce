/* Frees the request of a large send before it completes, which is legal. */
#include <mpi.h>

enum {
    N = 1 << 15 /* past the eager limit, yet sent in one step */
};
static int out[N], in[N];

int main(int argc, char **argv)
{
    MPI_Request request;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Isend(out, N, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, N, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
