/* With LIBRARY, an extension of MPI that looks inside handles, as a vendor's may.
 * Without, a program that loads the library in its first argument, and with a second calls it. */
#include "check.h"

#include <dlfcn.h>
#include <stdint.h>

typedef double finish(int count, MPI_Request *requests, MPI_Group group, double factor);

#ifdef LIBRARY
/* A proxy has kind bits that MPICH does not use, or is no address. */
static int is_mpis_own(uintptr_t handle)
{
    return sizeof(MPI_Request) == sizeof(int) ? (handle >> 26 & 15) < 12 : handle >> 56 == 0;
}

finish MPIX_Finish;
double MPIX_Finish(int count, MPI_Request *requests, MPI_Group group, double factor)
{
    for (int i = 0; i < count; i++)
        CHECK(is_mpis_own((uintptr_t)requests[i]));
    CHECK(is_mpis_own((uintptr_t)group));
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    return 1.5 * factor;
}
#else
int main(int argc, char **argv)
{
    static int sent[100], got[100];
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL}, stale;
    MPI_Status statuses[3];
    MPI_Group group;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    void *library = dlopen(argv[1], RTLD_NOW);
    CHECK(library);

    MPI_Isend(sent, 100, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]); /* EXPECT: changed-while-pending buffer */
    sent[0] = 1;
    MPI_Recv(got, 100, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Irecv(got, 100, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Isend(sent, 100, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[2]);
    stale = requests[2];
    if (argc > 2) {
        CHECK(((finish *)dlsym(library, "MPIX_Finish"))(3, requests, group, 3) == 4.5);
        CHECK(requests[0] == MPI_REQUEST_NULL && requests[2] == stale && got[0] == 1);
        MPI_Sendrecv_replace(got, 100, MPI_INT, 0, 1, 0, 1, MPI_COMM_SELF, statuses);
    }
    MPI_Waitall(3, requests, statuses);
    MPI_Wait(&stale, MPI_STATUS_IGNORE); /* EXPECT: stale-use request */
    MPI_Group_free(&group);
    return MPI_Finalize();
}
#endif
