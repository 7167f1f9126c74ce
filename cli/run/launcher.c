/* Works out which job a haft run belongs to. Its ranks do not communicate, so they have only the
 * launcher's variables to agree by. This file uses only the C library, since memcheck_preload.c
 * needs it too. */
#include "cli/run/launcher.h"

#include "base/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static const char *text_of(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_slurms(const haft_launcher *launcher)
{
    return strcmp(launcher->rank, "SLURM_PROCID") == 0;
}

static bool is_in_slurm_step(void)
{
    return haft_launcher_number("SLURM_STEP_ID") >= 0;
}

/* A batch script has a rank too, but no step. */
static const haft_launcher *launcher_in_use(void)
{
    const haft_launcher *launcher = haft_launcher_in_use();
    return launcher && is_slurms(launcher) && !is_in_slurm_step() ? NULL : launcher;
}

int32_t launcher_rank(void)
{
    const haft_launcher *launcher = launcher_in_use();
    return launcher ? haft_launcher_number(launcher->rank) : -1;
}

/* Hydra puts no name of the job in the environment. But its proxy made the PMI socket, and every
 * proxy of a job is told the port on which mpiexec listens. Returns 0 if that is not to be had. */
static long hydra_port(void)
{
    struct ucred maker;
    socklen_t size = sizeof maker;
    if (getsockopt(haft_launcher_number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &maker, &size) != 0)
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

static void name_job(const haft_launcher *launcher, char *name, size_t size)
{
    const long port = hydra_port();
    if (port)
        snprintf(name, size, "hydra %ld", port);
    else if (is_slurms(launcher))
        snprintf(name, size, "%s.%s", text_of(launcher->job), text_of("SLURM_STEP_ID"));
    /* Slurm's cray_shasta plugin sets both, and its PMI_JOBID is the same in every step. */
    else if (strcmp(launcher->job, "PMI_JOBID") == 0 && getenv("PALS_APID"))
        snprintf(name, size, "%s", text_of("PALS_APID"));
    /* Flux sets PMI_RANK, but no PMI_JOBID. */
    else
        snprintf(name, size, "%s", getenv(launcher->job) ?: text_of("FLUX_JOB_ID"));
}

/* Whatever a batch script runs is a step. At the prompt of an allocation only what srun starts is,
 * and anything else is more likely a rerun. */
static bool is_step(const char *program, const launcher_place *place)
{
    return place->scripted || strcmp(basename(program), "srun") == 0 ||
           (place->rank >= 0 && is_in_slurm_step());
}

void launcher_find(const char *program, launcher_place *place)
{
    /* A launcher may be started from a shell that is itself a task of srun. */
    const haft_launcher *launcher = haft_is_launcher(program) ? NULL : launcher_in_use();
    *place = (launcher_place){.rank = -1, .scripted = strcmp(text_of("ENVIRONMENT"), "BATCH") == 0};
    if (launcher) {
        const int32_t size = haft_launcher_number(launcher->size);
        place->rank = launcher_rank();
        place->size = size > 0 ? size : 0;
        place->spawned = haft_launcher_number("PMI_SPAWNED") > 0 || getenv("OMPI_PARENT_PORT");
        name_job(launcher, place->job, sizeof place->job);
    }
    if (!getenv("SLURM_JOB_ID"))
        return;
    /* A job that is requeued keeps its number. */
    snprintf(place->attempt, sizeof place->attempt, "%llu-%llu",
             strtoull(text_of("SLURM_JOB_ID"), NULL, 10),
             strtoull(text_of("SLURM_RESTART_COUNT"), NULL, 10));
    if (is_step(program, place))
        snprintf(place->batch, sizeof place->batch, "%s%s%s", text_of("SLURM_JOB_ID"),
                 getenv("SLURM_RESTART_COUNT") ? " restart " : "", text_of("SLURM_RESTART_COUNT"));
}
