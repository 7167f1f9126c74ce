/* A child that exits has copies of its parent's records, and has leaked nothing. RANKS: 1
 * SETTING: OMPI_MCA_mpi_warn_on_fork=0 */
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Datatype type;
    int status;
    MPI_Init(&argc, &argv);
    MPI_Type_dup(MPI_INT, &type);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(waitpid(child, &status, 0) == child && system("true") == 0);
    MPI_Type_free(&type);
    MPI_Finalize();
    return 0;
}
