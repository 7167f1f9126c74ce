/* Legal code, and MPI itself, touch the bytes of pending receives. RUN: --buffers FLAGS: -O3
 * VARIANTS: PLAIN WIDE_VECTORS */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

#if defined(WIDE_VECTORS) && defined(__x86_64__)
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED __attribute__((noinline))
#endif

enum { N = 1024 };

static int peer;
static volatile long sink;
static int sent[N], pairs[N][2], sums[N];

static void finish(MPI_Request *request, int count)
{
    MPI_Send(sent, count, MPI_INT, peer, 0, WORLD);
    MPI_Wait(request, IGNORE);
}

/* The compiler loads both halves of each pair. */
VECTORISED static void add_first_halves(void)
{
    for (int i = 0; i < N; i++)
        sums[i] += pairs[i][0];
}

/* It may load and store whole vectors under a mask. */
VECTORISED static void clear_inside(int *restrict values, const int *restrict is_inside)
{
    for (int i = 0; i < N; i++)
        if (is_inside[i])
            values[i] += 1;
}

static void vectors(void)
{
    MPI_Request request;
    MPI_Datatype second_halves;
    MPI_Type_vector(N, 1, 2, MPI_INT, &second_halves);
    MPI_Type_commit(&second_halves);
    MPI_Irecv(&pairs[0][1], 1, second_halves, peer, 0, WORLD, &request);
    add_first_halves();
    finish(&request, N);
    MPI_Type_free(&second_halves);

    static int is_inside[N];
    for (int i = 0; i < N; i++)
        is_inside[i] = i != 5;
    MPI_Irecv(&sums[5], 1, MPI_INT, peer, 0, WORLD, &request);
    clear_inside(sums, is_inside);
    finish(&request, 1);
}

static struct particle {
    double x, y, z, charge;
} particles[N];
static double distances[N];

/* The compiler loads whole particles, and shuffles the charges away. */
VECTORISED static void add_coordinates(void)
{
    for (int i = 0; i < N; i++)
        distances[i] = particles[i].x + particles[i].y + particles[i].z;
}

static void one_field(void)
{
    MPI_Request request;
    MPI_Irecv(&particles[7].charge, 2, MPI_INT, peer, 0, WORLD, &request);
    add_coordinates();
    finish(&request, 2);
    sink = (long)distances[peer];
    MPI_Irecv(&pairs[7][1], 1, MPI_INT, peer, 0, WORLD, &request);
    add_first_halves();
    finish(&request, 1);
    sink = sums[peer];
}

typedef struct choice {
    int left, right;
} choice;

/* The compiler loads both neighbours. */
static int choose(const choice *both, int wants_left)
{
    return 3 * (wants_left ? both->left : both->right);
}

static void other_field(void)
{
    int (*volatile not_inlined)(const choice *, int) = choose;
    choice both = {0, 0};
    MPI_Request request;
    MPI_Irecv(&both.left, 1, MPI_INT, peer, 0, WORLD, &request);
    sink = not_inlined(&both, 0);
    finish(&request, 1);
    MPI_Irecv(&both.right, 1, MPI_INT, peer, 0, WORLD, &request);
    sink = not_inlined(&both, 1);
    finish(&request, 1);
}

static void strings(void)
{
    static struct {
        _Alignas(64) char name[12];
        int received;
        char other[12];
    } record = {"neighbour", 0, "neighbour"};
    char *volatile name = record.name;
    volatile size_t length = sizeof record.name;
    MPI_Request request;
    MPI_Irecv(&record.received, 1, MPI_INT, peer, 0, WORLD, &request);
    sink = (long)strlen(name) + !strcmp(name, record.other) + !memcmp(name, record.other, length);
    memcpy(name, record.other, length);
    memset(name, 0, length);
    finish(&request, 1);
}

/* The compiler loads the value first, and chooses afterwards. */
static void value_if_complete(void)
{
    int value = 0, done = 0;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, peer, 0, WORLD, &request);
    MPI_Test(&request, &done, IGNORE);
    sink = done ? value : peer;
    MPI_Test(&request, &done, IGNORE);
    for (int i = 0; i < N - peer; i++)
        if (done && sent[i] > 0)
            distances[i] = value;
    MPI_Barrier(WORLD);
    finish(&request, 1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's type */
static void add(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)in_out)[i] += ((int *)in)[i];
}

static void callback(void)
{
    MPI_Op op;
    MPI_Request request;
    MPI_Op_create(add, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, sums, N, MPI_INT, op, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Op_free(&op);
}

/* A child's copy is its own. And a thread that waits for all signals gets none of haft's. */
static void *compute_with_signals_blocked(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (long i = 0; i < 30000000; i++)
        sink = i;
    sigpending(&all);
    CHECK(!sigismember(&all, SIGTRAP));
    return unused;
}

static void child_and_thread(void)
{
    int value = 0, status = -1;
    pthread_t thread;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, peer, 0, WORLD, &request);
    const pid_t child = fork();
    if (child == 0)
        _exit(value);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    pthread_create(&thread, NULL, compute_with_signals_blocked, NULL);
    pthread_join(thread, NULL);
    finish(&request, 1);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    peer = 1 - world_rank();
    vectors();
    one_field();
    other_field();
    strings();
    value_if_complete();
    callback();
    child_and_thread();
    MPI_Finalize();
}
