/* After each further create and free within the quarantine that the manual states, the stale handle is
 * used while a new object lives. Past the quarantine, values come round and nothing is reported.
 * RANKS: 1 */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define THROUGHOUT(quarantine, type, create, destroy, use)                                             \
    do {                                                                                           \
        type handle, stale;                                                                        \
        create;                                                                                    \
        stale = handle;                                                                            \
        destroy;                                                                                   \
        for (int frees = 0; frees < 3 * (quarantine); frees++) {                                       \
            create;                                                                                \
            type tried = frees < (quarantine) ? stale : handle;                                        \
            CHECK(((use) != MPI_SUCCESS) == (frees < (quarantine)));                                   \
            destroy;                                                                               \
        }                                                                                          \
    } while (0)

int main(int argc, char **argv)
{
    int number, *cell, mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    THROUGHOUT(64, MPI_Comm, MPI_Comm_dup(WORLD, &handle), MPI_Comm_free(&handle), MPI_Comm_size(tried, &number)); /* EXPECT: stale-use comm x 64 */
    THROUGHOUT(64, MPI_Datatype, MPI_Type_dup(MPI_INT, &handle), MPI_Type_free(&handle), MPI_Type_size(tried, &number)); /* EXPECT: stale-use datatype x 64 */
    THROUGHOUT(256, MPI_Info, MPI_Info_create(&handle), MPI_Info_free(&handle), MPI_Info_get_nkeys(tried, &number)); /* EXPECT: stale-use info x 256 */
    THROUGHOUT(16, MPI_Win, MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &cell, &handle), MPI_Win_free(&handle), MPI_Win_fence(0, tried)); /* EXPECT: stale-use win x 16 */
    THROUGHOUT(64, MPI_File, MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &handle), MPI_File_close(&handle), MPI_File_get_amode(tried, &number)); /* EXPECT: stale-use file x 64 */

    MPI_Request request, stale;
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    stale = request;
    for (int made = 0; made < 65000; made++) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
        CHECK(request != stale);
    }
    CHECK(MPI_Wait(&stale, MPI_STATUS_IGNORE) != MPI_SUCCESS); /* EXPECT: stale-use request */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
