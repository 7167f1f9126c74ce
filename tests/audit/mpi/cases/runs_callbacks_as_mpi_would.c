/* Legal programs whose callbacks would show a free that was put off, or that use what only looks
 * stale. Optimised, so that a callback's last call is a jump. FLAGS: -O2 */
#include "check.h"

#include <string.h>

#define WORLD MPI_COMM_WORLD

static char events[64];
static int failures_left;

static void note(const char *event) { strncat(events, event, sizeof events - strlen(events) - 1); }

static int note_comm(MPI_Comm comm, int key, void *value, void *state)
{
    int size;
    MPI_Comm_size(comm, &size);
    note(value);
    return failures_left-- > 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static int note_type(MPI_Datatype type, int key, void *value, void *state) { return note(value), 0; }
static int note_win(MPI_Win win, int key, void *value, void *state)
{
    char name[MPI_MAX_OBJECT_NAME];
    note(value);
    return MPI_Win_get_name(win, name, &key);
}

static void deletes_attributes_in_the_free(void)
{
    MPI_Comm comm, copy;
    int copied, not_copied, flag;
    char *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_comm, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_comm, &not_copied, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, copied, "a");
    MPI_Comm_set_attr(comm, not_copied, "b");
    MPI_Comm_dup(comm, &copy);

    /* A freed keyval lives as long as its attributes. */
    int saved = copied;
    MPI_Comm_free_keyval(&copied);
    MPI_Comm_free_keyval(&not_copied);
    MPI_Comm_get_attr(comm, saved, &value, &flag);
    CHECK(flag && *value == 'a');
    MPI_Comm_free(&comm);
    CHECK(strcmp(events, "ba") == 0);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
#ifdef OPEN_MPI
    failures_left = 1;
    CHECK(MPI_Comm_free(&copy) != MPI_SUCCESS && copy != MPI_COMM_NULL);
#else /* MPICH cannot free a communicator after a callback has failed */
    note("a");
#endif
    CHECK(MPI_Comm_free(&copy) == MPI_SUCCESS && strcmp(events, "baaa") == 0);

    MPI_Datatype type;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, note_type, &copied, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, copied, "t");
    MPI_Type_free(&type);
    MPI_Type_free_keyval(&copied);
    CHECK(strcmp(events, "baaat") == 0);

    /* Nothing that takes a freed window's place may copy this attribute. */
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_comm, &saved, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, saved, "s");
    MPI_Comm_free_keyval(&saved);
    MPI_Win win;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_win, &copied, NULL);
    MPI_Win_allocate(4, 4, MPI_INFO_NULL, WORLD, &value, &win);
    MPI_Win_set_attr(win, copied, "w");
    MPI_Win_free_keyval(&copied);
    MPI_Win_free(&win);
    CHECK(strcmp(events, "baaatw") == 0);
}

/* The way that libraries keep a private communicator beside the caller's. */
static int free_inner(MPI_Comm comm, int key, void *inner, void *state) { return MPI_Comm_free(inner); }
static int free_group(MPI_Comm comm, int key, void *group, void *state) { return MPI_Group_free(group); }
static int close_file(MPI_Comm comm, int key, void *file, void *state) { return MPI_File_close(file); }

static void frees_in_a_callbacks_last_call(void)
{
    static MPI_Comm outer, inner;
    static MPI_Group group;
    static MPI_File file;
    MPI_Comm_delete_attr_function *callbacks[] = {free_inner, free_group, close_file};
    void *objects[] = {&inner, &group, &file};
    MPI_Comm_dup(WORLD, &outer);
    MPI_Comm_dup(WORLD, &inner);
    MPI_Comm_group(WORLD, &group);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int i = 0, key; i < 3; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callbacks[i], &key, NULL);
        MPI_Comm_set_attr(outer, key, objects[i]);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Comm_free(&outer);
    CHECK(inner == MPI_COMM_NULL && group == MPI_GROUP_NULL && file == MPI_FILE_NULL);
}

static void sum(void *in, void *inout, int *length, MPI_Datatype *type)
{
    int bytes;
    MPI_Type_size(*type, &bytes);
    for (size_t i = 0; i < (size_t)*length * (size_t)bytes / sizeof(int); i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void gives_a_pending_reduction_its_freed_datatype(void)
{
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    int mine[2] = {1, 2}, total[2];
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(sum, 1, &op);
    MPI_Iallreduce(mine, total, 1, pair, op, WORLD, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(total[0] == 2 && total[1] == 4);
}

static int query(void *state, MPI_Status *status) { return MPI_Status_set_cancelled(status, 0); }
static int release(void *state) { return MPI_Request_free(state); }
static int cancel(void *state, int complete) { return MPI_SUCCESS; }

static void completes_a_generalized_request_after_its_free(void)
{
    static MPI_Request inner;
    MPI_Request request, copy;
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &inner);
    MPI_Grequest_start(query, release, cancel, &inner, &request);
    copy = request;
    MPI_Grequest_complete(copy);
    MPI_Request_free(&request);
    CHECK(inner == MPI_REQUEST_NULL);
#ifdef MPICH /* Open MPI 4.1 itself reads freed memory here */
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &inner);
    MPI_Grequest_start(query, release, cancel, &inner, &request);
    copy = request;
    MPI_Request_free(&request);
    MPI_Grequest_complete(copy);
    CHECK(inner == MPI_REQUEST_NULL);
#endif
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = world_rank();
    deletes_attributes_in_the_free();
    frees_in_a_callbacks_last_call();
    gives_a_pending_reduction_its_freed_datatype();
    completes_a_generalized_request_after_its_free();
    MPI_Finalize();
    CHECK(strcmp(events, "baaatws") == 0);
    if (rank == 0)
        puts(events);
    return 0;
}
