/* Each kind is freed, made again so that MPI would recycle the value, then used and freed through
 * a stale copy. Each misuse must reach the error handler, and must not touch the new object.
 * RANKS: 1 */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define REFUSED(call, error) CHECK((raised = 0, class_of(call) == (error) && raised == 1))

static int raised, number;

static void count_error(MPI_Comm *comm, int *code, ...) { raised++; }
static void add(void *in, void *inout, int *length, MPI_Datatype *type) {}

static void communicators_and_groups(void)
{
    MPI_Comm comm, old_comm;
    MPI_Comm_dup(WORLD, &comm);
    old_comm = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    REFUSED(MPI_Barrier(old_comm), MPI_ERR_COMM); /* EXPECT: stale-use comm */
    REFUSED(MPI_Comm_free(&old_comm), MPI_ERR_COMM); /* EXPECT: double-free comm */

    MPI_Group group, twin, old_group;
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(comm, &twin);
    old_group = group;
    MPI_Group_free(&group);
    REFUSED(MPI_Group_union(twin, old_group, &group), MPI_ERR_GROUP); /* EXPECT: stale-use group */
    REFUSED(MPI_Group_free(&old_group), MPI_ERR_GROUP); /* EXPECT: double-free group */
    MPI_Group_free(&twin);
    MPI_Comm_free(&comm);
}

static void datatypes(void)
{
    MPI_Datatype type, old, made;
    int lengths[2] = {1, 1}, zero = 0, out[2] = {0}, in[2];
    MPI_Aint places[2] = {0, 8};
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);
    old = type;
    MPI_Type_free(&type);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);

    MPI_Datatype parts[2] = {type, old};
    REFUSED(MPI_Type_create_struct(2, lengths, places, parts, &made), MPI_ERR_TYPE); /* EXPECT: stale-use datatype */
    REFUSED(MPI_Alltoallw(out, lengths, &zero, &type, in, lengths, &zero, &old, WORLD), MPI_ERR_TYPE); /* EXPECT: stale-use datatype */
    REFUSED(MPI_Gather(out, 1, type, in, 1, old, 0, WORLD), MPI_ERR_TYPE); /* EXPECT: stale-use datatype */
    REFUSED(MPI_Type_commit(&old), MPI_ERR_TYPE); /* EXPECT: stale-use datatype */
    for (int i = 0; i < 3; i++)
        REFUSED(MPI_Send(out, 1, old, 0, 0, WORLD), MPI_ERR_TYPE); /* EXPECT: stale-use datatype x 3 */
    REFUSED(MPI_Type_free(&old), MPI_ERR_TYPE); /* EXPECT: double-free datatype */
    MPI_Type_free(&type);
}

