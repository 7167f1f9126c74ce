/* Runs the user's command. It stays in haft's process group and inherits every descriptor, so
 * terminals, standard input and a launcher's own channels work as without haft.
 *
 * haft run stands where the command would, so a signal for that one process must be passed on. But
 * terminals, Hydra and Open MPI signal the whole process group, and Slurm may signal every process
 * of a step. The command then has the signal already, and nothing in the signal says so.
 *
 * So haft keeps a witness: an idle child in the same group, with every signal blocked. Nobody knows
 * its pid. If the witness has got the same signal from the same sender, so has the command. */
#include "cli/run/child.h"

#include "cli/support/status.h"
#include "cli/support/text.h"
#include "finding/record/notice.h"

#include <errno.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436 /* from Linux 5.9 on */
#endif

enum {
    /* How long a sender that goes through a list of pids may take to reach the witness. */
    SENDER_DELAY_NS = 20000000,
    /* A witness that takes longer has been stopped or killed, and is replaced. */
    ANSWER_MILLISECONDS = 2000,
};

typedef struct question {
    int number;
    pid_t sender;
    struct timespec patience;
} question;

static const struct timespec at_once;
static sigset_t all, users_mask;
static pid_t command;
static char *const *command_words;
static helper witness;

helper helper_start(void (*work)(const void *argument), const void *argument)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (helper){.socket = -1};
    const pid_t pid = fork();
    if (pid == 0) {
        /* A launcher waits until every process has closed the pipes that it gave out. */
        dup2(ends[1], STDIN_FILENO);
        if (syscall(SYS_close_range, STDIN_FILENO + 1, ~0U, 0) != 0)
            for (int descriptor = STDIN_FILENO + 1; descriptor < FD_SETSIZE; descriptor++)
                close(descriptor);
        work(argument);
        _exit(0);
    }
    close(ends[1]);
    return (helper){pid, ends[0]};
}

void helper_end(helper *process)
{
    if (process->pid > 0 && kill(process->pid, SIGKILL) == 0)
        waitpid(process->pid, NULL, 0);
    close(process->socket);
}

void signals_hold(void)
{
    /* A fault of haft's own still ends it, since the kernel unblocks that signal. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &users_mask);
}

void signals_release(void)
{
    while (sigtimedwait(&all, NULL, &at_once) > 0)
        continue;
    /* Writing past ulimit -f is an error to report, and no reason to lose the command's status. */
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_SETMASK, &users_mask, NULL);
}

static sigset_t only(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    return one;
}

static bool take_one(int number, siginfo_t *taken, const struct timespec *patience)
{
    const sigset_t one = only(number);
    return TEMP_FAILURE_RETRY(sigtimedwait(&one, taken, patience)) > 0;
}

static void answer_questions(const void *unused)
{
    (void)unused;
    /* pkill and pidof, when they look for haft, must not find the witness. */
    memset(program_invocation_name, 0, (size_t)(command_words[0] - program_invocation_name));
    stpcpy(program_invocation_name, "witness");
    prctl(PR_SET_NAME, "witness");
    prctl(PR_SET_DUMPABLE, 0);
    for (question asked; read(STDIN_FILENO, &asked, sizeof asked) == sizeof asked;) {
        bool seen = false;
        for (siginfo_t own; !seen && take_one(asked.number, &own, &asked.patience);)
            seen = own.si_pid == asked.sender;
        send(STDIN_FILENO, &seen, sizeof seen, MSG_NOSIGNAL);
    }
}

static bool witness_has_got(const siginfo_t *signal, long patience_ns)
{
    const question asked = {signal->si_signo, signal->si_pid, {.tv_nsec = patience_ns}};
    struct pollfd answer = {.fd = witness.socket, .events = POLLIN};
    bool seen = false;
    if (send(witness.socket, &asked, sizeof asked, MSG_NOSIGNAL) < 0 ||
        poll(&answer, 1, ANSWER_MILLISECONDS) != 1 ||
        read(witness.socket, &seen, sizeof seen) != sizeof seen) {
        helper_end(&witness);
        witness = helper_start(answer_questions, NULL);
    }
    return seen;
}

