/* With LIBRARY, an extension of MPI that takes its handles in an array and in a struct, and looks
 * inside them. Without, a program that calls it. */
#include "check.h"

#include <stdint.h>

typedef struct batch {
    double deadline;
    MPI_Request own;
    int count;
    MPI_Request *others;
} batch;

int MPIX_Run_batch(int group_count, const MPI_Group *groups, batch *work);
int MPIX_Sum(const uint32_t *data, uint32_t *sum);

#ifdef LIBRARY
/* A proxy has kind bits that MPICH does not use, or is no address. */
static int is_mpis_own(uintptr_t handle)
{
    return sizeof(MPI_Request) == sizeof(int) ? (handle >> 26 & 15) < 12 : handle >> 56 == 0;
}

int MPIX_Run_batch(int group_count, const MPI_Group *groups, batch *work)
{
    for (int i = 0; i < group_count; i++)
        CHECK(is_mpis_own((uintptr_t)groups[i]));
    for (int i = 0; i < work->count; i++)
        CHECK(is_mpis_own((uintptr_t)work->others[i]));
    CHECK(is_mpis_own((uintptr_t)work->own));
    return MPI_Wait(&work->own, MPI_STATUS_IGNORE);
}

int MPIX_Sum(const uint32_t *data, uint32_t *sum)
{
    *sum = data[0] + data[1] + data[2] + data[3];
    return MPI_SUCCESS;
}
#else
enum {
    MANY = 300
};

int main(int argc, char **argv)
{
    static MPI_Group groups[MANY];
    static MPI_Request others[MANY];
    static MPI_Status statuses[MANY];
    static uint32_t data[4096];
    batch work = {.count = MANY, .others = others};
    MPI_Datatype type;
    MPI_Init(&argc, &argv);
    MPI_Type_dup(MPI_INT, &type); /* EXPECT: leak datatype x 1 */
    groups[0] = MPI_GROUP_EMPTY;
    for (int i = 1; i < MANY; i++)
        MPI_Comm_group(MPI_COMM_SELF, &groups[i]);
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, &others[i]);
    for (int round = 0; round < 40; round++) {
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_SELF, &work.own);
        CHECK(MPIX_Run_batch(MANY, groups, &work) == MPI_SUCCESS && work.own == MPI_REQUEST_NULL);
    }

    /* Data stay as they are, even if they come to hold the bits of a proxy. */
    uint32_t sum = 0, *const middle = data + 2048;
    for (int round = 0; round < 40; round++)
        MPIX_Sum(middle, &sum);
    middle[2] = (uint32_t)(uintptr_t)others[0];
    CHECK(MPIX_Sum(middle, &sum) == MPI_SUCCESS && sum == middle[2]);

    MPI_Waitall(MANY, others, statuses);
    for (int i = 1; i < MANY; i++)
        MPI_Group_free(&groups[i]);
    return MPI_Finalize();
}
#endif