static void requests_and_messages(void)
{
    MPI_Request request, old;
    MPI_Status statuses[2];
    MPI_Irecv(&number, 1, MPI_INT, 0, 0, WORLD, &request);
    old = request;
    MPI_Send(&raised, 1, MPI_INT, 0, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(&number, 1, MPI_INT, 0, 1, WORLD, &request);
    REFUSED(MPI_Wait(&old, MPI_STATUS_IGNORE), MPI_ERR_REQUEST); /* EXPECT: stale-use request */
    REFUSED(MPI_Request_free(&old), MPI_ERR_REQUEST); /* EXPECT: double-free request */
    MPI_Request twice[2] = {request, request};
    REFUSED(MPI_Waitall(2, twice, statuses), MPI_ERR_REQUEST); /* EXPECT: double-free request */
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Send_init(&number, 1, MPI_INT, 0, 2, WORLD, &request);
    old = request;
    MPI_Request_free(&request);
    REFUSED(MPI_Start(&old), MPI_ERR_REQUEST); /* EXPECT: stale-use request */

    MPI_Message message, old_message;
    MPI_Isend(NULL, 0, MPI_INT, 0, 3, WORLD, &request);
    MPI_Mprobe(0, 3, WORLD, &message, MPI_STATUS_IGNORE);
    old_message = message;
    MPI_Mrecv(&number, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    REFUSED(MPI_Mrecv(&number, 1, MPI_INT, &old_message, statuses), MPI_ERR_REQUEST); /* EXPECT: stale-use message */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void small_objects(void)
{
    MPI_Info info, old_info;
    MPI_Info_create(&info);
    old_info = info;
    MPI_Info_free(&info);
    MPI_Info_create(&info);
    REFUSED(MPI_Info_set(old_info, "a", "b"), MPI_ERR_INFO); /* EXPECT: stale-use info */
    REFUSED(MPI_Info_free(&old_info), MPI_ERR_INFO); /* EXPECT: double-free info */
    MPI_Info_free(&info);

    MPI_Op op, old_op;
    MPI_Op_create(add, 1, &op);
    old_op = op;
    MPI_Op_free(&op);
    MPI_Op_create(add, 1, &op);
    REFUSED(MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, old_op, WORLD), MPI_ERR_OP); /* EXPECT: stale-use op */
    REFUSED(MPI_Op_free(&old_op), MPI_ERR_OP); /* EXPECT: double-free op */
    MPI_Op_free(&op);

    int key, old_key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    old_key = key;
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_delete_attr(WORLD, old_key); /* its last reference */
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    REFUSED(MPI_Comm_set_attr(WORLD, old_key, NULL), MPI_ERR_KEYVAL); /* EXPECT: stale-use keyval */
    REFUSED(MPI_Comm_free_keyval(&old_key), MPI_ERR_KEYVAL); /* EXPECT: double-free keyval */
    MPI_Comm_free_keyval(&key);

    MPI_Errhandler handler, old_handler;
    MPI_Comm_create_errhandler(count_error, &handler);
    old_handler = handler;
    MPI_Errhandler_free(&handler);
    MPI_Comm_create_errhandler(count_error, &handler);
    REFUSED(MPI_Comm_set_errhandler(WORLD, old_handler), MPI_ERR_ARG); /* EXPECT: stale-use errhandler */
    REFUSED(MPI_Errhandler_free(&old_handler), MPI_ERR_ARG); /* EXPECT: double-free errhandler */
    MPI_Errhandler_free(&handler);

    void *block, *old_block;
    MPI_Alloc_mem(64, MPI_INFO_NULL, &old_block);
    MPI_Free_mem(old_block);
    MPI_Alloc_mem(64, MPI_INFO_NULL, &block);
    REFUSED(MPI_Free_mem(old_block), MPI_ERR_BASE); /* EXPECT: double-free memory */
    MPI_Free_mem(block);
}

static void windows_and_files(void)
{
    MPI_Win win, old_win;
    int *cell;
    MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &cell, &win);
    old_win = win;
    MPI_Win_free(&win);
    MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &cell, &win);
    REFUSED(MPI_Win_fence(0, old_win), MPI_ERR_WIN); /* EXPECT: stale-use win */
    REFUSED(MPI_Win_free(&old_win), MPI_ERR_WIN); /* EXPECT: double-free win */
    MPI_Win_free(&win);

    /* Errors on files return by default. */
    MPI_File file, old_file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    old_file = file;
    MPI_File_close(&file);
    MPI_File_open(WORLD, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK(MPI_File_sync(old_file) == MPI_ERR_FILE); /* EXPECT: stale-use file */
    CHECK(MPI_File_close(&old_file) == MPI_ERR_FILE); /* EXPECT: double-free file */
    MPI_File_close(&file);
}

static void tool_objects(void)
{
    MPI_T_pvar_session session, old;
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    old = session;
    MPI_T_pvar_session_free(&session);
    MPI_T_pvar_session_create(&session);
    CHECK(MPI_T_pvar_start(old, MPI_T_PVAR_ALL_HANDLES) == MPI_T_ERR_INVALID_SESSION); /* EXPECT: stale-use pvar-session */
    CHECK(MPI_T_pvar_session_free(&old) == MPI_T_ERR_INVALID_SESSION); /* EXPECT: double-free pvar-session */
#ifndef MPI_ABI_VERSION /* there MPICH 5.0.2 crashes on that constant */
    CHECK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_SUCCESS);
#endif
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

int main(int argc, char **argv)
{
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    communicators_and_groups();
    datatypes();
    requests_and_messages();
    small_objects();
    windows_and_files();
    tool_objects();
    MPI_Finalize();
    return 0;
}
