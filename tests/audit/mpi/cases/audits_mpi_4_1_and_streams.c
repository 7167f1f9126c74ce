/* The calls that MPI 4.1 and MPICH add. None of these frees may be put off: each gives something
 * back to the program.
 * ONLY: mpich5 mvapich */
#include "check.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD

static void poll_requests(void)
{
    int got = 0, sent = 7, done = 0, which;
    MPI_Request all[3];
    MPI_Status statuses[3];
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &all[0]);
    MPI_Isend(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &all[1]);
    all[2] = all[0];
    while (!done)
        MPI_Request_get_status_all(3, all, &done, statuses);
    CHECK(MPIX_Request_is_complete(all[0]) && got == 7);
    MPI_Waitall(2, all, statuses);
    CHECK(MPI_Request_get_status_any(3, all, &which, &done, statuses) == MPI_ERR_REQUEST); /* EXPECT: stale-use request */
}

static void buffer_sends(void)
{
    char *buffer = malloc(1000);
    MPI_Comm comm;
    MPI_Request flush;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer(comm, buffer, 1000);
    MPI_Comm_iflush_buffer(comm, &flush);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    memset(buffer, 0xff, 1000);
    CHECK(*(volatile char *)buffer);
}

static void use_a_stream(void)
{
    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Comm comm, copy;
    if (MPIX_Stream_create(MPI_INFO_NULL, &stream) != MPI_SUCCESS)
        CHECK(!"MPICH has a channel for a stream");
    MPIX_Stream_comm_create(WORLD, stream, &comm);
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    CHECK(MPIX_Stream_free(&stream) == MPI_SUCCESS);
}

static void combine(void *in, void *inout, MPI_Count count, MPI_Datatype type, void *state) {}
static void destroy(void *state) { *(int *)state = 1; }

/* SETTING: MPIR_CVAR_CH4_RESERVE_VCIS=1 */
int main(int argc, char **argv)
{
    int level, destroyed = 0;
    MPI_Op op;
    MPI_Info info;
    MPI_Datatype pair;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    poll_requests();
    buffer_sends();
    use_a_stream();
    MPIX_Op_create_x(combine, destroy, 1, &destroyed, &op);
    MPI_Op_free(&op);
    CHECK(destroyed);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    MPI_Get_hw_resource_info(&info); /* EXPECT: leak info x 2 */
    return MPI_Finalize();
}
