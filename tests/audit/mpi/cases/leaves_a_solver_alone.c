/* Heat on a ring, as applications write it: a Cartesian communicator, persistent halo requests, a
 * neighbourhood collective, long request arrays, and a checkpoint through a file view. */
#include "check.h"

enum { CELLS = 64, STEPS = 20, MANY = 100 };

static void checkpoint(MPI_Comm ring, int rank, double *field)
{
    MPI_Datatype part, element, view;
    MPI_File file;
    MPI_Info hints;
    MPI_Group group;
    MPI_Request request;
    MPI_Offset start;
    char representation[MPI_MAX_DATAREP_STRING];
    double back[CELLS];

    MPI_Type_create_subarray(1, (int[]){2 * CELLS}, (int[]){CELLS}, (int[]){rank * CELLS},
                             MPI_ORDER_C, MPI_DOUBLE, &part);
    MPI_Type_commit(&part);
    MPI_File_open(ring, "field", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_DOUBLE, part, "native", MPI_INFO_NULL);
    MPI_Type_free(&part);
    MPI_File_write_all(file, field, CELLS, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_File_iread_at(file, 0, back, CELLS, MPI_DOUBLE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(back[CELLS - 1] == field[CELLS - 1]);
    MPI_File_get_view(file, &start, &element, &view, representation);
    MPI_Type_free(&view);
    MPI_File_get_info(file, &hints);
    MPI_Info_free(&hints);
    MPI_File_get_group(file, &group);
    MPI_Group_free(&group);
    MPI_File_close(&file);
}

static void gossip(MPI_Comm ring, int rank)
{
    static int out[MANY], in[MANY], done[2 * MANY];
    static MPI_Status statuses[2 * MANY];
    MPI_Request requests[2 * MANY];
    for (int i = 0; i < MANY; i++) {
        out[i] = i;
        MPI_Irecv(&in[i], 1, MPI_INT, 1 - rank, i, ring, &requests[i]);
        MPI_Isend(&out[i], 1, MPI_INT, 1 - rank, i, ring, &requests[MANY + i]);
    }
    int count;
    MPI_Waitany(2 * MANY, requests, &count, MPI_STATUS_IGNORE);
    do
        MPI_Testsome(2 * MANY, requests, &count, done, statuses);
    while (count != MPI_UNDEFINED);
    CHECK(in[MANY - 1] == MANY - 1 && requests[0] == MPI_REQUEST_NULL);

    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    MPI_Aint places[2] = {0, sizeof(int)};
    MPI_Neighbor_alltoallw(out, (int[]){1, 1}, places, types, in, (int[]){1, 1}, places, types, ring);
    CHECK(in[0] + in[1] == 1);
}

int main(int argc, char **argv)
{
    MPI_Comm ring;
    MPI_Request halo[4];
    MPI_Status statuses[4];
    double *field, next[CELLS], total = 0;

    MPI_Init(&argc, &argv);
    int rank = world_rank(), peer = 1 - rank;
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){1}, 0, &ring);
    MPI_Alloc_mem((CELLS + 2) * sizeof(double), MPI_INFO_NULL, &field);
    for (int i = 0; i < CELLS + 2; i++)
        field[i] = rank * i;
    MPI_Recv_init(&field[0], 1, MPI_DOUBLE, peer, 0, ring, &halo[0]);
    MPI_Recv_init(&field[CELLS + 1], 1, MPI_DOUBLE, peer, 1, ring, &halo[1]);
    MPI_Send_init(&field[CELLS], 1, MPI_DOUBLE, peer, 0, ring, &halo[2]);
    MPI_Send_init(&field[1], 1, MPI_DOUBLE, peer, 1, ring, &halo[3]);
    for (int step = 0; step < STEPS; step++) {
        MPI_Startall(4, halo);
        MPI_Waitall(4, halo, statuses);
        for (int i = 0; i < CELLS; i++)
            next[i] = (field[i] + 2 * field[i + 1] + field[i + 2]) / 4;
        for (int i = 0; i < CELLS; i++)
            total += field[i + 1] = next[i];
        if (step % 10 == 0)
            checkpoint(ring, rank, field + 1);
    }
    gossip(ring, rank);
    for (int i = 0; i < 4; i++)
        MPI_Request_free(&halo[i]);
    MPI_Free_mem(field);
    MPI_Comm_free(&ring);
    MPI_Finalize();
    if (rank == 0)
        printf("%.12f\n", total);
    return 0;
}
