/* The operation never ends. RUN: --buffers RANKS: 1
 * NEEDS WATCHPOINTS ENDS BADLY */
#include "check.h"

#include <signal.h>

int main(int argc, char **argv)
{
    int count = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Irecv(&count, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request); /* EXPECT: used-while-pending buffer */
    if (count == 0)                                                /* EXPECT: read buffer */
        raise(SIGKILL);
    MPI_Finalize();
}
