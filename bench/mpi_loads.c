/* Times one of three loads on an MPI. usage: mpi_loads threads|latency|rate ITERATIONS
 *
 *   threads  one rank; two threads each create and free a group and an operation
 *   latency  two ranks pass 8 bytes back and forth
 *   rate     one of two ranks sends the other 8 bytes at a time, with 64 messages in flight */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IN_FLIGHT = 64
};

static long iterations;
static int rank;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type */
static void do_nothing(void *in, void *in_out, int *count, MPI_Datatype *type)
{
    (void)in, (void)in_out, (void)count, (void)type;
}

static void *make_objects(void *world)
{
    for (long i = 0; i < iterations; i++) {
        MPI_Group group;
        MPI_Op operation;
        MPI_Group_incl(*(MPI_Group *)world, 1, &rank, &group);
        MPI_Op_create(do_nothing, 1, &operation);
        MPI_Op_free(&operation);
        MPI_Group_free(&group);
    }
    return NULL;
}

static void threads(void)
{
    MPI_Group world;
    pthread_t other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    pthread_create(&other, NULL, make_objects, &world);
    make_objects(&world);
    pthread_join(other, NULL);
    MPI_Group_free(&world);
}

static void latency(void)
{
    double value = 0;
    for (long i = 0; i < iterations; i++)
        if (i % 2 == rank)
            MPI_Send(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&value, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void rate(void)
{
    static double values[IN_FLIGHT];
    static MPI_Request requests[IN_FLIGHT];
    static MPI_Status statuses[IN_FLIGHT];
    for (long i = 0; i < iterations; i += IN_FLIGHT) {
        for (int each = 0; each < IN_FLIGHT; each++)
            if (rank == 0)
                MPI_Isend(&values[each], 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[each]);
            else
                MPI_Irecv(&values[each], 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[each]);
        MPI_Waitall(IN_FLIGHT, requests, statuses);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    const char *const name = argc == 3 ? argv[1] : "";
    void (*const load)(void) = strcmp(name, "threads") == 0   ? threads
                               : strcmp(name, "latency") == 0 ? latency
                               : strcmp(name, "rate") == 0    ? rate
                                                              : NULL;
    if (!load || (iterations = atol(argv[2])) < 1) {
        fprintf(stderr, "usage: %s threads|latency|rate ITERATIONS\n", argv[0]);
        return 2;
    }
    int provided;
    MPI_Init_thread(&argc, &argv, load == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    load();
    if (rank == 0)
        printf("APP: %.1f ns/iter\n", 1e9 * (MPI_Wtime() - start) / (double)iterations);
    MPI_Finalize();
    return 0;
}
