/* The rank that findings carry. */
#include "finding/report.h"

#include "base/parse.h"

#include <stdlib.h>

enum {
    NO_RANK = -1,
    NOT_SET = -2
};

static _Atomic int32_t chosen = NOT_SET;

/* An MPI's own launcher comes before the batch system, which may have started only that. */
static const char *const launcher_variables[] = {
    "OMPI_COMM_WORLD_RANK", "PMI_RANK",       "PMIX_RANK",    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",          "FLUX_TASK_RANK", "SLURM_PROCID",
};

void haft_set_rank(int32_t rank)
{
    atomic_store(&chosen, rank < 0 ? NO_RANK : rank);
}

int32_t haft_rank(void)
{
    if (atomic_load(&chosen) != NOT_SET)
        return atomic_load(&chosen);
    for (size_t i = 0; i < HAFT_COUNT_OF(launcher_variables); i++) {
        const char *const value = getenv(launcher_variables[i]);
        uint64_t rank;
        if (value && haft_parse_number(haft_span_trimmed(value, strlen(value)), INT32_MAX, &rank))
            return (int32_t)rank;
    }
    return NO_RANK;
}
