/* A case's own checks. One that fails ends the job with a status that is not haft's. */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))

static inline void check_failed(const char *condition, int line)
{
    fprintf(stderr, "line %d: failed: %s\n", line, condition);
    _Exit(3);
}

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int class_of(int code)
{
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

#endif
