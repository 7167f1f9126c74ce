/* Calls from the program's callbacks are the program's, inside MPI_Finalize too. RANKS: 1 */
#include "check.h"

static MPI_Datatype stale;

static int copy_state(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag)
{
    MPI_Info info;
    MPI_Info_create(&info); /* EXPECT: leak info x 1 */
    return *flag = 1, MPI_SUCCESS;
}

static int close_state(MPI_Comm comm, int key, void *value, void *state)
{
    int size;
    CHECK(MPI_Type_size(stale, &size) != MPI_SUCCESS); /* EXPECT: stale-use datatype x 2 */
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    MPI_Datatype type;
    MPI_Comm copy;
    int key;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &type);
    stale = type;
    MPI_Type_free(&type);
    MPI_Comm_create_keyval(copy_state, close_state, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
    MPI_Finalize();
    return 0;
}
