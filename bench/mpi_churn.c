/* Times a loop that creates and releases requests, a datatype and two groups; argv[1] is the count.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, out[4] = {1, 2, 3, 4}, in[4];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long iterations = argc > 1 ? atol(argv[1]) : 100000;
    if (iterations < 1) {
        if (rank == 0)
            fprintf(stderr, "usage: %s [iterations >= 1]\n", argv[0]);
        MPI_Finalize();
        return 2;
    }

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < iterations; i++) {
        MPI_Request req[2];
        MPI_Status statuses[2];
        MPI_Datatype type;
        MPI_Group world, self;

        MPI_Irecv(in, 4, MPI_INT, rank, 0, MPI_COMM_WORLD, &req[0]);
        MPI_Isend(out, 4, MPI_INT, rank, 0, MPI_COMM_WORLD, &req[1]);
        MPI_Waitall(2, req, statuses);

        MPI_Type_contiguous(4, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Type_free(&type);

        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_incl(world, 1, &rank, &self);
        MPI_Group_free(&self);
        MPI_Group_free(&world);
    }
    double seconds = MPI_Wtime() - start;

    if (rank == 0)
        printf("APP: %.1f ns/iter\n", 1e9 * seconds / (double)iterations);
    MPI_Finalize();
    return 0;
}
