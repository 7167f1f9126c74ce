/* haft record. The command runs whatever goes wrong here, and its status is passed on as it is. So
 * all that follows its end, which reads files and binaries, is done by a child with a time limit.
 *
 * Inside a launcher every rank has a haft record. Rank 0 keeps the run's record and speaks for the
 * job. Another rank speaks only if it is the first on its host to fail.
 *
 * A launcher need not end when a rank dies. By default srun lets the others wait until the job's
 * time is up, and then haft is killed too. So around a launcher a second child, the lookout,
 * explains the first failure that the command outlasts. */
#include "cli/request.h"

#include "base/parse.h"
#include "cli/load/host_file.h"
#include "cli/load/load.h"
#include "cli/render/render.h"
#include "cli/run/monitor.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "cli/timeline/usage.h"
#include "finding/record/handover.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RECEIPT_SECONDS = 15,
    CLOSING_SECONDS = 60,
    LOOKOUT_SECONDS = 2, /* between two looks for the alarm */
    ENDING_SECONDS = 4,  /* in which a launcher that ends the job after a failure has done so */
};

typedef struct recording {
    report *job;
    const char *out; /* as the user would type it */
    run_folder folder;
    int32_t rank;    /* NO_RANK around a launcher */
    bool is_implied; /* the user ran only a launcher */
    int watcher;     /* a socket */
} recording;

static bool is_switched_off(void)
{
    const char *const setting = getenv("HAFT_RECORD") ?: "";
    const haft_span word = haft_span_trimmed(setting, strlen(setting));
    uint64_t is_on = true;
    if (word.length && !haft_parse_switch(word, &is_on))
        complain("HAFT_RECORD is on or off, not '%s'; it is taken as on", setting);
    return !is_on;
}

static const char *default_folder(arena *memory)
{
    /* A job may work in a folder that only one host has, but it was submitted from a shared one. */
    const char *const chosen = getenv("HAFT_RECORD_DIR");
    const char *const parent = chosen && *chosen ? chosen : getenv("SLURM_SUBMIT_DIR") ?: "";
    const char *const job = getenv("SLURM_JOB_ID");
    return arena_format(memory, "%s%shaft-%s", parent, *parent ? "/" : "",
                        job && !strchr(job, '/') ? job : "record");
}

/* Returns false after saying why nothing will be recorded. */
static bool begin(recording *run, char *const *arguments)
{
    arena *const memory = &run->job->memory;
    run_record *const record = &run->folder.record;
    *record = environment_describe_run(memory, arguments);
    run->rank = record->rank;
    environment_share_record(memory, record);
    const bool keeps_record = run->rank <= 0;
    if (!(keeps_record ? folder_begin(&run->folder, run->out)
                       : folder_join(&run->folder, run->out)) ||
        run->folder.trouble) {
        if (keeps_record)
            complain("nothing is recorded: %s", run->folder.trouble);
        return false;
    }
    const char *const self = environment_own_path(memory);
    run->watcher = self ? haft_handover_connect(record->id, self, run->folder.path) : -1;
    const haft_handover hold = {.errand = HAFT_ERRAND_HOLD, .is_rank = run->rank != NO_RANK};
    if (!haft_handover_send(run->watcher, hold, -1)) {
        complain("nothing is recorded: cannot start the watcher: %s", strerror(errno));
        return false;
    }
    return environment_observe(memory, run->folder.path, record, run->rank == NO_RANK);
}

static const char *alarm_of(const recording *run)
{
    return host_alarm_path(&run->job->memory, run->folder.path, run->folder.record.id);
}

static void look_out(const recording *run)
{
    const char *const alarm = alarm_of(run);
    for (bool has_spoken = false; !has_spoken;) {
        while (access(alarm, F_OK) != 0)
            sleep(LOOKOUT_SECONDS);
        sleep(ENDING_SECONDS);
        unlink(alarm);
        report *const so_far = report_new(NULL);
        run_record record = run->folder.record;
        load_run(so_far, run->folder.path, &run->folder.older, &record);
        has_spoken = render_failure_so_far(so_far, run->out, stderr);
        report_free(so_far);
    }
    fflush(stderr);
}

/* Returns the lookout's pid, or -1. */
static pid_t start_lookout(const recording *run)
{
    const pid_t parent = getpid();
    const pid_t lookout = run->rank == NO_RANK ? fork() : -1;
    if (lookout != 0)
        return lookout;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(run->watcher);
    if (getppid() == parent)
        look_out(run);
    _exit(EXIT_SUCCESS);
}

