/* Arguments that do not count, and buffers that are the program's again. Each block has just the
 * size that it needs. RUN: --buffers --heap */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, peer;
static int *one, *two;
static int *busy; /* the target of a receive that is pending throughout */
static const int ones[] = {1, 1}, places[] = {0, 1};

static void ignores_arguments_off_the_root(void)
{
    int *at_root = rank == 0 ? two : busy;
    MPI_Gather(one, 1, MPI_INT, at_root, 1, MPI_INT, 0, WORLD);
    MPI_Gatherv(one, 1, MPI_INT, at_root, rank ? NULL : ones, rank ? NULL : places, MPI_INT, 0, WORLD);
    MPI_Scatter(at_root, 1, MPI_INT, one, 1, MPI_INT, 0, WORLD);
    MPI_Scatterv(at_root, rank ? NULL : ones, rank ? NULL : places, MPI_INT, one, 1, MPI_INT, 0, WORLD);
    MPI_Reduce(one, at_root, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Reduce(rank ? one : MPI_IN_PLACE, one, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Exscan(one, rank ? two : busy, 1, MPI_INT, MPI_SUM, WORLD);

    MPI_Request requests[2];
    MPI_Ibcast(one, 1, MPI_INT, 0, WORLD, &requests[0]);
    MPI_Ibcast(rank ? two : one, 1, MPI_INT, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void works_in_place(void)
{
    MPI_Request request;
    const MPI_Datatype types[] = {MPI_INT, MPI_INT};
    MPI_Iallreduce(MPI_IN_PLACE, two, 2, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Allgather(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, two, 1, MPI_INT, WORLD);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, two, ones, places, MPI_INT, WORLD);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, two, ones, (int[]){0, 4}, types, WORLD);
    MPI_Scatter(two, 1, MPI_INT, rank ? one : MPI_IN_PLACE, 1, MPI_INT, 0, WORLD);
    MPI_Reduce_scatter(MPI_IN_PLACE, two, ones, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(two, one, ones, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(two, one, 1, MPI_INT, MPI_SUM, WORLD);
}

static void add(void *in, void *sum, int *count, MPI_Datatype *type)
{
    CHECK(MPI_Reduce_local(in, sum, *count, *type, MPI_SUM) == MPI_SUCCESS);
}

static void passes_pending_buffers_on(void)
{
    MPI_Op op;
    MPI_Request request;
    MPI_Op_create(add, 1, &op);
    MPI_Iallreduce(one, two, 1, MPI_INT, op, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Op_free(&op);
}

static void interleaves_and_leaves_gaps(void)
{
    int *cells = calloc(5, sizeof *cells);
    MPI_Request request;
    MPI_Ialltoallv(cells, ones, (int[]){0, 3}, MPI_INT, cells + 1, ones, (int[]){3, 0}, MPI_INT, WORLD, &request);
    cells[2]++;
    MPI_Wait(&request, IGNORE);
    free(cells);
}

static void has_no_neighbour_at_the_edge(void)
{
    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
    /* Only the block of the one real neighbour is there. */
    MPI_Ineighbor_alltoall(two, 1, MPI_INT, one - peer, 1, MPI_INT, line, &request);
    two[rank]++;
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&line);

    /* Rank 0 only sends, and rank 1 only receives. */
    MPI_Dist_graph_create_adjacent(WORLD, rank, &peer, ones, peer, &peer, ones, MPI_INFO_NULL, 0, &line);
    MPI_Neighbor_allgather(rank ? busy : one, 1, MPI_INT, rank ? one : busy, 1, MPI_INT, line);
    MPI_Comm_free(&line);
}

static void crosses_groups(void)
{
    MPI_Comm inter;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, peer, 7, &inter);
    const int root = rank ? 0 : MPI_ROOT;
    MPI_Gather(rank ? one : busy, 1, MPI_INT, rank ? busy : one, 1, MPI_INT, root, inter);
    MPI_Reduce(rank ? one : busy, rank ? busy : one, 1, MPI_INT, MPI_SUM, root, inter);
    MPI_Scatter(rank ? busy : one, 1, MPI_INT, rank ? one : busy, 1, MPI_INT, root, inter);
    MPI_Allgather(two, 1, MPI_INT, one, 1, MPI_INT, inter);
    MPI_Comm_free(&inter);
}

static void ends_epochs_in_every_way(void)
{
    int *memory = calloc(4, sizeof *memory);
    MPI_Win window;
    MPI_Request request;
    MPI_Group everyone, other;
    MPI_Win_create(memory, 4 * sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &window);
    MPI_Sendrecv(one, 1, MPI_INT, peer, 0, memory, 1, MPI_INT, peer, 0, WORLD, IGNORE);

    /* The origin lies in the window, and the peer writes to it as soon as the fence allows. */
    MPI_Win_fence(0, window);
    for (int i = 0; i < 4; i++) {
        MPI_Put(memory + i % 2, 1, MPI_INT, peer, !(i % 2), 1, MPI_INT, window);
        MPI_Win_fence(0, window);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    MPI_Win_lock_all(0, window);
    for (int way = 0; way < 5; way++, ++*one) {
        MPI_Rput(one, 1, MPI_INT, peer, 2, 1, MPI_INT, window, &request);
        switch (way) {
        case 0: MPI_Win_flush(peer, window); break;
        case 1: MPI_Win_flush_local(peer, window); break;
        case 2: MPI_Win_flush_all(window); break;
        case 3: MPI_Win_flush_local_all(window); break;
        default: MPI_Wait(&request, IGNORE);
        }
        ++*one;
        MPI_Wait(&request, IGNORE);
    }
    MPI_Fetch_and_op(busy, one, MPI_INT, peer, 3, MPI_NO_OP, window);
    MPI_Compare_and_swap(two, two + 1, two + 1, MPI_INT, peer, 3, window);
    MPI_Get(busy, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
    MPI_Win_unlock_all(window);

    MPI_Win_lock(MPI_LOCK_SHARED, peer, 0, window);
    MPI_Accumulate(one, 1, MPI_INT, peer, 3, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(peer, window);
    ++*one;
    MPI_Barrier(WORLD);

    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &peer, &other);
    MPI_Win_post(other, 0, window);
    MPI_Win_start(other, 0, window);
    MPI_Put(one, 1, MPI_INT, peer, 0, 1, MPI_INT, window);
    MPI_Win_complete(window);
    ++*one;
    MPI_Win_wait(window);
    MPI_Group_free(&other);
    MPI_Group_free(&everyone);
    MPI_Win_free(&window);
    free(memory);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    for (int detach = 1; detach >= 0; detach--) {
        memory = malloc(64);
        MPI_Win_attach(window, memory, 64);
        detach ? MPI_Win_detach(window, memory) : MPI_Win_free(&window);
        free(memory);
    }
}

static void writes_a_file(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, 4 * rank, one, 1, MPI_INT, &request);
    MPI_Wait(&request, IGNORE);
    ++*one;
    MPI_File_write_at_all_begin(file, 4 * rank, one, 1, MPI_INT);
    MPI_File_write_at_all_end(file, one, IGNORE);
    MPI_File_read_at(file, 4 * rank, one, 1, MPI_INT, IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    MPI_Request throughout;
    MPI_Init(&argc, &argv);
    rank = world_rank();
    peer = 1 - rank;
    one = calloc(1, sizeof(int));
    two = calloc(2, sizeof(int));
    busy = calloc(1, sizeof(int));
    MPI_Irecv(busy, 1, MPI_INT, peer, 99, WORLD, &throughout);
    ignores_arguments_off_the_root();
    works_in_place();
    passes_pending_buffers_on();
    interleaves_and_leaves_gaps();
    has_no_neighbour_at_the_edge();
    crosses_groups();
    ends_epochs_in_every_way();
    writes_a_file();
    MPI_Send(one, 1, MPI_INT, peer, 99, WORLD);
    MPI_Wait(&throughout, IGNORE);
    free(one);
    free(two);
    free(busy);
    return MPI_Finalize();
}
