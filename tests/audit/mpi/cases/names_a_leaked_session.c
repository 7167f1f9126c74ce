/* With a session open, MPICH never takes leave of its launcher, which then kills the other ranks
 * as soon as one exits. So this runs without one.
 * RANKS: 0
 * ONLY: abi-mpich */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
#if MPI_VERSION >= 4
    MPI_Session kept;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &kept); /* EXPECT: leak session x 1 */
#endif
    MPI_Finalize();
    return 0;
}
