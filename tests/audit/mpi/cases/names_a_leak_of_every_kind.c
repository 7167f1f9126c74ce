/* One of each kind of object and each sort of request is left, beside one that is freed. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static void add(void *in, void *inout, int *length, MPI_Datatype *type) {}
static void on_comm_error(MPI_Comm *comm, int *code, ...) {}
static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }

static void leak_objects(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Group kept, freed;
    MPI_Info info;
    MPI_Op op;
    MPI_Errhandler handler, same;
    int key, dimensions = 2, periodic = 1;
    void *block;

    MPI_Cart_create(WORLD, 1, &dimensions, &periodic, 0, &comm); /* EXPECT: leak comm x 2 */
    MPI_Type_create_resized(MPI_INT, 0, 8, &type); /* EXPECT: leak datatype */
    MPI_Comm_get_info(comm, &info); /* EXPECT: leak info */
    MPI_Op_create(add, 1, &op); /* EXPECT: leak op */
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL); /* EXPECT: leak keyval */
    MPI_Alloc_mem(100, MPI_INFO_NULL, &block); /* EXPECT: leak memory */

    /* MPI gives both the same value, and the one that is freed is a copy. */
    MPI_Comm_group(WORLD, &freed);
    MPI_Comm_group(WORLD, &kept); /* EXPECT: leak group */
    MPI_Group copy = freed;
    MPI_Group_free(&copy);

    MPI_Comm_create_errhandler(on_comm_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_get_errhandler(comm, &same); /* EXPECT: leak errhandler */
    CHECK(same == handler);
    MPI_Errhandler_free(&handler);
}

static void leak_requests(int peer)
{
    static int out, in[4];
    MPI_Request done, lost;
    MPI_Message message;
    MPI_Win win;
    MPI_File file;
    int *cell, flag = 0;

    /* Both finish at once, and so share one value. */
    MPI_Isend(&out, 1, MPI_INT, peer, 0, WORLD, &done);
    MPI_Isend(&out, 1, MPI_INT, peer, 1, WORLD, &lost); /* EXPECT: leak request x 2 */
    MPI_Request moved = done;
    MPI_Wait(&moved, MPI_STATUS_IGNORE);
    MPI_Mprobe(peer, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, 1, MPI_INT, &message, &lost); /* EXPECT: leak request */
    while (!flag)
        MPI_Improbe(peer, 1, WORLD, &flag, &message, MPI_STATUS_IGNORE); /* EXPECT: leak message x 2 */

    MPI_Irecv(in + 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &lost); /* EXPECT: leak request */
    MPI_Recv_init(in + 2, 1, MPI_INT, peer, 9, WORLD, &lost); /* EXPECT: leak request */
    MPI_Grequest_start(query, release, cancel, NULL, &lost); /* EXPECT: leak request */
    MPI_Grequest_complete(lost);
    MPI_Ibarrier(WORLD, &lost); /* EXPECT: leak request */
    for (flag = 0; !flag;)
        MPI_Request_get_status(lost, &flag, MPI_STATUS_IGNORE);

    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &win);
    MPI_Win_lock_all(0, win);
    MPI_Rput(&out, 1, MPI_INT, peer, 0, 1, MPI_INT, win, &lost); /* EXPECT: leak request */
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);

    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file); /* EXPECT: leak file */
    MPI_File_iwrite_at(file, 4L * peer, &out, 1, MPI_INT, &lost); /* EXPECT: leak request */
}

static void leak_tool_objects(void)
{
    MPI_T_pvar_session session;
    MPI_T_cvar_handle handle;
    int provided, count, index = 0;

    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session); /* EXPECT: leak pvar-session */
    while (MPI_T_cvar_handle_alloc(index++, NULL, &handle, &count) != MPI_SUCCESS) /* EXPECT: leak cvar-handle x 2 */
        CHECK(index < 1000);
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    leak_objects();
    leak_requests(1 - world_rank());
    leak_tool_objects();
    MPI_Barrier(WORLD);
    MPI_Finalize();
    return 0;
}
