/* Reads from the environment which job a haft run belongs to, and sets the one for its command.
 *
 * The runs of a job's ranks do not communicate, so they have only the launcher's variables to agree
 * by. haft's other files are found relative to the running command, so that a build tree works, and
 * an installed tree can be moved. */
#include "cli/run/environment.h"

#include "base/io.h"
#include "base/launcher.h"
#include "cli/layout.h"
#include "cli/report/report.h"
#include "cli/run/child.h"
#include "cli/support/input.h"
#include "cli/support/text.h"
#include "finding/record/vitals.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMAND_LIMIT 1000
#define DEFAULT_STACK_DEPTH "16"

/* Before the user's own VALGRIND_OPTS, which can thus change them. The suppressions of MPI's noise
 * need deep stacks. */
#define MEMCHECK_DEFAULTS                                                            \
    "--leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite " \
    "--num-callers=50"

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
    return getenv(name) ?: "";
}

static bool is_in_slurm_step(void)
{
    return haft_launcher_number("SLURM_STEP_ID") >= 0;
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
    if (strcmp(launcher->job, "SLURM_JOB_ID") == 0)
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
    const char *const job = text_of("SLURM_JOB_ID");
    const char *const restarts = text_of("SLURM_RESTART_COUNT");
    record->attempt =
        arena_format(memory, "%llu-%llu", strtoull(job, NULL, 10), strtoull(restarts, NULL, 10));
    /* Whatever a batch script runs is a step. At the prompt of an allocation only what srun starts
     * is, and anything else is more likely a rerun. */
    if (record->scripted || strcmp(text_base_name(program), "srun") == 0 ||
        (record->rank != NO_RANK && is_in_slurm_step()))
        record->batch = arena_format(memory, "%s%s%s", job, *restarts ? " restart " : "", restarts);
}

