/* Partitions, persistent collectives and large counts. RUN: --buffers  NEEDS: MPI_Isend_c */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, cells[4], sums[4];
static MPI_Request request;

static void sends_partitions(void)
{
    MPI_Psend_init(cells, 4, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    cells[0]++;
    MPI_Pready(0, request);
    cells[1]++;
    MPI_Pready_range(1, 2, request);
    cells[3]++;
    MPI_Pready_list(1, (int[]){3}, request);
    MPI_Wait(&request, IGNORE);

    MPI_Start(&request); /* EXPECT: changed-while-pending buffer x 1 */
    MPI_Pready_range(0, 3, request);
    cells[2]++;
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

static void receives_partitions(void)
{
    int arrived = 0;
    MPI_Precv_init(cells, 4, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    while (!arrived)
        MPI_Parrived(request, 1, &arrived);
    MPI_Reduce_local(cells + 1, sums, 1, MPI_INT, MPI_SUM);
    MPI_Reduce_local(cells + 2, sums, 1, MPI_INT, MPI_SUM); /* EXPECT: overlap buffer x 1 */
    MPI_Wait(&request, IGNORE);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = world_rank();
    rank == 0 ? sends_partitions() : receives_partitions();

    MPI_Allreduce_init(cells, sums, 4, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 3; round++) {
        cells[0]++;
        MPI_Startall(1, &request); /* EXPECT: changed-while-pending buffer x 2 */
        cells[3] += round == 1;
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);

    MPI_Iallgatherv_c(cells, 1, MPI_INT, sums, (MPI_Count[]){1, 1}, (MPI_Aint[]){3, 0}, MPI_INT, WORLD, &request);
    MPI_Sendrecv_replace_c(sums + 1, 2, MPI_INT, !rank, 0, !rank, 0, WORLD, IGNORE);
    MPI_Sendrecv_replace_c(sums + 2, 2, MPI_INT, !rank, 0, !rank, 0, WORLD, IGNORE); /* EXPECT: overlap buffer x 2 */
    MPI_Wait(&request, IGNORE);

    int *out = calloc(1, sizeof *out);
    MPI_Isend_c(out, 1, MPI_INT, !rank, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    free(out);
    MPI_Recv_c(cells, 1, MPI_INT, !rank, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    return MPI_Finalize();
}
