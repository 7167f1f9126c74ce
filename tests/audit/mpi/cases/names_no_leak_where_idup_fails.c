/* MPI_Comm_idup gives its handle at once, and may then fail in the wait.
 * ONLY: abi-mpich
 * NOT: intel */
#include "check.h"

enum { MORE_THAN_MPICH_HAS = 4096 };

int main(int argc, char **argv)
{
    static MPI_Comm comms[MORE_THAN_MPICH_HAS];
    MPI_Request request;
    MPI_Status status;
    int made = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (;; made++) {
        CHECK(made < MORE_THAN_MPICH_HAS);
        MPI_Comm_idup(MPI_COMM_WORLD, &comms[made], &request); /* EXPECT: exhaustion comm */
        if (MPI_Wait(&request, &status) != MPI_SUCCESS)
            break;
    }
    MPI_Comm_idup(MPI_COMM_WORLD, &comms[made], &request);
    CHECK(MPI_Waitall(1, &request, &status) != MPI_SUCCESS);
    while (made > 0)
        MPI_Comm_free(&comms[--made]);

    MPI_Comm_idup(MPI_COMM_WORLD, &comms[0], &request); /* EXPECT: leak comm x 2 */
    CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS);
    MPI_Finalize();
    return 0;
}
