/* With --heap for malloc, and always for MPI_Alloc_mem. RUN: --buffers --heap  RANKS: 1  FLAGS: -w */
#include "check.h"

#define SELF MPI_COMM_SELF
#define IGNORE MPI_STATUS_IGNORE
#define REFUSED(call) CHECK(class_of(call) == MPI_ERR_BUFFER)

static int plenty[100];

static void reaches_outside(int *ten)
{
    MPI_Datatype strided, backwards;
    MPI_Request request;
    MPI_Type_vector(3, 1, 5, MPI_INT, &strided);
    MPI_Type_vector(3, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&strided);
    MPI_Type_commit(&backwards);
    REFUSED(MPI_Send(ten, 11, MPI_INT, 0, 0, SELF)); /* EXPECT: too-small buffer x 2 */
    REFUSED(MPI_Isend(ten + 9, 2, MPI_INT, 0, 0, SELF, &request)); /* EXPECT: too-small buffer x 2 */
    REFUSED(MPI_Send_init(ten, 1, strided, 0, 0, SELF, &request)); /* EXPECT: too-small buffer x 2 */
    REFUSED(MPI_Bcast(ten + 1, 1, backwards, 0, SELF)); /* EXPECT: too-small buffer x 2 */
    REFUSED(MPI_Gatherv(plenty, 3, MPI_INT, ten, (int[]){3}, (int[]){8}, MPI_INT, 0, SELF)); /* EXPECT: too-small buffer x 2 */
    CHECK(MPI_Bcast(ten, 5, MPI_SHORT_INT, 0, SELF) == MPI_SUCCESS);
    REFUSED(MPI_Bcast(ten, 12, MPI_SHORT_INT, 0, SELF)); /* EXPECT: too-small buffer x 2 */
    MPI_Type_free(&strided);
    MPI_Type_free(&backwards);

    /* A receive gets what fits, and nothing else. */
    for (int sent = 10; sent <= 11; sent++) {
        plenty[9] = sent;
        MPI_Isend(plenty, sent, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        int code = MPI_Recv(ten, 100, MPI_INT, 0, 0, MPI_COMM_WORLD, IGNORE); /* EXPECT: too-small buffer x 4 */
        CHECK(sent == 10 ? code == MPI_SUCCESS && ten[9] == 10 : class_of(code) == MPI_ERR_TRUNCATE);
        MPI_Wait(&request, IGNORE);
    }
}

static void gets_too_much(int *ten)
{
    MPI_Win window;
    int *memory;
    MPI_Win_allocate(sizeof plenty, sizeof(int), MPI_INFO_NULL, SELF, &memory, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    REFUSED(MPI_Get(ten, 11, MPI_INT, 0, 0, 11, MPI_INT, window)); /* EXPECT: too-small buffer x 1 */
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int *ten = calloc(10, sizeof *ten);
    reaches_outside(ten);
    gets_too_much(ten);
    MPI_Recv_init(ten, 10, MPI_INT, 0, 0, SELF, &request);
    free(ten);
    REFUSED(MPI_Start(&request)); /* EXPECT: too-small buffer x 1 */
    MPI_Request_free(&request);
    REFUSED(MPI_Recv(ten, 1, MPI_INT, 0, 0, SELF, IGNORE)); /* EXPECT: too-small buffer x 1 */

    MPI_Alloc_mem(10 * sizeof *ten, MPI_INFO_NULL, &ten);
    reaches_outside(ten);
    MPI_Free_mem(ten);
    REFUSED(MPI_Send(ten + 3, 1, MPI_INT, 0, 0, SELF)); /* EXPECT: too-small buffer x 1 */

    char *large = calloc(1, 3 << 20);
    REFUSED(MPI_Send(large + (2 << 20), (1 << 20) + 1, MPI_BYTE, 0, 0, SELF)); /* EXPECT: too-small buffer x 1 */
    free(large);
    return MPI_Finalize();
}
