/* An exception passes through the auditor, and what the program allocates afterwards is its own.
 * RANKS: 1 RUN: --heap --buffers */
#include "check.h"

static void *volatile lost;

static void throw_it(MPI_Comm *, int *code, ...)
{
    throw *code;
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    int caught = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(throw_it, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    try {
        MPI_Send(&caught, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        caught = 1;
    }
    CHECK(caught);
    for (int i = 0; i < 100; i++)
        lost = malloc(100); /* EXPECT: leak memory */
    return MPI_Finalize();
}
