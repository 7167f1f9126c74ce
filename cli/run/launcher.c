/* What a launcher tells the processes that it starts. Ranks may not communicate, so that is all
 * that they have to agree on which job they belong to. Uses only libc: memcheck_preload.c, which
 * runs in the user's processes, needs it too. */
#include "cli/run/launcher.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

typedef struct convention {
    const char *rank;
    const char *size;
    const char *job;
} convention;

/* Slurm comes last, since other launchers start their daemons with srun and pass its names on. */
static const convention conventions[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
    {"PMI_RANK", "PMI_SIZE", "PMI_JOBID"},
    {"PMI_ID", "PMI_SIZE", "PMI_JOBID"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", "PMIX_NAMESPACE"},
    {"PALS_RANKID", "PMI_SIZE", "PALS_APID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"},
};

static const char *text_of(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* -1 unless the variable is a number. */
static int32_t number_of(const char *name)
{
    const char *text = text_of(name);
    char *end;
    const long long number = strtoll(text, &end, 10);
    return end == text || *end || number < 0 || number > INT32_MAX ? -1 : (int32_t)number;
}

static bool is_slurms(const convention *row)
{
    return strcmp(row->rank, "SLURM_PROCID") == 0;
}

static const convention *convention_in_use(void)
{
    for (size_t row = 0; row < sizeof conventions / sizeof *conventions; row++)
        /* A batch script has a rank too, but no step. */
        if (number_of(conventions[row].rank) >= 0 &&
            (!is_slurms(&conventions[row]) || number_of("SLURM_STEP_ID") >= 0))
            return &conventions[row];
    return NULL;
}

int32_t launcher_rank(void)
{
    const convention *row = convention_in_use();
    return row ? number_of(row->rank) : -1;
}

/* Hydra puts no name of the job in the environment. But its proxy made the PMI socket, and every
 * proxy of a job is told the port on which mpiexec listens. Returns 0 if that is not to be had. */
static long hydra_port(void)
{
    struct ucred maker;
    socklen_t size = sizeof maker;
    if (getsockopt(number_of("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &maker, &size) != 0)
        return 0;
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/cmdline", (int)maker.pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    const size_t length = fread(text, 1, sizeof text - 1, file);
    fclose(file);
    text[length] = '\0';
    static const char flag[] = "--control-port";
    const char *found = memmem(text, length, flag, sizeof flag);
    const char *colon = found ? strrchr(found + sizeof flag, ':') : NULL;
    return colon ? strtol(colon + 1, NULL, 10) : 0;
}

void launcher_find(launcher_place *place)
{
    const convention *row = convention_in_use();
    *place = (launcher_place){.rank = launcher_rank()};
    if (!row)
        return;
    place->size = number_of(row->size) > 0 ? number_of(row->size) : 0;
    place->spawned = number_of("PMI_SPAWNED") > 0 || getenv("OMPI_PARENT_PORT");
    const long port = hydra_port();
    if (port)
        snprintf(place->job, sizeof place->job, "hydra %ld", port);
    else if (is_slurms(row))
        snprintf(place->job, sizeof place->job, "%s.%s", text_of(row->job),
                 text_of("SLURM_STEP_ID"));
    else
        snprintf(place->job, sizeof place->job, "%s", text_of(row->job));
}

bool launcher_is(const char *program)
{
    static const char *const names[] = {"mpiexec", "mpiexec.*", "mpirun",  "mpirun.*", "mpirun_rsh",
                                        "orterun", "orted",     "prterun", "prte",     "prted",
                                        "prun",    "hydra_*",   "srun",    "aprun",    "jsrun"};
    const char *slash = strrchr(program, '/');
    for (size_t row = 0; row < sizeof names / sizeof *names; row++)
        if (fnmatch(names[row], slash ? slash + 1 : program, 0) == 0)
            return true;
    return false;
}
