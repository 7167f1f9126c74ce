/* Loaded late, and alone in needing MPI. Built twice, with code that differs only in its lines. */
#include <mpi.h>
#include <stddef.h>

void plugin(int is_last);

void plugin(int is_last)
{
    MPI_Datatype type;
    int started;
    MPI_Initialized(&started);
    if (!started)
        MPI_Init(NULL, NULL);
#ifdef FIRST
    MPI_Type_dup(MPI_INT, &type); /* EXPECT: leak datatype x 1 */
#else
    MPI_Type_dup(MPI_INT, &type); /* EXPECT: leak datatype x 1 */
#endif
    if (is_last)
        MPI_Finalize();
}
