/* Point-to-point patterns that look like faults and are none. RUN: --buffers --heap */
#include "check.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int peer;

static void interleaves_columns(void)
{
    enum { N = 50 };
    MPI_Datatype column;
    MPI_Request requests[3];
    double(*grid)[N] = calloc(N, sizeof *grid);
    MPI_Type_vector(N, 1, N, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(&grid[0][N - 1], 1, column, peer, 0, WORLD, &requests[0]);
    MPI_Isend(&grid[0][1], 1, column, peer, 0, WORLD, &requests[1]);
    MPI_Isend(&grid[0][1], 1, column, peer, 1, WORLD, &requests[2]);
    MPI_Type_free(&column);
    grid[3][0] = grid[3][2] = 1;
    /* Where the freed type's handle comes back, its old shape must not. */
    for (int i = 0; i < 3000; i++) {
        MPI_Type_contiguous(N - 3, MPI_DOUBLE, &column);
        MPI_Type_commit(&column);
        MPI_Sendrecv_replace(&grid[1][2], 1, column, 0, 0, 0, 0, MPI_COMM_SELF, IGNORE);
        MPI_Type_free(&column);
    }
    double flat[N];
    MPI_Recv(flat, N, MPI_DOUBLE, peer, 1, WORLD, IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    free(grid);
}

static void spans_allocations(void)
{
    for (int relative = 0; relative < 2; relative++) {
        int *first = calloc(4, sizeof(int)), *between = malloc(16), *last = calloc(4, sizeof(int));
        int on_stack[4] = {0}, in[12];
        MPI_Aint places[3], base = relative ? (MPI_Aint)first : 0;
        MPI_Datatype both;
        MPI_Request request;
        places[0] = (MPI_Aint)first - base;
        places[1] = (MPI_Aint)last - base;
        places[2] = (MPI_Aint)on_stack - base;
        MPI_Type_create_hindexed_block(2 + relative, 4, places, MPI_INT, &both);
        MPI_Type_commit(&both);
        MPI_Isend(relative ? first : MPI_BOTTOM, 1, both, peer, 0, WORLD, &request);
        free(between);
        MPI_Recv(in, 12, MPI_INT, peer, 0, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
        MPI_Type_free(&both);
        free(first);
        free(last);
    }
}

static void moves_nothing(void)
{
    int *word = calloc(1, sizeof *word), flag;
    MPI_Request requests[5];
    MPI_Message message;
    MPI_Irecv(word, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Isend(word, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Irecv(word, 0, MPI_INT, peer, 0, WORLD, &requests[2]);
    MPI_Isend(word, 0, MPI_INT, peer, 0, WORLD, &requests[3]);
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &flag, &message, IGNORE);
    MPI_Imrecv(word, 9, MPI_INT, &message, &requests[4]);
    MPI_Sendrecv(word, 1, MPI_INT, MPI_PROC_NULL, 0, word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    free(word);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
}

static void completes_in_every_way(void)
{
    for (int way = 0; way < 10; way++) {
        int *word = calloc(1, sizeof *word), in, done = 0, index;
        MPI_Request requests[2] = {MPI_REQUEST_NULL}, *request = &requests[1];
        MPI_Send_init(word, 1, MPI_INT, peer, 0, WORLD, request);
        for (int round = 0; round < 2; round++, done = 0) {
            ++*word;
            MPI_Start(request);
            MPI_Recv(&in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
            switch (way) {
            case 0: MPI_Wait(request, IGNORE); break;
            case 1: MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); break;
            case 2: MPI_Waitany(2, requests, &index, IGNORE); break;
            case 3: MPI_Waitsome(2, requests, &done, (int[2]){0}, MPI_STATUSES_IGNORE); break;
            case 4: while (!done) MPI_Test(request, &done, IGNORE); break;
            case 5: while (!done) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE); break;
            case 6: while (!done) MPI_Testany(2, requests, &index, &done, IGNORE); break;
            case 7: while (!done) MPI_Testsome(2, requests, &done, (int[2]){0}, MPI_STATUSES_IGNORE); break;
            default:
                while (!done)
                    MPI_Request_get_status(*request, &done, IGNORE);
                ++*word;
                MPI_Wait(request, IGNORE);
            }
        }
        free(word);
        MPI_Request_free(request);
    }
}

static void tests_what_is_half_done(void)
{
    int *in = calloc(2, sizeof *in), out = 0, done;
    MPI_Request requests[2];
    MPI_Irecv(in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[1]);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Send(&out, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
        MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    free(in);
}

static void gives_up_requests(void)
{
    int *word = calloc(1, sizeof *word), in;
    MPI_Request request;
    MPI_Isend(word, 1, MPI_INT, peer, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(&in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    MPI_Irecv(word, 1, MPI_INT, peer, 99, WORLD, &request);
    MPI_Cancel(&request);
    free(word);
    MPI_Wait(&request, IGNORE);
}

static void fails_a_request(void)
{
    int *word = calloc(1, sizeof *word), pair[2] = {0};
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(word, 1, MPI_INT, peer, 0, WORLD, &request);
    MPI_Send(pair, 2, MPI_INT, peer, 0, WORLD);
    CHECK(MPI_Wait(&request, IGNORE) != MPI_SUCCESS);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    CHECK(class_of(MPI_Isend(word, 1, MPI_DATATYPE_NULL, peer, 0, WORLD, &request)) == MPI_ERR_TYPE);
    CHECK(class_of(MPI_Irecv(word, -1, MPI_INT, peer, 0, WORLD, &request)) == MPI_ERR_COUNT);
    CHECK(class_of(MPI_Irecv(word, 1, MPI_INT, 77, 0, WORLD, &request)) == MPI_ERR_RANK);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    free(word);
}

static void buffers_sends(void)
{
    int size = 1000 + MPI_BSEND_OVERHEAD, *word = calloc(1, sizeof *word), in;
    void *room = malloc(size);
    MPI_Buffer_attach(room, size);
    MPI_Bsend(word, 1, MPI_INT, peer, 0, WORLD);
    free(word);
    MPI_Recv(&in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Buffer_detach(&room, &size);
    free(room);
}

/* As on a GPU. The page is readable only while MPI needs it. */
static void sends_what_cannot_be_read(void)
{
    const size_t size = 1 << 20;
    char *out = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Request request;
    for (int remap = 0; remap < 2; remap++) {
        mprotect(out, size, PROT_READ);
        MPI_Isend(out, size, MPI_BYTE, peer, 0, WORLD, &request);
        MPI_Recv(out + size, size, MPI_BYTE, peer, 0, WORLD, IGNORE);
        MPI_Barrier(WORLD);
        if (remap)
            CHECK(mmap(out + size / 2, size / 4, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                       -1, 0) != MAP_FAILED);
        else
            mprotect(out + size / 2, size / 4, PROT_NONE);
        MPI_Wait(&request, IGNORE);
    }
    munmap(out, 2 * size);
}

static void forks(void)
{
    int *word = calloc(1, sizeof *word), out = 0, status;
    MPI_Request request;
    MPI_Irecv(word, 1, MPI_INT, peer, 0, WORLD, &request);
    if (fork() == 0) {
        free(word);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    MPI_Send(&out, 1, MPI_INT, peer, 0, WORLD);
    MPI_Wait(&request, IGNORE);
    free(word);
}

static ucontext_t outer, fiber;
static MPI_Request shared_request;

static void finish_shared(void)
{
    int in;
    MPI_Recv(&in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Wait(&shared_request, IGNORE);
}

__attribute__((noinline)) static void send_then_switch(void)
{
    int out = 0;
    MPI_Isend(&out, 1, MPI_INT, peer, 0, WORLD, &shared_request);
    swapcontext(&outer, &fiber);
}

/* The fiber's stack lies above the live frame that holds the buffer. */
static void waits_in_a_fiber(void)
{
    char stack[1 << 18];
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &outer;
    makecontext(&fiber, finish_shared, 0);
    send_then_switch();
}

__attribute__((noinline)) static void send_for_caller(int *out, MPI_Request *request)
{
    MPI_Isend(out, 1, MPI_INT, peer, 0, WORLD, request);
}

/* The functions that made the calls have returned, but not the one that has the buffers. */
__attribute__((noinline)) static void lends_its_frame(int length)
{
    int row[length], in;
    MPI_Request requests[2];
    memset(row, 0, sizeof row);
    send_for_caller(&row[0], &requests[0]);
    send_for_caller(&row[length - 1], &requests[1]);
    for (int i = 0; i < 2; i++)
        MPI_Recv(&in, 1, MPI_INT, peer, 0, WORLD, IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void *exchange_and_free(void *tag)
{
    for (int i = 0; i < 2000; i++) {
        int *in = malloc(sizeof *in), *out = malloc(sizeof *out);
        MPI_Request requests[2];
        *out = i;
        MPI_Irecv(in, 1, MPI_INT, 0, *(int *)tag, MPI_COMM_SELF, &requests[0]);
        MPI_Isend(out, 1, MPI_INT, 0, *(int *)tag, MPI_COMM_SELF, &requests[1]);
        free(strdup("beside"));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(*in == i);
        free(in);
        free(out);
    }
    return NULL;
}

static void uses_threads(void)
{
    pthread_t threads[3];
    int tags[3] = {0, 1, 2};
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, exchange_and_free, &tags[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    peer = 1 - world_rank();
    interleaves_columns();
    spans_allocations();
    moves_nothing();
    completes_in_every_way();
    tests_what_is_half_done();
    gives_up_requests();
    fails_a_request();
    buffers_sends();
    sends_what_cannot_be_read();
    forks();
    waits_in_a_fiber();
    lends_its_frame(2);
    lends_its_frame(2000);
    uses_threads();

    /* MPI_Finalize detaches it. */
    void *room = malloc(1000);
    MPI_Buffer_attach(room, 1000);
    MPI_Finalize();
    free(room);
    return 0;
}
