/* Works out which job a haft run belongs to. The runs of a job's ranks do not communicate, so they
 * have only the launcher's variables to agree by. */
#include "cli/run/describe.h"

#include "base/io.h"
#include "base/launcher.h"
#include "cli/report/report.h"
#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/vitals.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#define COMMAND_LIMIT 1000

static const char *command_text(arena *memory, char *const *arguments)
{
    const char *text = arguments[0];
    for (size_t index = 1; arguments[index]; index++) {
        if (strlen(text) + strlen(arguments[index]) > COMMAND_LIMIT)
            return arena_format(memory, "%s ...", text);
        text = arena_format(memory, "%s %s", text, arguments[index]);
    }
    return text;
}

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

/* Hydra puts no name of the job in the environment. But its proxy made the PMI socket, and every
 * proxy of a job is told the port on which mpiexec listens. Returns 0 if that is not to be had. */
static long hydra_port(arena *memory)
{
    struct ucred maker;
    socklen_t size = sizeof maker;
    input words = {0};
    if (getsockopt(haft_launcher_number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &maker, &size) == 0)
        input_read(&words, arena_format(memory, "/proc/%d/cmdline", (int)maker.pid), MEBIBYTE);
    static const char flag[] = "--control-port";
    const char *found = words.size ? memmem(words.bytes, words.size, flag, sizeof flag) : NULL;
    const char *colon = found ? strrchr(found + sizeof flag, ':') : NULL;
    const long port = colon ? strtol(colon + 1, NULL, 10) : 0;
    memory_free(words.bytes);
    return port;
}

/* The name is the same on every rank, and another in the next job. */
static const char *job_name(arena *memory, const haft_launcher *launcher)
{
    const long port = hydra_port(memory);
    if (port)
        return arena_format(memory, "hydra %ld", port);
    if (is_slurms(launcher))
        return arena_format(memory, "%s.%s", text_of(launcher->job), text_of("SLURM_STEP_ID"));
    /* Slurm's cray_shasta plugin sets both, and its PMI_JOBID is the same in every step. */
    if (strcmp(launcher->job, "PMI_JOBID") == 0 && getenv("PALS_APID"))
        return arena_text(memory, text_of("PALS_APID"));
    /* Flux sets PMI_RANK, but no PMI_JOBID. */
    return arena_text(memory, getenv(launcher->job) ?: text_of("FLUX_JOB_ID"));
}

static void describe_slurm_job(arena *memory, const char *program, run_record *record)
{
    /* A job that is requeued keeps its number. */
    const char *const job = text_of("SLURM_JOB_ID"), *const restarts =
                                                         text_of("SLURM_RESTART_COUNT");
    record->attempt =
        arena_format(memory, "%llu-%llu", strtoull(job, NULL, 10), strtoull(restarts, NULL, 10));
    /* Whatever a batch script runs is a step. At the prompt of an allocation only what srun starts
     * is, and anything else is more likely a rerun. */
    if (record->scripted || strcmp(text_base_name(program), "srun") == 0 ||
        (record->rank != NO_RANK && is_in_slurm_step()))
        record->batch = arena_format(memory, "%s%s%s", job, *restarts ? " restart " : "", restarts);
}

run_record describe_run(arena *memory, char *const *arguments)
{
    run_record record = {.job = "",
                         .batch = "",
                         .attempt = "",
                         .command = command_text(memory, arguments),
                         .started_ns = haft_nanoseconds(CLOCK_REALTIME),
                         .rank = NO_RANK,
                         .host = haft_vitals_this_host(),
                         .pid = getpid(),
                         .start_ticks = haft_process_read(getpid(), HAFT_PROCESS_START_TICKS),
                         .scripted = strcmp(text_of("ENVIRONMENT"), "BATCH") == 0};
    /* A launcher may be started from a shell that is itself a task of srun. */
    const haft_launcher *const launcher = haft_is_launcher(arguments[0]) ? NULL : launcher_in_use();
    if (launcher) {
        record.rank = haft_launcher_number(launcher->rank);
        record.size = MAX(haft_launcher_number(launcher->size), 0);
        record.spawned = haft_launcher_number("PMI_SPAWNED") > 0 || getenv("OMPI_PARENT_PORT");
        record.job = job_name(memory, launcher);
    }
    if (getenv("SLURM_JOB_ID"))
        describe_slurm_job(memory, arguments[0], &record);
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) < 0)
        token = record.started_ns;
    const uint64_t job =
        text_hash(TEXT_HASH_START + (uint64_t)record.size, record.job, strlen(record.job));
    record.id =
        arena_format(memory, "%0*" PRIx32 "%016" PRIx64, RUN_ID_JOB_DIGITS, (uint32_t)job, token);
    return record;
}
