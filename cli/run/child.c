/* Runs the user's command. The child stays in haft's process group and inherits every descriptor,
 * so terminals, standard input and a launcher's own channels work as without haft. */
#include "cli/run/child.h"

#include "cli/run/monitor.h"
#include "cli/run/signals.h"
#include "cli/support/status.h"
#include "cli/support/text.h"
#include "finding/record/program.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int cannot_run(const char *name, int error)
{
    char here[PATH_MAX], path[PATH_MAX];
    snprintf(here, sizeof here, "./%s", name);
    if (error != ENOENT || strchr(name, '/'))
        complain("cannot run %s: %s", name, strerror(error));
    else if (haft_program_find(here, path) == 0)
        complain("%s: command not found; for the one in this folder, write %s", name, here);
    else
        complain("%s: command not found", name);
    return error == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE;
}

int child_find(const char *name)
{
    char path[PATH_MAX];
    const int error = haft_program_find(name, path);
    return error ? cannot_run(name, error) : 0;
}

/* The auditor checks the programs that start below the command, but not the command itself. */
static void check_command(const char *name)
{
    char path[PATH_MAX];
    if (haft_program_checks_begin() && haft_program_find(name, path) == 0)
        haft_program_check(path, environ, true);
}

_Noreturn static void become(char *const *arguments, pid_t parent, const struct sigaction *on_child)
{
    /* A launcher that kills haft outright means to kill the rank. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(RUN_FAILED);
    sigaction(SIGCHLD, on_child, NULL);
    signals_restore_mask();
    execvp(arguments[0], arguments);
    _exit(cannot_run(arguments[0], errno));
}

static int wait_for(pid_t child, watch *rank)
{
    monitor vitals = {.folder = rank->folder, .child = child};
    for (bool is_stopped = false;;) {
        int status;
        struct rusage used;
        if (wait4(child, &status, WNOHANG | WUNTRACED | WCONTINUED, &used) == child) {
            if (WIFEXITED(status) || WIFSIGNALED(status)) {
                monitor_end(&vitals, status, &used);
                return status;
            }
            is_stopped = WIFSTOPPED(status);
        }
        const struct timespec pause = monitor_tick(&vitals);
        if (signals_take(&pause, is_stopped) == SIGIO)
            watch_answer(rank);
    }
}

int child_run(char *const *arguments, watch *rank)
{
    check_command(arguments[0]);
    /* Ignoring SIGCHLD, which is inherited, would discard the status. */
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child == 0)
        become(arguments, parent, &on_child);
    if (child < 0) {
        complain("cannot start %s: %s", arguments[0], strerror(errno));
        return RUN_FAILED;
    }
    signals_begin(child, arguments);
    const int status = wait_for(child, rank);
    signals_end();
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* The shell or launcher would have said this, and now sees only a status. */
    const int number = WTERMSIG(status);
    if (number != SIGINT && number != SIGPIPE && number != SIGTERM)
        complain("%s was ended by signal %d (%s)", arguments[0], number, strsignal(number));
    return RUN_SIGNAL_BASE + number;
}
