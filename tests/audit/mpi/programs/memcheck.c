/* Errors of the program's own, close to MPI, that the suppressions must not hide. */
#include <mpi.h>
#include <stdlib.h>

static int close_library(MPI_Comm comm, int key, void *value, void *state)
{
    *(void *volatile *)value = malloc(24); /* EXPECT: leak memory */
    *(void *volatile *)value = NULL;
    return MPI_SUCCESS;
}

int main(int argc, char **argv)
{
    static void *slot;
    MPI_Datatype type;
    int key;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_library, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &slot);
    MPI_Comm_free_keyval(&key);
    int *small = malloc(sizeof *small);
    MPI_Comm_size(MPI_COMM_WORLD, small + 1); /* EXPECT: invalid-write memory */
    free(small);
    volatile char *block;
    MPI_Alloc_mem(10, MPI_INFO_NULL, &block);
    slot = (void *)(size_t)block[10]; /* EXPECT: invalid-read memory */
    MPI_Free_mem((void *)block);
    block[0] = 1; /* EXPECT: invalid-write memory */
    MPI_Type_contiguous(2, MPI_INT, &type); /* EXPECT: leak datatype */
    MPI_Finalize();
    return 0;
}
