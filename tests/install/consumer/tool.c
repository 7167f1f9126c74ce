/* A user's program on the two optional libraries. MPICH has MPI_T functions too, so it asks for a
 * variable that only haft's know. */
#include <haft/mpir.h>

#include <mpi.h>

int main(void)
{
    int provided, index;
    return haft_mpir_being_debugged() ||
           MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) != MPI_SUCCESS ||
           MPI_T_cvar_get_index("HAFT_TRACE", &index) != MPI_SUCCESS ||
           MPI_T_finalize() != MPI_SUCCESS;
}
