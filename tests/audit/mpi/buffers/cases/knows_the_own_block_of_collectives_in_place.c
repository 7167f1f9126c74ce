/* With MPI_IN_PLACE, a gather or scatter leaves the root's own block alone, and an all-gather only
 * reads it. The other blocks are still in use. RUN: --buffers */
#include "check.h"

static int all[8], mine[4], spare[4], rank;
static const int counts[] = {4, 4}, places[] = {0, 4};

static void send_own_block(void)
{
    MPI_Sendrecv(&all[4 * rank], 4, MPI_INT, 0, 0, spare, 4, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void write_own_block(void)
{
    spare[0]++;
    MPI_Sendrecv(spare, 4, MPI_INT, 0, 0, &all[4 * rank], 4, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);
    for (int root = 0; root < 2; root++) {
        void *own = rank == root ? MPI_IN_PLACE : mine;
        for (int form = 0; form < 4; form++) {
            if (form == 0)
                MPI_Iscatter(all, 4, MPI_INT, own, 4, MPI_INT, root, world, &request);
            else if (form == 1)
                MPI_Iscatterv(all, counts, places, MPI_INT, own, 4, MPI_INT, root, world, &request);
            else if (form == 2)
                MPI_Igather(own, 4, MPI_INT, all, 4, MPI_INT, root, world, &request);
            else
                MPI_Igatherv(own, 4, MPI_INT, all, counts, places, MPI_INT, root, world, &request);
            write_own_block();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_INT, all, 4, MPI_INT, world, &request);
    send_own_block();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_INT, all, counts, places, MPI_INT, world, &request);
    send_own_block();
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_INT, all, 4, MPI_INT, world, &request); /* EXPECT: changed-while-pending buffer x 2 */
    all[4 * rank]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Iscatter(all, 4, MPI_INT, rank ? (void *)mine : MPI_IN_PLACE, 4, MPI_INT, 0, world, &request); /* EXPECT: changed-while-pending buffer x 1 */
    all[4]++;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
