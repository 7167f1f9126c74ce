/* For each kind of handle: frees an object, creates another that would take its slot, and frees
 * the first again. That must fail, and leave the second object alone. */
#include <mpi.h>
#include <stdio.h>

static void combine(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)count, (void)type;
}

static void ignore(MPI_Comm *comm, int *error, ...)
{
    (void)comm, (void)error;
}

static int failures;

/* In MPICH every handle is an int. */
#define FREE_TWICE(create, release)                                            \
    do {                                                                       \
        int made;                                                              \
        create;                                                                \
        int stale = made;                                                      \
        release(&made);                                                        \
        create;                                                                \
        if (release(&stale) == MPI_SUCCESS || release(&made) != MPI_SUCCESS) { \
            printf("%s took a stale handle\n", #release);                      \
            failures++;                                                        \
        }                                                                      \
    } while (0)

int main(int argc, char **argv)
{
    const int first = 0;
    int buffer = 0;
    MPI_Group world;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &world);

    FREE_TWICE(MPI_Comm_dup(MPI_COMM_SELF, &made), MPI_Comm_free);
    FREE_TWICE(MPI_Group_incl(world, 1, &first, &made), MPI_Group_free);
    FREE_TWICE(MPI_Type_contiguous(2, MPI_INT, &made), MPI_Type_free);
    FREE_TWICE(MPI_Comm_create_errhandler(ignore, &made), MPI_Errhandler_free);
    FREE_TWICE(MPI_Op_create(combine, 1, &made), MPI_Op_free);
    FREE_TWICE(MPI_Info_create(&made), MPI_Info_free);
    FREE_TWICE(MPI_Win_create(&buffer, sizeof buffer, 1, MPI_INFO_NULL, MPI_COMM_SELF, &made),
               MPI_Win_free);
    FREE_TWICE(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &made, NULL),
               MPI_Comm_free_keyval);
    FREE_TWICE(MPI_Recv_init(&buffer, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &made), MPI_Request_free);

    MPI_Group_free(&world);
    MPI_Finalize();
    return failures;
}
