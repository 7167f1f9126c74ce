/* An error with no object of its own goes to the handler that MPI gives its own such errors. Debian
 * 12's MPICH claims MPI 4, and yet ignores MPI_COMM_SELF.
 * RANKS: 1
 * VARIANTS: BOTH ONLY_WORLD
 * NOT: mpich intel */
#include "check.h"

static MPI_Comm raised_on;

static void note(MPI_Comm *comm, int *code, ...) { raised_on = *comm; }

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    MPI_Datatype type, stale;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
#ifdef BOTH
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
#endif
    MPI_Errhandler_free(&handler);
    MPI_Type_dup(MPI_INT, &type);
    stale = type;
    MPI_Type_free(&type);

    MPI_Comm_size(MPI_COMM_NULL, &size);
    CHECK(raised_on == MPI_COMM_SELF || raised_on == MPI_COMM_WORLD);
    MPI_Comm mpis_choice = raised_on;
    raised_on = MPI_COMM_NULL;
    CHECK(MPI_Type_size(stale, &size) == MPI_ERR_TYPE); /* EXPECT: stale-use datatype */
    CHECK(raised_on == mpis_choice);
    return MPI_Finalize();
}
