/* A small solver of the usual shape, for tools that need a rebuild. Each step takes a new grid and
 * the buffers of a halo, exchanges the halo, and relaxes the grid. It prints a checksum. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIDE = 256,
    STEPS = 10000,
};

typedef double row[SIDE];

static void exchange(row *grid, int above, int below)
{
    row *const edges = malloc(2 * sizeof(row));
    memcpy(edges[0], grid[1], sizeof(row));
    memcpy(edges[1], grid[SIDE - 2], sizeof(row));
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(grid[SIDE - 1], SIDE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(grid[0], SIDE, MPI_DOUBLE, above, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(edges[0], SIDE, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(edges[1], SIDE, MPI_DOUBLE, below, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    free(edges);
}

static row *relaxed(row *old)
{
    row *const new = malloc(SIDE * sizeof(row));
    for (int i = 1; i < SIDE - 1; i++) {
        new[i][0] = new[i][SIDE - 1] = 1;
        for (int j = 1; j < SIDE - 1; j++)
            new[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
    }
    return new;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    row *grid = calloc(SIDE, sizeof(row));
    for (int step = 0; step < STEPS; step++) {
        exchange(grid, (rank + size - 1) % size, (rank + 1) % size);
        row *const next = relaxed(grid);
        free(grid);
        grid = next;
    }
    printf("%.12g\n", grid[SIDE / 2][SIDE / 2]);
    free(grid);
    MPI_Finalize();
    return 0;
}
