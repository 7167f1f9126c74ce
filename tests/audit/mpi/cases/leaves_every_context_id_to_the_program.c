/* What is held back must not lower the number of communicators that can live. RANKS: 1
 * ONLY: abi-mpich */
#include "check.h"

enum { NEARLY_ALL = 2040 };

int main(int argc, char **argv)
{
    static MPI_Comm comms[NEARLY_ALL];
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < NEARLY_ALL; i++)
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Comm_get_errhandler(comms[NEARLY_ALL - 1], &handler);
        CHECK(handler == MPI_ERRORS_ARE_FATAL);
        MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
        CHECK(handler == MPI_ERRORS_ARE_FATAL);
        for (int i = 0; i < NEARLY_ALL; i++)
            MPI_Comm_free(&comms[i]);
    }
    MPI_Finalize();
    return 0;
}
