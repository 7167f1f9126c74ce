/* Frees, changes and overlaps, for each kind of operation. A free that is put off leaves the data
 * right. RUN: --buffers  FLAGS: -w */
#include "check.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LARGE = 1 << 20 }; /* free would unmap it, and MPI does not copy it at once */

static int peer, word, pair[2], four[4];
static MPI_Request request, other;

static void receive_sevens(void)
{
    static char in[LARGE];
    MPI_Barrier(WORLD);
    MPI_Recv(in, LARGE, MPI_BYTE, peer, 0, WORLD, IGNORE);
    CHECK(in[0] == 7 && memcmp(in, in + 1, LARGE - 1) == 0);
}

static void *free_elsewhere(void *block)
{
    free(block);
    return NULL;
}

static void frees(void)
{
    char *out = memset(malloc(LARGE), 7, LARGE);
    MPI_Isend(out, LARGE, MPI_BYTE, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    MPI_Isend(out, LARGE, MPI_BYTE, peer, 0, WORLD, &other); /* EXPECT: freed-while-pending buffer x 2 */
    free(out);
    receive_sevens();
    MPI_Wait(&request, IGNORE);
    receive_sevens();
    MPI_Wait(&other, IGNORE);

    out = memset(malloc(LARGE), 7, LARGE);
    MPI_Issend(out, LARGE, MPI_BYTE, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    out = realloc(out, 8 * LARGE);
    CHECK(out[LARGE - 1] == 7);
    free(memset(out, 0, LARGE));
    receive_sevens();
    MPI_Wait(&request, IGNORE);

    out = memset(mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 7, LARGE);
    MPI_Isend(out, LARGE, MPI_BYTE, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    CHECK(munmap(out, LARGE) == 0);
    receive_sevens();
    MPI_Wait(&request, IGNORE);
    CHECK(msync(out, LARGE, MS_ASYNC) != 0);

    MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &out);
    MPI_Isend(memset(out, 7, LARGE), LARGE, MPI_BYTE, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    MPI_Free_mem(out);
    receive_sevens();
    MPI_Wait(&request, IGNORE);

    pthread_t thread;
    int *in = malloc(4000);
    MPI_Recv_init(in + 900, 1, MPI_INT, peer, 0, WORLD, &request);
    MPI_Start(&request); /* EXPECT: freed-while-pending buffer x 2 */
    pthread_create(&thread, NULL, free_elsewhere, in);
    pthread_join(thread, NULL);
    MPI_Send(&word, 1, MPI_INT, peer, 0, WORLD);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);

    int size = 1000;
    out = malloc(size);
    MPI_Buffer_attach(out, size); /* EXPECT: freed-while-pending buffer x 2 */
    free(out);
    MPI_Buffer_detach(&out, &size);
}

static void frees_one_of_several_blocks(void)
{
    int *first = calloc(1, 4), *second = calloc(1, 8);
    MPI_Datatype both;
    MPI_Type_create_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){(MPI_Aint)first, (MPI_Aint)second}, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Isend(MPI_BOTTOM, 1, both, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
    free(first > second ? first : second);
    MPI_Recv(four, 3, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    MPI_Type_free(&both);
    free(first > second ? second : first);
}

__attribute__((noinline)) static void send_a_local(void)
{
    int local = 1;
    MPI_Isend(&local, 1, MPI_INT, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 4 */
}

static void *returns_too_soon(void *unused)
{
    send_a_local();
    MPI_Recv(&word, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
    return unused;
}

__attribute__((noinline)) static void begin_exchange(void)
{
    int local[4] = {0};
    MPI_Isend(local, 4, MPI_INT, peer, 0, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
}

/* It is as deep as the function that has returned, and its own variable takes that one's place. */
__attribute__((noinline)) static void end_exchange(void)
{
    int local[64] = {0};
    MPI_Recv(local, 64, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

__attribute__((noinline)) static void receive_into_a_local(void)
{
    int local;
    MPI_Irecv(&local, 1, MPI_INT, peer, 99, WORLD, &request); /* EXPECT: freed-while-pending buffer x 2 */
}

static void leaves_frames(void)
{
    begin_exchange();
    end_exchange();

    /* A message could wreck the stack in the barrier, before any wait. */
    receive_into_a_local();
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}

static void changes(void)
{
    MPI_Datatype ends;
    int done = 0;
    MPI_Type_vector(2, 1, 3, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Isend(four, 1, ends, peer, 0, WORLD, &request); /* EXPECT: changed-while-pending buffer x 2 */
    MPI_Type_free(&ends);
    MPI_Recv(pair, 2, MPI_INT, peer, 0, WORLD, IGNORE);
    four[3]++;
    while (!done)
        MPI_Test(&request, &done, IGNORE);

    MPI_Ialltoall(four, 1, MPI_INT, pair, 1, MPI_INT, WORLD, &request); /* EXPECT: changed-while-pending buffer x 2 */
    four[1]++;
    MPI_Wait(&request, IGNORE);

    MPI_Ibcast(&word, 1, MPI_INT, 0, WORLD, &request); /* EXPECT: changed-while-pending buffer x 1 */
    if (peer == 1)
        word++;
    MPI_Wait(&request, IGNORE);
}

static void overlaps(void)
{
    MPI_Request requests[2];
    MPI_Irecv(four, 2, MPI_INT, peer, 0, WORLD, &requests[0]);
    MPI_Irecv(four + 1, 2, MPI_INT, peer, 0, WORLD, &requests[1]); /* EXPECT: overlap buffer x 2 */
    MPI_Send(pair, 2, MPI_INT, peer, 0, WORLD);
    MPI_Send(four + 2, 2, MPI_INT, peer, 0, WORLD); /* EXPECT: overlap buffer x 2 */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    /* The receive changes the send buffer, which is not a second fault. */
    word = peer;
    MPI_Isend(&word, 1, MPI_INT, peer, 0, WORLD, &request);
    MPI_Recv(&word, 1, MPI_INT, peer, 0, WORLD, IGNORE); /* EXPECT: overlap buffer x 2 */
    MPI_Wait(&request, IGNORE);

    MPI_Sendrecv(four, 2, MPI_INT, peer, 0, four + 1, 2, MPI_INT, peer, 0, WORLD, IGNORE); /* EXPECT: overlap buffer x 2 */

    /* In place, the buffer holds the input for every process. */
    MPI_Ireduce_scatter_block(MPI_IN_PLACE, pair, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Bcast(pair + 1, 1, MPI_INT, 0, MPI_COMM_SELF); /* EXPECT: overlap buffer x 2 */
    MPI_Wait(&request, IGNORE);

    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){1}, 0, &ring);
    MPI_Ineighbor_allgatherv(&word, 1, MPI_INT, four, (int[]){1, 1}, (int[]){0, 3}, MPI_INT, ring, &request);
    MPI_Allreduce(four + 1, pair, 2, MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(four + 2, pair, 2, MPI_INT, MPI_SUM, WORLD); /* EXPECT: overlap buffer x 2 */
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&ring);
}

static void misuses_origins(void)
{
    MPI_Win window;
    int *memory = calloc(4, sizeof *memory), *origin = calloc(1, sizeof *origin);
    MPI_Win_create(memory, 16, 4, MPI_INFO_NULL, WORLD, &window); /* EXPECT: freed-while-pending buffer x 2 */
    MPI_Win_lock_all(0, window);
    MPI_Put(&word, 1, MPI_INT, peer, 0, 1, MPI_INT, window); /* EXPECT: changed-while-pending buffer x 2 */
    MPI_Win_flush(1 - peer, window);
    word++;
    MPI_Get(pair, 2, MPI_INT, peer, 2, 2, MPI_INT, window);
    MPI_Accumulate(pair + 1, 1, MPI_INT, peer, 1, 1, MPI_INT, MPI_SUM, window); /* EXPECT: overlap buffer x 2 */
    MPI_Get(origin, 1, MPI_INT, peer, 2, 1, MPI_INT, window); /* EXPECT: freed-while-pending buffer x 2 */
    free(origin);
    MPI_Win_unlock_all(window);
    free(memory);
    MPI_Win_free(&window);
}

static void misuses_a_file(void)
{
    MPI_File file;
    int *out = calloc(1, sizeof *out);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, 4 * peer, out, 1, MPI_INT, &request); /* EXPECT: freed-while-pending buffer x 2 */
    free(out);
    MPI_Wait(&request, IGNORE);
    MPI_File_write_all_begin(file, &word, 1, MPI_INT); /* EXPECT: changed-while-pending buffer x 2 */
    word++;
    MPI_File_write_all_end(file, &word, IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    int level;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    peer = 1 - world_rank();
    frees();
    frees_one_of_several_blocks();
    returns_too_soon(NULL);
    pthread_create(&thread, NULL, returns_too_soon, NULL);
    pthread_join(thread, NULL);
    leaves_frames();
    changes();
    overlaps();
    misuses_origins();
    misuses_a_file();
    return MPI_Finalize();
}
