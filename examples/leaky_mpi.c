/* Heat on a ring of ranks, with three mistakes that MPI lets pass in silence.
 *
 *     mpicc -g -o leaky_mpi leaky_mpi.c
 *     haft run -- mpiexec -n 2 ./leaky_mpi
 */
#include <mpi.h>
#include <stdio.h>

enum {
    CELLS = 1000,
    STEPS = 100
};

static double heat[CELLS + 2]; /* with a neighbour's cell at each end */

/* Makes its datatype at every step, and never frees it. */
static void exchange_edges(MPI_Comm ring)
{
    int left, right;
    MPI_Datatype edge;
    MPI_Request requests[4];
    MPI_Status statuses[4];

    MPI_Cart_shift(ring, 0, 1, &left, &right);
    MPI_Type_contiguous(1, MPI_DOUBLE, &edge); /* EXPECT: leak datatype */
    MPI_Type_commit(&edge);
    MPI_Irecv(&heat[0], 1, edge, left, 0, ring, &requests[0]);
    MPI_Irecv(&heat[CELLS + 1], 1, edge, right, 1, ring, &requests[1]);
    MPI_Isend(&heat[CELLS], 1, edge, right, 0, ring, &requests[2]);
    MPI_Isend(&heat[1], 1, edge, left, 1, ring, &requests[3]); /* EXPECT: leak request */
    MPI_Waitall(3, requests, statuses);                        /* one too few */
}

static double diffuse(void)
{
    double before = heat[0], total = 0;
    for (int i = 1; i <= CELLS; i++) {
        double here = heat[i];
        total += heat[i] = (before + 2 * here + heat[i + 1]) / 4;
        before = here;
    }
    return total;
}

int main(int argc, char **argv)
{
    int rank, size, periodic = 1;
    double mine = 0, total;
    MPI_Comm ring;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring); /* EXPECT: leak comm */
    MPI_Comm_rank(ring, &rank);
    heat[1] = rank == 0 ? 1000 : 0;
    for (int step = 0; step < STEPS; step++) {
        exchange_edges(ring);
        mine = diffuse();
    }
    MPI_Reduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, 0, ring);
    if (rank == 0)
        printf("total heat after %d steps: %.1f\n", STEPS, total);
    MPI_Finalize();
    return 0;
}
