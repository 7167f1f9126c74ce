/* The variables of each launcher, and the names of programs that start others. This file uses only
 * the C library, since the small library that --valgrind preloads is built with it too. */
#include "base/launcher.h"

#include "base/common.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

enum {
    NO_RANK = -1,
    NOT_SET = -2
};

static _Atomic int32_t chosen = NOT_SET;

/* An MPI's own launcher comes before the batch system, which may have started only that. */
static const haft_launcher launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
    {"PMI_RANK", "PMI_SIZE", "PMI_JOBID"},
    {"PMI_ID", "PMI_SIZE", "PMI_JOBID"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", "PMIX_NAMESPACE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "PMI_JOBID"},
    {"PALS_RANKID", "PMI_SIZE", "PALS_APID"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_JOB_ID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"},
};

int32_t haft_launcher_number(const char *variable)
{
    const char *const text = getenv(variable);
    if (!text)
        return -1;
    char *end;
    const int saved_errno = errno;
    const long long number = strtoll(text, &end, 10);
    errno = saved_errno;
    const bool whole = end != text && end[strspn(end, " \t\r\n")] == '\0';
    return whole && number >= 0 && number <= INT32_MAX ? (int32_t)number : -1;
}

const haft_launcher *haft_launcher_in_use(void)
{
    for (size_t row = 0; row < HAFT_COUNT_OF(launchers); row++)
        if (haft_launcher_number(launchers[row].rank) >= 0)
            return &launchers[row];
    return NULL;
}

haft_program_role haft_role_of(const char *program)
{
    /* Each pattern begins with a letter. None is hydra_*, which would take in a user's
     * hydra_solver. */
    static const struct {
        haft_program_role role;
        const char *patterns[20];
    } roles[] = {
        {HAFT_ROLE_LAUNCHER,
         {"mpiexec", "mpiexec[._-]*", "mpirun", "mpirun[._-]*", "orterun", "prterun", "prun",
          "srun", "aprun", "jsrun"}},
        {HAFT_ROLE_DAEMON,
         {"orted", "prte", "prted", "hydra_*proxy", "hydra_persist", "hydra_nameserver",
          "slurmstepd", "flux-shell"}},
        {HAFT_ROLE_REMOTE_SHELL, {"ssh", "rsh"}},
        {HAFT_ROLE_SHELL,
         {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "busybox", "env", "timeout", "time",
          "unshare", "numactl", "taskset", "sudo", "su", "haft"}},
    };
    const char *const name = basename(program);
    for (size_t row = 0; row < HAFT_COUNT_OF(roles); row++)
        for (const char *const *pattern = roles[row].patterns; *pattern; pattern++)
            if (**pattern == *name && fnmatch(*pattern, name, 0) == 0)
                return roles[row].role;
    return HAFT_ROLE_PROGRAM;
}

bool haft_is_launcher(const char *program)
{
    return haft_role_of(program) >= HAFT_ROLE_LAUNCHER;
}

static bool name_fits_any(const char *path, const char *const *patterns, size_t count)
{
    for (size_t row = 0; row < count; row++)
        if (fnmatch(patterns[row], basename(path), 0) == 0)
            return true;
    return false;
}

bool haft_is_mpi_library(const char *path)
{
    /* Not libmpi_*, which would take in a user's libmpi_helpers.so. */
    static const char *const patterns[] = {
        "libmpi.so*",   "libmpich*",      "libmpifort*",     "libmpicxx*",     "libmpi_abi*",
        "libmpi_cxx*",  "libmpi_*mpifh*", "libmpi_*usempi*", "libmpi_ilp64*",  "libmpi_ibm*",
        "libmpi_cray*", "libmpi_gnu*",    "libmpi_intel*",   "libmpi_nvidia*", "libmpi_aocc*",
        "libmpi_amd*",  "libopen_mpi.so*"};
    return name_fits_any(path, patterns, HAFT_COUNT_OF(patterns));
}

bool haft_is_part_of_mpi(const char *path)
{
    static const char *const patterns[] = {
        "libopen-pal*",  "libopen-rte*",         "libuc?.so*",     "libuc?_*.so*",
        "libfabric.so*", "lib*-fi.so*",          "libpmi.so*",     "libpmi2.so*",
        "libpmix.so*",   "libhwloc.so*",         "libevent_core*", "libevent_pthreads*",
        "libpsm2.so*",   "libpsm_infinipath.so*"};
    return haft_is_mpi_library(path) || name_fits_any(path, patterns, HAFT_COUNT_OF(patterns));
}

bool haft_is_system_file(const char *path)
{
    static const char *const folders[] = {"/bin/", "/sbin/", "/lib/", "/lib64/", "/libexec/"};
    if (strncmp(path, "/usr/", strlen("/usr/")) == 0)
        path += strlen("/usr");
    for (size_t row = 0; row < HAFT_COUNT_OF(folders); row++)
        if (strncmp(path, folders[row], strlen(folders[row])) == 0)
            return true;
    return false;
}

void haft_rank_choose(int32_t rank)
{
    atomic_store(&chosen, rank < 0 ? NO_RANK : rank);
}

int32_t haft_rank(void)
{
    if (atomic_load(&chosen) != NOT_SET)
        return atomic_load(&chosen);
    const haft_launcher *const launcher = haft_launcher_in_use();
    return launcher ? haft_launcher_number(launcher->rank) : NO_RANK;
}
