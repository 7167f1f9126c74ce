/* Leaks that users of MPI libraries have reported in public. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static MPI_Datatype made[5];

static void make_row(void)
{
    MPI_Type_contiguous(4, MPI_INT, &made[0]); /* EXPECT: leak datatype x 2 */
    MPI_Type_contiguous(8, MPI_INT, &made[1]);
}

static void make_column(void)
{
    MPI_Type_vector(4, 1, 4, MPI_INT, &made[2]);
    MPI_Type_vector(8, 1, 8, MPI_INT, &made[3]); /* EXPECT: leak datatype x 2 */
}

static void make_copy(void)
{
    MPI_Type_dup(MPI_INT, &made[4]); /* EXPECT: leak datatype x 2 */
}

static void send_and_forget(int rank, int frees)
{
    static int out, in;
    MPI_Request request;
    for (int i = 0; i < 1000 && rank == 0 && !frees; i++)
        MPI_Isend(&out, 1, MPI_INT, 1, 0, WORLD, &request); /* EXPECT: leak request x 1000 */
    for (int i = 0; i < 1000 && rank == 0 && frees; i++) {
        MPI_Isend(&out, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; i < 1000 && rank == 1; i++)
        MPI_Recv(&in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void decode_duplicates(void)
{
    MPI_Datatype real, derived, copy, decoded;
    MPI_Aint no_address;
    int no_integer;
    MPI_Type_create_f90_real(6, 30, &real);
    MPI_Type_dup(real, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, &no_integer, &no_address, &decoded);
    MPI_Type_free(&copy);

    MPI_Type_contiguous(2, MPI_INT, &derived);
    MPI_Type_dup(derived, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, &no_integer, &no_address, &decoded); /* EXPECT: leak datatype x 2 */
    MPI_Type_free(&copy);
    MPI_Type_free(&derived);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    make_row();
    make_column();
    make_copy();
    MPI_Type_free(&made[1]);
    MPI_Type_free(&made[2]);
    send_and_forget(world_rank(), 0);
    send_and_forget(world_rank(), 1);
    decode_duplicates();
    MPI_Finalize();
    return 0;
}