static void close_run(recording *run, haft_handover end)
{
    report *const job = run->job;
    run_record *const record = &run->folder.record;
    haft_receipt receipt = {0};
    const bool is_saved = haft_handover_send(run->watcher, end, -1) &&
                          haft_handover_await(run->watcher, RECEIPT_SECONDS, &receipt);
    close(run->watcher);
    if (run->rank > 0 && !receipt.is_first_to_fail)
        return;
    if (receipt.error)
        complain("cannot write in %s: %s", run->out, strerror(receipt.error));
    else if (!is_saved)
        complain("the watcher does not answer, so the last figures may be missing");
    record->ended = true;
    usage_of(job)->is_brief = !record->status;
    if (run->rank > 0) {
        load_host(job, run->folder.path, receipt.name, record);
    } else {
        load_run(job, run->folder.path, &run->folder.older, record);
        folder_end(&run->folder);
        unlink(alarm_of(run));
    }
    /* A command that fails by itself has said why, but one that is killed has not. */
    const bool owes_words =
        !run->is_implied && (!record->status || record->status > RUN_SIGNAL_BASE);
    if (!job->files.count && run->rank == NO_RANK && run->is_implied)
        folder_withdraw(&run->folder);
    else if (!job->processes && !receipt.error && owes_words)
        render_messages(job, false);
    if (!receipt.error && !receipt.follows_a_failure)
        render_closing(job, run->out, record->status, run->rank <= 0, stderr);
    fflush(stderr);
}

static void close_run_apart(recording *run, haft_handover end)
{
    int ends[2];
    const pid_t closer = pipe(ends) == 0 ? fork() : -1;
    if (closer == 0) {
        close_run(run, end);
        _exit(EXIT_SUCCESS);
    }
    if (closer < 0)
        return;
    close(run->watcher);
    close(ends[1]);
    if (poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, CLOSING_SECONDS * 1000) == 1)
        waitpid(closer, NULL, 0);
    else
        kill(closer, SIGKILL);
}

/* A launcher tells a signal from a status of 128 and more, and so may a script. */
static int end_as(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, WTERMSIG(wait_status));
    prctl(PR_SET_DUMPABLE, 0); /* or its core would replace the command's */
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
    return RUN_SIGNAL_BASE + WTERMSIG(wait_status);
}

static int record_command(report *job, const char *out, char *const *arguments, bool is_implied)
{
    arena *const memory = &job->memory;
    /* A haft record that the user has typed takes over from one further up. */
    if (!is_implied)
        environment_stop_observing(memory);
    if (is_switched_off() || getenv("HAFT_RUN_ID"))
        child_become(arguments);
    const int missing = child_find(arguments[0]);
    if (missing)
        return missing;

    signals_hold();
    recording run = {.job = job,
                     .out = out ?: default_folder(memory),
                     .folder = {.memory = memory},
                     .is_implied = is_implied};
    const pid_t child = begin(&run, arguments) ? child_start(arguments) : -1;
    if (child < 0)
        child_become(arguments);
    const pid_t lookout = start_lookout(&run);
    struct rusage used;
    int status = 0;
    while (!child_has_ended(&status, &used))
        signals_take(NULL, WIFSTOPPED(status));
    if (lookout > 0 && kill(lookout, SIGKILL) == 0)
        waitpid(lookout, NULL, 0);
    run.folder.record.status = child_end(status, false);
    close_run_apart(&run, (haft_handover){.errand = run.rank == NO_RANK ? HAFT_ERRAND_JOB_ENDED
                                                                        : HAFT_ERRAND_RANK_ENDED,
                                          .pid = child,
                                          .wait_status = status,
                                          .peak_resident = monitor_peak_of_child(&used),
                                          .awaits_others = run.rank <= 0});
    return end_as(status);
}

int command_record(const request *asked)
{
    if (!asked->operands[0])
        refuse("haft record needs a command to run");
    return record_command(asked->job, asked->out, asked->operands, false);
}

int command_launch(report *job, char **arguments)
{
    arguments[0] = (char *)text_base_name(arguments[0]);
    environment_leave_path(&job->memory, arguments[0]);
    /* What is typed in an interactive step is no job to record. */
    for (char *const *each = arguments; *each; each++)
        if (strcmp(*each, "--pty") == 0)
            child_become(arguments);
    return record_command(job, NULL, arguments, true);
}
