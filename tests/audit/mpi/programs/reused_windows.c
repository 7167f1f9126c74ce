/* Makes and frees two windows in a row. With an argument it does so in a way in which haft cannot
 * keep the first one's handle from the second: with threads under MPICH, and by Fortran's handles
 * under Open MPI. */
#include "check.h"

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    for (int i = 0; i < 2; i++) {
        void *memory;
        MPI_Win window;
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
        if (argc > 1)
            CHECK(MPI_Win_f2c(MPI_Win_c2f(window)) == window);
        MPI_Win_free(&window);
    }
    return MPI_Finalize();
}
