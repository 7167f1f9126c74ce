/* The program loads or stores where MPI may still write. RUN: --buffers FLAGS: -O2
 * NEEDS WATCHPOINTS
 */
#include "check.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { N = 4000 };

static int peer;
static volatile double sink;
static double sent[N], grid[40][40];

static void finish(MPI_Request *request, int count)
{
    MPI_Send(sent, count, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Wait(request, IGNORE);
}

static void messages(double *heap)
{
    MPI_Request request;
    double one = 0, few[5] = {0};
    MPI_Irecv(&one, 1, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    sink = one;                                               /* EXPECT: read buffer */
    finish(&request, 1);

    /* The store changes nothing, so only its instruction tells it from a load. */
    MPI_Irecv(few, 5, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    few[2] = 0;                                              /* EXPECT: written buffer */
    finish(&request, 5);

    MPI_Irecv(heap, N, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    sink = heap[N - 1];                                       /* EXPECT: read buffer */
    heap[0] = sink;                                           /* EXPECT: written buffer */
    finish(&request, N);

    volatile size_t bytes = sizeof sent;
    MPI_Irecv(heap, N, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    memcpy(sent, heap, bytes);                                /* EXPECT: read buffer */
    finish(&request, N);

    MPI_Irecv(heap, N, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    memset(heap, 0, bytes);                                   /* EXPECT: written buffer */
    finish(&request, N);

    /* The message has arrived, but the program cannot know that. */
    MPI_Recv_init(few, 5, MPI_DOUBLE, peer, 0, WORLD, &request);
    MPI_Start(&request); /* EXPECT: used-while-pending buffer x 2 */
    MPI_Ssend(sent, 5, MPI_DOUBLE, peer, 0, WORLD);
    MPI_Barrier(WORLD);
    sink = few[0]; /* EXPECT: read buffer */
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);

    /* MPI copies this one by a string instruction, which hits a watchpoint at each byte. */
    MPI_Irecv(heap, N, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &request); /* EXPECT: used-while-pending buffer x 2 */
    MPI_Ssend(sent, N, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    sink = heap[N - 1]; /* EXPECT: read buffer */
    MPI_Wait(&request, IGNORE);
}

static void small_buffers(void)
{
    MPI_Request request, requests[6];
    volatile double four[4] = {0}, six[6] = {0};
    MPI_Irecv((void *)four, 4, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    sink = four[2];                                                   /* EXPECT: read buffer */
    finish(&request, 4);

    /* Elsewhere, strlen may begin with a load from before the string, which proves nothing. */
    _Alignas(64) char name[16] = "";
    char *volatile text = name;
    MPI_Irecv(name, 2, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    sink = (double)strlen(text);                              /* EXPECT: read buffer */
    finish(&request, 2);

    /* The answer of the test is ignored. */
    int done;
    double one = 0;
    MPI_Irecv(&one, 1, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    MPI_Test(&request, &done, IGNORE);
    sink = one + 1; /* EXPECT: read buffer */
    MPI_Barrier(WORLD);
    finish(&request, 1);

    /* One rank watches the oldest of many. */
    for (volatile int i = 0; i < 6; i++)
        MPI_Irecv((void *)&six[i], 1, MPI_DOUBLE, peer, 0, WORLD, &requests[i]); /* EXPECT: used-while-pending buffer */
    sink = six[0];                                                               /* EXPECT: read buffer */
    for (int i = 0; i < 6; i++)
        finish(&requests[i], 1);
}

/* A vector loop reads a ghost cell along with its neighbours. */
__attribute__((noinline)) static void smooth(double *restrict to, const double *restrict from)
{
    for (int i = 1; i <= 64; i++)
        to[i] = from[i - 1] + from[i + 1]; /* EXPECT: read buffer */
}

static void ghost_cell(double *row)
{
    MPI_Request request;
    MPI_Irecv(&row[65], 1, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    smooth(sent, row);
    finish(&request, 1);
}

static void column(void)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Type_vector(40, 1, 40, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(&grid[0][39], 1, type, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    for (int row = 1; row < 39; row++)
        sink = grid[row][38] + grid[row][39]; /* EXPECT: read buffer */
    finish(&request, 40);
    MPI_Type_free(&type);
}

static void *peek(void *value)
{
    sink = *(double *)value; /* EXPECT: read buffer */
    return NULL;
}

static void collective_and_thread(void)
{
    MPI_Request request;
    pthread_t thread;
    double sum = 0;
    MPI_Iallreduce(sent, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    pthread_create(&thread, NULL, peek, &sum);
    pthread_join(thread, NULL);
    MPI_Wait(&request, IGNORE);
}

static void one_sided(void)
{
    MPI_Win window;
    int *shared, one = 1, old = 0;
    MPI_Win_allocate(4 * sizeof *shared, sizeof *shared, MPI_INFO_NULL, WORLD, &shared, &window);
    MPI_Win_lock_all(0, window);
    MPI_Fetch_and_op(&one, &old, MPI_INT, peer, 0, MPI_SUM, window); /* EXPECT: used-while-pending buffer x 2 */
    sink = old;                                                      /* EXPECT: read buffer */
    MPI_Win_flush(peer, window);
    sink = old;
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* A send's finding gets the line of the store, and a change that is undone is one too. */
static void sends(void)
{
    MPI_Request request;
    double received;
    volatile double value = 1;
    MPI_Isend((void *)&value, 1, MPI_DOUBLE, peer, 1, WORLD, &request); /* EXPECT: changed-while-pending buffer x 2 */
    value = 2;                                                          /* EXPECT: written buffer */
    MPI_Recv(&received, 1, MPI_DOUBLE, peer, 1, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);

    MPI_Isend((void *)&value, 1, MPI_DOUBLE, peer, 1, WORLD, &request); /* EXPECT: changed-while-pending buffer x 2 */
    value = 3;                                                          /* EXPECT: written buffer */
    value = 2;
    MPI_Recv(&received, 1, MPI_DOUBLE, peer, 1, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

/* More receives than watchpoints, and a fault that begins late, in one of them. */
static void neighbours(void)
{
    enum { FACES = 6, STEPS = 600 };
    static double ghosts[FACES][8];
    MPI_Request requests[FACES];
    for (int step = 0; step < STEPS; step++) {
        for (int face = 0; face < FACES; face++)
            MPI_Irecv(ghosts[face], 8, MPI_DOUBLE, peer, 0, WORLD, &requests[face]); /* EXPECT: used-while-pending buffer */
        for (int i = 1; step >= 5 && i < 8; i++)
            sink = ghosts[2][i]; /* EXPECT: read buffer */
        for (int face = 0; face < FACES; face++)
            MPI_Send(sent, 8, MPI_DOUBLE, peer, 0, WORLD);
        for (int face = 0; face < FACES; face++)
            MPI_Wait(&requests[face], IGNORE);
    }
}

/* Many programs close all the descriptors that they do not know. */
static void after_closing_descriptors(void)
{
    for (int descriptor = 900; descriptor < 1024; descriptor++)
        close(descriptor);
    MPI_Request request;
    double one = 0;
    MPI_Irecv(&one, 1, MPI_DOUBLE, peer, 0, WORLD, &request); /* EXPECT: used-while-pending buffer x 2 */
    sink = one;                                               /* EXPECT: read buffer */
    finish(&request, 1);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    peer = 1 - world_rank();
    double *heap = calloc(N, sizeof *heap);
    messages(heap);
    small_buffers();
    ghost_cell(heap);
    column();
    collective_and_thread();
    one_sided();
    sends();
    neighbours();
    after_closing_descriptors();
    free(heap);
    MPI_Finalize();
}
