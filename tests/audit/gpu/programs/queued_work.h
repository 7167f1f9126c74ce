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

static atomic_int is_released;

/* Runs until the program says so, as one does that waits for a message. */
static inline void block(void *unused)
{
    (void)unused;
    while (!is_released)
        usleep(200);
}

static inline void fill(void *cells)
{
    block(NULL);
    for (int i = 0; i < N; i++)
        ((double *)cells)[i]++;
}

static stream *late_order;
static int questions;

static inline void end_at_second_question(stream *order)
{
    if (order == late_order && ++questions == 2) {
        is_released = 1;
        cuStreamSynchronize(order);
    }
}

/* The two functions that nvcc puts between a launch and the runtime. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
static inline void __device_stub__Z9fill_latePv(void *cells, stream *order)
{
    cudaLaunchKernel(fill, cells, order);
}

static inline void fill_late(void *cells, stream *order)
{
    __device_stub__Z9fill_latePv(cells, order);
}

/* A kernel that writes after haft has found its stream busy, and before haft stops waiting. */
#define FILL_LATE(cells, order) \
    (late_order = (order), questions = 0, stand_in_listen(end_at_second_question), \
     fill_late(cells, order))

static inline void release(stream *order)
{
    stand_in_listen(NULL);
    is_released = 1;
    cuStreamSynchronize(order);
    is_released = 0;
}

#endif
