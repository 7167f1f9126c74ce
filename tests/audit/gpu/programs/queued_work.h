/* Kernels for the programs that give a GPU's memory to MPI. Each rank sends to itself. */
#ifndef QUEUED_WORK_H
#define QUEUED_WORK_H

#include "check.h"
#include "runtime.h"

#include <unistd.h>

enum {
    N = 256,
    BYTES = N * sizeof(double),
};

#define SELF MPI_COMM_SELF
#define IGNORE MPI_STATUS_IGNORE
#define EXCHANGE(from, to, count) \
    MPI_Sendrecv(from, count, MPI_DOUBLE, 0, 0, to, count, MPI_DOUBLE, 0, 0, SELF, IGNORE)

static atomic_int is_released, queries_at_release;

/* Runs until the program says so, as one does that waits for a message. */
static inline void block(void *unused)
{
    (void)unused;
    while (!is_released)
        usleep(200);
}

/* Writes a while after it was launched: on any machine, not before haft could have looked. */
static inline void fill_late(void *cells)
{
    while (!is_released && stand_in_stream_queries < queries_at_release + 8)
        usleep(200);
    for (int i = 0; i < N; i++)
        ((double *)cells)[i]++;
}

static inline void release(stream *order)
{
    is_released = 1;
    cuStreamSynchronize(order);
    queries_at_release = stand_in_stream_queries;
    is_released = 0;
}

#endif
