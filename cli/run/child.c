/* Running the user's command. The child stays in haft's process group and inherits every
 * descriptor, so terminals, standard input and a launcher's own channels work as without haft. */
#include "cli/run/child.h"

#include "cli/support/status.h"
#include "cli/support/text.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t held;
static sigset_t users_mask;

/* 0 or an errno. */
static int check_program(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

/* The same for the program that @p name stands for, whose path goes to @p found. */
static int search_path(arena *memory, const char *name, const char **found)
{
    *found = name;
    if (strchr(name, '/'))
        return check_program(name);
    const char *path = getenv("PATH");
    char *rest = arena_text(memory, path ? path : "/bin:/usr/bin");
    int worst = ENOENT;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        const char *candidate = *found =
            arena_format(memory, "%s/%s", *folder ? folder : ".", name);
        const int error = check_program(candidate);
        if (!error)
            return 0;
        /* The file is there, and not just in a folder that is closed. */
        if (error == EACCES && access(candidate, F_OK) == 0)
            worst = error;
    }
    return worst;
}

static int cannot_run(const char *name, int error)
{
    if (error != ENOENT || strchr(name, '/'))
        complain("cannot run %s: %s", name, strerror(error));
    else if (check_program(name) == 0)
        complain("%s: command not found; for the one in this folder, write ./%s", name, name);
    else
        complain("%s: command not found", name);
    return error == ENOENT ? RUN_NOT_FOUND : RUN_NOT_EXECUTABLE;
}

const char *child_path(arena *memory, const char *name)
{
    const char *path;
    return search_path(memory, name, &path) ? NULL : path;
}

int child_find(arena *memory, const char *name)
{
    const char *path;
    const int error = search_path(memory, name, &path);
    return error ? cannot_run(name, error) : 0;
}

void child_hold_signals(void)
{
    /* Not faults, which are haft's own, nor what stops a job, which must stop haft too. */
    static const int passed[] = {SIGHUP,    SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2,
                                 SIGPIPE,   SIGALRM, SIGTERM, SIGURG,  SIGXCPU,  SIGPWR,
                                 SIGVTALRM, SIGPROF, SIGCHLD, SIGCONT, SIGWINCH, SIGIO};
    sigemptyset(&held);
    for (size_t row = 0; row < COUNT_OF(passed); row++)
        sigaddset(&held, passed[row]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&held, number);
    sigprocmask(SIG_BLOCK, &held, &users_mask);
}

void child_release_signals(void)
{
    /* What came for the child too late is dropped. */
    while (sigtimedwait(&held, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &users_mask, NULL);
}

_Noreturn static void become(char *const *arguments, pid_t parent, const struct sigaction *on_child)
{
    /* A launcher that kills haft outright means to kill the rank. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(RUN_FAILED);
    sigaction(SIGCHLD, on_child, NULL);
    sigprocmask(SIG_SETMASK, &users_mask, NULL);
    execvp(arguments[0], arguments);
    _exit(cannot_run(arguments[0], errno));
}

/* A terminal signals its whole foreground group, so the child has had these already. */
static bool came_from_terminal(const siginfo_t *signal)
{
    if (signal->si_code != SI_KERNEL)
        return false;
    if (signal->si_signo == SIGHUP)
        return getsid(0) != getpid();
    return signal->si_signo == SIGINT || signal->si_signo == SIGQUIT ||
           signal->si_signo == SIGWINCH;
}

static int wait_for(pid_t child, monitor *vitals, void (*on_input)(void *context), void *context)
{
    int status;
    struct rusage used;
    while (wait4(child, &status, WNOHANG, &used) != child) {
        const struct timespec pause = monitor_tick(vitals, child);
        siginfo_t signal;
        const int number = sigtimedwait(&held, &signal, &pause);
        if (number == SIGIO)
            on_input(context);
        else if (number > 0 && number != SIGCHLD && !came_from_terminal(&signal))
            kill(child, number);
    }
    monitor_end(vitals, child, status, &used);
    return status;
}

int child_run(char *const *arguments, monitor *vitals, void (*on_input)(void *context),
              void *context)
{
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
    const int status = wait_for(child, vitals, on_input, context);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* The shell or launcher would have said this, and now sees only a status. */
    const int number = WTERMSIG(status);
    if (number != SIGINT && number != SIGPIPE && number != SIGTERM)
        complain("%s was ended by signal %d (%s)", arguments[0], number, strsignal(number));
    return RUN_SIGNAL_BASE + number;
}
