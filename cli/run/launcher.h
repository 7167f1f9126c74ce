/* A haft run's place in its job, from the launcher's variables. */
#ifndef HAFT_CLI_RUN_LAUNCHER_H
#define HAFT_CLI_RUN_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct launcher_place {
    int32_t rank;     /* -1 outside any launcher */
    int32_t size;     /* 0 if unknown */
    bool spawned;     /* by MPI_Comm_spawn, so its ranks repeat those of another job */
    bool scripted;    /* by a batch script, which has no reruns */
    char job[320];    /* the same on every rank, and another in the next job; "" if unknown */
    char batch[64];   /* the Slurm job of which this is a step, or "" */
    char attempt[48]; /* "JOB-RESTARTS" within a Slurm job, or "" */
} launcher_place;

/* The rank that launcher_find gives a program which is no launcher. */
int32_t launcher_rank(void);

/* The place of a haft run that is to start @p program. */
void launcher_find(const char *program, launcher_place *place);

#endif