static bool came_to_all(const siginfo_t *signal)
{
    /* Only a sender's first signal to haft alone is delayed, so that a burst keeps its pace. */
    static pid_t lone_sender = -1;
    const bool seen = witness_has_got(signal, signal->si_pid == lone_sender ? 0 : SENDER_DELAY_NS);
    lone_sender = seen ? -1 : signal->si_pid;
    /* A repeat that came meanwhile has merged with the first in the witness, but not in haft. */
    for (siginfo_t repeat;
         seen && signal->si_signo < SIGRTMIN && take_one(signal->si_signo, &repeat, &at_once);)
        witness_has_got(&repeat, 0);
    return seen;
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static void pass_on(const siginfo_t *signal)
{
    const int number = signal->si_signo;
    const bool to_all = came_to_all(signal);
    /* SIGCONT cancels a stop that is pending, also in the witness. */
    sigset_t pending;
    if (is_stop(number) && sigpending(&pending) == 0 && sigismember(&pending, SIGCONT))
        return;
    if (!to_all && signal->si_code == SI_QUEUE)
        sigqueue(command, number, signal->si_value);
    else if (!to_all)
        kill(command, number);
    /* The command has made a group of its own, as timeout does. Without haft it would have been
     * the leader of this one, and stayed in it. */
    else if (getpgrp() == getpid() && getpgid(command) == command)
        killpg(command, number);
}

/* Whether @p signal is news for haft: of its child, of its FIFO, or of a write that failed. */
static bool is_hafts_own(const siginfo_t *signal)
{
    return signal->si_code > SI_USER ? signal->si_signo == SIGCHLD || signal->si_signo == SIGIO
                                     : signal->si_pid == getpid();
}

int signals_take(const struct timespec *pause, bool child_is_stopped)
{
    static int stop_signal;
    if (stop_signal && child_is_stopped) {
        const sigset_t one = only(stop_signal);
        raise(stop_signal);
        sigprocmask(SIG_UNBLOCK, &one, NULL);
        sigprocmask(SIG_BLOCK, &one, NULL);
        stop_signal = 0;
    }
    siginfo_t signal;
    const int number = sigtimedwait(&all, &signal, pause);
    if (number < 0)
        return 0;
    if (is_stop(number) || number == SIGCONT)
        stop_signal = is_stop(number) ? number : 0;
    if (!is_hafts_own(&signal))
        pass_on(&signal);
    return number;
}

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

void child_become(char *const *arguments)
{
    if (sigismember(&all, SIGCHLD)) {                 /* signals are held */
        take_one(SIGXFSZ, &(siginfo_t){0}, &at_once); /* from a write of haft's own */
        sigprocmask(SIG_SETMASK, &users_mask, NULL);
    }
    execvp(arguments[0], arguments);
    _exit(cannot_run(arguments[0], errno));
}

pid_t child_start(char *const *arguments)
{
    /* The auditor checks the programs that start below the command, but not the command itself. */
    char path[PATH_MAX];
    if (haft_program_checks_begin() && haft_program_find(arguments[0], path) == 0)
        haft_program_check(path, environ, true);
    /* Ignoring SIGCHLD, which is inherited, would discard the status. */
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    const pid_t parent = getpid();
    command_words = arguments;
    command = fork();
    if (command == 0) {
        /* A launcher that kills haft outright means to kill the rank. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(RUN_FAILED);
        sigaction(SIGCHLD, &on_child, NULL);
        child_become(arguments);
    }
    if (command < 0)
        complain("cannot start %s: %s", arguments[0], strerror(errno));
    else
        witness = helper_start(answer_questions, NULL);
    return command;
}

bool child_has_ended(int *wait_status, struct rusage *used)
{
    return wait4(command, wait_status, WNOHANG | WUNTRACED | WCONTINUED, used) == command &&
           (WIFEXITED(*wait_status) || WIFSIGNALED(*wait_status));
}

int child_end(int wait_status, bool names_signal)
{
    helper_end(&witness);
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    /* The shell or launcher would have said this, and now sees only a status. */
    const int number = WTERMSIG(wait_status);
    if (names_signal && number != SIGINT && number != SIGPIPE && number != SIGTERM)
        complain("%s was ended by signal %d (%s)", command_words[0], number, strsignal(number));
    return RUN_SIGNAL_BASE + number;
}
