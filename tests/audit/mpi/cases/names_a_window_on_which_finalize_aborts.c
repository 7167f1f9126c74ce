/* MPICH aborts inside MPI_Finalize when a window is open. What a callback frees in that call before
 * then is no leak. ENDS BADLY */
#include "check.h"

static MPI_Datatype freed_late;

static int close_library(MPI_Comm comm, int key, void *value, void *state)
{
    MPI_Type_free(&freed_late);
    return MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Win win;
    int key, *cell;

    MPI_Init(&argc, &argv);
    MPI_Type_contiguous(2, MPI_INT, &freed_late);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_library, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win); /* EXPECT: leak win x 2 */
    MPI_Finalize();
    abort(); /* as Open MPI does not */
}