run_record environment_describe_run(arena *memory, char *const *arguments)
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
    /* A launcher may be started from a shell that is itself a task of srun. And Slurm gives a
     * batch script a rank too, but no step. */
    const haft_launcher *const launcher = haft_launcher_in_use();
    if (launcher && !haft_is_launcher(arguments[0]) &&
        (strcmp(launcher->job, "SLURM_JOB_ID") != 0 || is_in_slurm_step())) {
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

void environment_share_record(arena *memory, run_record *record)
{
    record->observes = true;
    if (record->rank == NO_RANK)
        return;
    const char *const launch = arena_format(memory, "%s %s", record->job, record->attempt);
    record->id =
        arena_format(memory, "%.*s%016" PRIx64, RUN_ID_JOB_DIGITS, record->id, text_digest(launch));
    record->rank = NO_RANK;
    record->size = MAX(record->size, 1);
}

const char *environment_own_path(arena *memory)
{
    char path[PATH_MAX];
    return realpath("/proc/self/exe", path) ? arena_text(memory, path) : NULL;
}

/* The absolute path of the file @p name, or NULL. @p built and @p installed are its folder in a
 * build tree and once installed, relative to the command. */
static const char *locate(arena *memory, const char *built, const char *installed, const char *name)
{
    char self[PATH_MAX], path[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return NULL;
    *strrchr(self, '/') = '\0';
    const bool in_build_tree =
        access(arena_format(memory, "%s/" LAYOUT_BUILD_MARK, self), F_OK) == 0;
    const char *folder = in_build_tree ? built : installed;
    return realpath(arena_format(memory, "%s/%s/%s", *folder == '/' ? "" : self, folder, name),
                    path)
               ? arena_text(memory, path)
               : NULL;
}

const char *environment_find_helper(arena *memory, const char *name)
{
    return locate(memory, ".", LAYOUT_LIBRARIES, name);
}

static void prepend(arena *memory, const char *name, const char *first, const char *separator)
{
    const char *rest = getenv(name);
    setenv(name, rest && *rest ? arena_format(memory, "%s%s%s", first, separator, rest) : first, 1);
}

static bool preload(arena *memory, const char *built, const char *name)
{
    const char *path = locate(memory, built, LAYOUT_LIBRARIES, name);
    if (!path) {
        complain("%s is not where it was installed, in %s from the command", name,
                 LAYOUT_LIBRARIES);
        return false;
    }
    if (strchr(path, ':')) {
        complain("cannot preload %s: the loader takes a colon for a separator", path);
        return false;
    }
    /* LD_PRELOAD is split at spaces too, but the search path is not. */
    if (strchr(path, ' ')) {
        prepend(memory, "LD_LIBRARY_PATH",
                arena_copy(memory, path, (size_t)(text_base_name(path) - 1 - path)), ":");
        path = text_base_name(path);
    }
    prepend(memory, "LD_PRELOAD", path, ":");
    return true;
}

static bool add_memcheck(arena *memory)
{
    if (child_find("valgrind") != 0)
        return false;
    const char *suppressions = locate(memory, LAYOUT_SOURCE_SUPPRESSIONS, LAYOUT_SUPPRESSIONS, ".");
    if (!suppressions) {
        complain(
            "Memcheck's suppressions are not where they were installed, in %s from the command",
            LAYOUT_SUPPRESSIONS);
        return false;
    }
    setenv("HAFT_MEMCHECK", suppressions, 1);
    prepend(memory, "VALGRIND_OPTS", MEMCHECK_DEFAULTS, " ");
    return preload(memory, ".", "libhaft-memcheck.so");
}

bool environment_preload(arena *memory, const run_checks *asked)
{
    if (asked->mpi) {
        const char *const name = strcasecmp(asked->mpi, "mpich") == 0 ? "mpich" : "openmpi";
        if (strcasecmp(asked->mpi, name) != 0)
            refuse("--mpi is mpich or openmpi, not '%s'", asked->mpi);
        setenv("HAFT_MPI", name, 1);
    }
    if (!LAYOUT_HAS_AUDITOR && (asked->mpi || asked->heap || asked->buffers || asked->gpu)) {
        complain("this haft was built without its auditor, which --mpi, --heap, --buffers and "
                 "--gpu need");
        return false;
    }
    if (asked->valgrind && !add_memcheck(memory))
        return false;
    /* AddressSanitizer refuses to start behind a preloaded library, which might replace malloc. */
    prepend(memory, "ASAN_OPTIONS", "verify_asan_link_order=0", ":");
    /* Only the larger auditor replaces malloc. A plain run leaves that alone. */
    if (asked->heap || asked->buffers || asked->gpu)
        return preload(memory, "../audit", "libhaft-audit-heap.so");
    return !LAYOUT_HAS_AUDITOR || preload(memory, "../audit", "libhaft-audit.so");
}

/* Hydra and srun give ranks on other hosts the whole environment; Open MPI gives them only what is
 * listed. Which version the command will start is not known, and the list that both read,
 * mca_base_env_list, is an error in version 4 beside the user's own -x. So each gets a list that
 * the other ignores. */
static void list_for_open_mpi(arena *memory)
{
    static const char *const patterns[] = {"HAFT_*", "LD_PRELOAD", "VALGRIND_OPTS", "ASAN_OPTIONS"};
    /* Version 5 passes on what fits PMIx's patterns, of which these are the default. */
    static const char version_5[] = "PMIX_MCA_pmdl_ompi_include_envars";
    setenv(version_5, "OMPI_*,OPAL_*", 0);
    for (size_t row = 0; row < COUNT_OF(patterns); row++)
        prepend(memory, version_5, patterns[row], ",");

    /* Version 4 keeps here the names on the -x lines of its --tune files. */
    const char *names = "";
    for (char **setting = environ; *setting; setting++) {
        const char *name = arena_copy(memory, *setting, strcspn(*setting, "="));
        for (size_t row = 0; row < COUNT_OF(patterns); row++)
            if (text_matches(patterns[row], name))
                names = arena_format(memory, "%s;%s", names, name);
    }
    prepend(memory, "OMPI_MCA_mca_base_env_list_internal", names + 1, ";");
}

void environment_direct(arena *memory, const run_checks *asked, const char *folder,
                        const run_record *record)
{
    setenv("HAFT_OUT", folder, 1);
    setenv("HAFT_RUN_ID", record->id, 1);
    setenv("HAFT_TRACE", "1", 1);
    if (record->rank == NO_RANK)
        unsetenv("HAFT_RUN_LIST");
    else
        setenv("HAFT_RUN_LIST", record->path, 1);
    if (asked->heap)
        setenv("HAFT_HEAP", asked->heap, 1);
    if (asked->buffers)
        setenv("HAFT_BUFFERS", "1", 1);
    if (asked->gpu)
        setenv("HAFT_GPU", "1", 1);
    if (asked->log)
        setenv("HAFT_LOG", "1", 1);
    /* The user's own values of these stand. */
    setenv("HAFT_STACK_DEPTH", DEFAULT_STACK_DEPTH, 0);
    setenv("HAFT_PRINT", "0", 0);
    if (record->rank == NO_RANK)
        list_for_open_mpi(memory);
}

/* In a job that was submitted with --export, srun passes on only what this variable lists. */
static void list_for_srun(arena *memory)
{
    static const char name[] = "SLURM_EXPORT_ENV";
    const char *const list = getenv(name);
    if (!list || strncasecmp(list, "ALL", strlen("ALL")) == 0)
        return;
    if (strcasecmp(list, "NONE") == 0)
        unsetenv(name);
    prepend(memory, name, "LD_PRELOAD,ASAN_OPTIONS,HAFT_WATCHER,HAFT_OUT,HAFT_RUN_ID,HAFT_HEAP",
            ",");
}

bool environment_observe(arena *memory, const char *folder, const run_record *record,
                         bool is_around)
{
    if (!LAYOUT_HAS_AUDITOR) {
        complain("nothing is recorded: this haft was built without its auditor");
        return false;
    }
    if (!environment_preload(memory, &(run_checks){.heap = "sample"}))
        return false;
    setenv("HAFT_WATCHER", environment_own_path(memory), 1);
    setenv("HAFT_OUT", folder, 1);
    setenv("HAFT_RUN_ID", record->id, 1);
    setenv("HAFT_HEAP", "sample", 1);
    if (is_around) {
        list_for_open_mpi(memory);
        list_for_srun(memory);
    }
    return true;
}

void environment_stop_observing(arena *memory)
{
    if (!getenv("HAFT_WATCHER"))
        return;
    unsetenv("HAFT_WATCHER");
    unsetenv("HAFT_HEAP");
    unsetenv("HAFT_OUT");
    unsetenv("HAFT_RUN_ID");
    const char *others = "";
    for (char *rest = arena_text(memory, text_of("LD_PRELOAD")), *each;
         (each = strsep(&rest, ": "));)
        if (*each && !text_matches("libhaft-audit*", text_base_name(each)))
            others = arena_format(memory, "%s%s%s", others, *others ? ":" : "", each);
    setenv("LD_PRELOAD", others, 1);
}

void environment_leave_path(arena *memory, const char *name)
{
    struct stat own, found;
    const char *kept = NULL;
    char *rest = stat("/proc/self/exe", &own) == 0 ? arena_text(memory, text_of("PATH")) : NULL;
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (stat(arena_format(memory, "%s/%s", *folder ? folder : ".", name), &found) != 0 ||
            found.st_dev != own.st_dev || found.st_ino != own.st_ino)
            kept = kept ? arena_format(memory, "%s:%s", kept, folder) : folder;
    setenv("PATH", kept ?: "/bin:/usr/bin", 1);
}
