/* Sessions, partitioned and persistent collective requests, large counts, and info objects outside
 * MPI_Init and MPI_Finalize.
 * ONLY: abi-mpich */
#include "check.h"

#if MPI_VERSION >= 4
#define WORLD MPI_COMM_WORLD

static void use_sessions(void)
{
    MPI_Session session, old;
    MPI_Group group;
    MPI_Comm comm;
    int count;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "haft", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    old = session;
    MPI_Session_finalize(&session);
    CHECK(MPI_Session_get_num_psets(old, MPI_INFO_NULL, &count) != MPI_SUCCESS); /* EXPECT: stale-use session */
}

static void use_new_requests(int rank)
{
    static int data[2];
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(data, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request); /* EXPECT: leak request x 1 */
    else
        MPI_Precv_init(data, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0)
        MPI_Pready_range(0, 1, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Request_free(&request);

    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request); /* EXPECT: leak request x 2 */
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void use_large_counts(void)
{
    MPI_Datatype large, outer, decoded;
    MPI_Count counts[1];
    MPI_Type_contiguous_c((MPI_Count)1 << 32, MPI_BYTE, &large);
    MPI_Type_contiguous_c(2, large, &outer);
    MPI_Type_get_contents_c(outer, 0, 0, 1, 1, NULL, NULL, counts, &decoded); /* EXPECT: leak datatype x 2 */
    MPI_Type_free(&large);
    MPI_Type_free(&outer);
}

int main(int argc, char **argv)
{
    MPI_Info kept, freed;
    MPI_Info_create(&kept); /* EXPECT: leak info x 2 */
    MPI_Info_create(&freed);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    use_sessions();
    use_new_requests(world_rank());
    use_large_counts();
    MPI_Finalize();
    MPI_Info_free(&freed);
    return 0;
}
#endif
