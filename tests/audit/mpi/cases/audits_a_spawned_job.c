/* Parent and child both have rank 0, and disconnect while a freed duplicate would be held back.
 * RANKS: 1 SETTING: OMPI_MCA_btl=self,tcp
 * ONLY: abi-openmpi */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Info info;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_create(&info); /* EXPECT: leak info x 1 */
    } else {
        MPI_Info_create(&info); /* EXPECT: leak info x 1 */
    }
    MPI_Comm copy;
    MPI_Comm_dup(other, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
