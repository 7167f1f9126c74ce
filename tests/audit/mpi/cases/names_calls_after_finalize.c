/* Each late free is named where it is, and its object is no leak. What is never freed still is.
 * The last call is one that MPI aborts on.
 * RANKS: 1
 * ENDS BADLY */
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Comm comm, used;
    MPI_Datatype type, forgotten;
    MPI_Group group;
    MPI_Request request;
    void *block;
    int number;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &used);
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_dup(MPI_INT, &forgotten); /* EXPECT: leak datatype x 1 */
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    MPI_Send_init(&number, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    MPI_Alloc_mem(100, MPI_INFO_NULL, &block);
    MPI_Comm_size(used, &number);
    MPI_Finalize();

    MPI_Finalized(&number);
    MPI_Comm_free(&comm); /* EXPECT: after-finalize comm x 1 */
    MPI_Type_free(&type); /* EXPECT: after-finalize datatype x 1 */
    MPI_Group_free(&group); /* EXPECT: after-finalize group x 1 */
    MPI_Request_free(&request); /* EXPECT: after-finalize request x 1 */
    MPI_Free_mem(block); /* EXPECT: after-finalize memory x 1 */
    CHECK(comm == MPI_COMM_NULL && request == MPI_REQUEST_NULL);
    MPI_Send(&number, 1, MPI_INT, MPI_PROC_NULL, 0, used); /* EXPECT: after-finalize comm x 1 */
    return 1;
}
