/* What bench/buffers times. Prints the nanoseconds of each workload, the best of several rounds.
 *
 * A collective on MPI_COMM_SELF moves nothing, so what it takes beyond a constant is the check:
 * MPI_Ibcast stands for a send, and MPI_Iallgather in place for a receive. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 7,
    MANY = 100000,
    PIECES = 1000000,
    LARGEST = 32 << 20,
};

typedef struct buffer {
    char *start;
    int count;
    MPI_Datatype type;
} buffer;

static char *memory;
static MPI_Op any_type_op;

static void measure(const char *name, void (*step)(buffer), buffer bytes, int steps)
{
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        const double start = MPI_Wtime();
        for (int i = 0; i < steps; i++)
            step(bytes);
        const double took = MPI_Wtime() - start;
        best = took < best ? took : best;
    }
    printf("%s: %.1f\n", name, best * 1e9 / steps);
}

static void exchange(buffer out)
{
    int rank, size;
    MPI_Request requests[2];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int peer = size - 1 - rank;
    MPI_Irecv(out.start + 4096, out.count, out.type, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out.start, out.count, out.type, peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void start_read(buffer bytes, MPI_Request *request)
{
    MPI_Ibcast(bytes.start, bytes.count, bytes.type, 0, MPI_COMM_SELF, request);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is MPI's */
static void reduce_nothing(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
}

static void start_write(buffer bytes, MPI_Request *request)
{
    MPI_Iallreduce(MPI_IN_PLACE, bytes.start, bytes.count, bytes.type, any_type_op, MPI_COMM_SELF,
                   request);
}

static void send(buffer bytes)
{
    MPI_Request request;
    start_read(bytes, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive(buffer bytes)
{
    MPI_Request request;
    start_write(bytes, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void copy(buffer bytes)
{
    memcpy(bytes.start + LARGEST, bytes.start, (size_t)bytes.count);
    __asm__ volatile("" ::: "memory");
}

/* One more operation, in the midst of @p count that are @p step apart. */
static void measure_among(const char *name, int count, MPI_Datatype type, size_t step)
{
    static MPI_Request requests[MANY];
    char title[64];
    for (int i = 0; i < count; i++)
        (step ? start_write : start_read)((buffer){memory + 2 * step * (size_t)i, 1, type},
                                          &requests[i]);
    snprintf(title, sizeof title, "%s %d", name, count);
    measure(title, step ? receive : send, (buffer){memory + step * (size_t)(count + 1), 1, type},
            5000);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* Two irregular types that interleave, as the owned and the ghost cells of a mesh do. */
static void measure_pieces(const char *name, int pieces)
{
    MPI_Datatype type;
    MPI_Request other;
    int *places = malloc((size_t)pieces * sizeof *places);
    for (int i = 0; i < pieces; i++)
        places[i] = 8 * i + 2 * (i % 7 % 3);
    MPI_Type_create_indexed_block(pieces, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    start_write((buffer){memory, 1, type}, &other);
    measure(name, receive, (buffer){memory + sizeof(int), 1, type}, 5000);
    MPI_Wait(&other, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    free(places);
}

static void measure_alone(void)
{
    char title[64];
    for (int size = 64 << 10; size <= LARGEST; size *= 8) {
        snprintf(title, sizeof title, "send %d", size);
        measure(title, send, (buffer){memory, size, MPI_BYTE}, LARGEST / size);
        snprintf(title, sizeof title, "memcpy %d", size);
        measure(title, copy, (buffer){memory, size, MPI_BYTE}, LARGEST / size);
    }
    MPI_Datatype column;
    MPI_Type_vector(16, 1, 2 * MANY + 2, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    for (int count = 100; count <= MANY; count *= 1000) {
        measure_among("side by side", count, MPI_DOUBLE, sizeof(double));
        measure_among("one buffer", count, MPI_DOUBLE, 0);
        measure_among("columns", count, column, sizeof(double));
    }
    MPI_Type_free(&column);
    measure_pieces("ten pieces", 10);
    measure_pieces("a million pieces", PIECES);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Op_create(reduce_nothing, 1, &any_type_op);
    const size_t size = argc > 1 ? 2 * (size_t)LARGEST : 8192;
    memory = memset(malloc(size), 1, size);
    if (argc > 1)
        measure_alone();
    else
        measure("exchange", exchange, (buffer){memory, 8, MPI_DOUBLE}, 10000);
    free(memory);
    MPI_Op_free(&any_type_op);
    return MPI_Finalize();
}
