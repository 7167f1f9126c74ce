/* The clients' side of the watcher's socket. It runs inside malloc, so it calls the kernel
 * directly; base/io.h says why. */
#include "finding/record/handover.h"

#include "base/io.h"
#include "base/options.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 2,
    /* A watcher that is just starting or ending has the name, and refuses connections. */
    TRIES = 100,
    PAUSE_NS = 10000000,
    STARTS = 2, /* after which the watcher is taken to be broken */
    STACK_SIZE = 16 << 10,
};

static bool set_patience(int socket, int option, uint32_t seconds)
{
    const struct timeval patience = {.tv_sec = seconds};
    return setsockopt(socket, SOL_SOCKET, option, &patience, sizeof patience) == 0;
}

typedef struct birth {
    int listener;
    const char *arguments[5];
    const char *environment[2];
    alignas(16) char stacks[2][STACK_SIZE];
} birth;

/* The watcher gets none of the job's environment but this, which it may need to find its libraries.
 * It is looked up early, since a later start may come from the realloc inside setenv. */
static const char *library_path(void)
{
    static const char *setting;
    static bool has_looked;
    for (char *const *each = environ; !has_looked && each && *each; each++)
        if (strncmp(*each, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0)
            setting = *each;
    has_looked = true;
    return setting;
}

__attribute__((constructor)) static void remember_library_path(void)
{
    library_path();
}

static int become_watcher(void *argument)
{
    const birth *const plan = argument;
    setsid(); /* out of the group that a launcher kills */
    if (plan->listener != STDIN_FILENO)
        syscall(SYS_dup3, plan->listener, STDIN_FILENO, 0);
    syscall(SYS_fcntl, STDIN_FILENO, F_SETFD, 0);
    return (int)syscall(SYS_execve, plan->arguments[0], plan->arguments, plan->environment);
}

static int orphan_watcher(void *argument)
{
    birth *const plan = argument;
    return clone(become_watcher, plan->stacks[1] + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD,
                 plan) < 0;
}

/* The program must not notice. So no page is copied, the child in between ends without a signal,
 * and the watcher is nobody's child to wait for. It starts with all signals blocked. */
static void start_watcher(int listener, const char *command, const char *folder, const char *run_id)
{
    static birth plan; /* only the winner of the name comes here */
    plan.listener = listener;
    plan.environment[0] = library_path();
    memcpy(plan.arguments, (const char *[]){command, "watch", folder, run_id, NULL},
           sizeof plan.arguments);
    sigset_t all, before;
    memset(&all, 0xff, sizeof all);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, _NSIG / 8);
    const pid_t child =
        clone(orphan_watcher, plan.stacks[0] + STACK_SIZE, CLONE_VM | CLONE_VFORK, &plan);
    if (child > 0)
        syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, _NSIG / 8);
}

bool haft_handover_is_own(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* Never a standard stream, which a program may have closed. */
static int new_socket(void)
{
    const int first = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (first < 0 || first > STDERR_FILENO)
        return first;
    const int moved = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    haft_close(first);
    return moved;
}

int haft_handover_connect(const char *run_id, const char *command, const char *folder)
{
    /* The host's name tells apart containers that share a network. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "haft.%u.%.32s.%.50s", geteuid(),
             run_id, host);
    const socklen_t size =
        offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    for (int tries = 0, starts = 0; tries < TRIES; tries++) {
        const int end = new_socket();
        if (!set_patience(end, SO_SNDTIMEO, PATIENCE_SECONDS)) {
            haft_close(end);
            return -1;
        }
        if (TEMP_FAILURE_RETRY(syscall(SYS_connect, end, &address, size)) == 0) {
            if (haft_handover_is_own(end))
                return end;
            errno = EPERM;
        }
        if (errno != ECONNREFUSED || !command || starts == STARTS || access(command, X_OK) != 0) {
            haft_close(end);
            return -1;
        }
        /* The name has one winner. Connections wait in its queue until the watcher runs. */
        if (bind(end, (const struct sockaddr *)&address, size) == 0 &&
            listen(end, SOMAXCONN) == 0) {
            start_watcher(end, command, folder, run_id);
            starts++;
        } else {
            haft_sleep(PAUSE_NS);
        }
        haft_close(end);
    }
    errno = ECONNREFUSED;
    return -1;
}

bool haft_handover_send(int socket, haft_handover message, int descriptor)
{
    message.parent = getppid();
    union {
        struct cmsghdr head;
        char bytes[CMSG_SPACE(sizeof descriptor)];
    } rights = {.bytes = {0}};
    rights.head.cmsg_len = CMSG_LEN(sizeof descriptor);
    rights.head.cmsg_level = SOL_SOCKET;
    rights.head.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&rights.head), &descriptor, sizeof descriptor);
    const struct msghdr packet = {.msg_iov = &(struct iovec){&message, sizeof message},
                                  .msg_iovlen = 1,
                                  .msg_control = &rights,
                                  .msg_controllen = descriptor < 0 ? 0 : sizeof rights};
    return TEMP_FAILURE_RETRY(syscall(SYS_sendmsg, socket, &packet, MSG_NOSIGNAL)) > 0;
}

bool haft_handover_await(int socket, uint32_t seconds, haft_receipt *receipt)
{
    /* A timer's signal must not start the wait anew each time. */
    const uint64_t deadline_ns = haft_nanoseconds(CLOCK_MONOTONIC) + seconds * UINT64_C(1000000000);
    long size = -1;
    errno = set_patience(socket, SO_RCVTIMEO, seconds) ? EINTR : 0;
    while (size < 0 && errno == EINTR && haft_nanoseconds(CLOCK_MONOTONIC) < deadline_ns)
        size = syscall(SYS_read, socket, receipt, sizeof *receipt);
    receipt->name[NAME_MAX] = '\0';
    return size == sizeof *receipt;
}

bool haft_handover_file(int descriptor)
{
    const int socket = haft_handover_connect(haft_option_text(HAFT_OPTION_RUN_ID),
                                             haft_option_text(HAFT_OPTION_WATCHER),
                                             haft_option_text(HAFT_OPTION_OUT));
    const bool sent =
        socket >= 0 &&
        haft_handover_send(socket, (haft_handover){.errand = HAFT_ERRAND_FILE}, descriptor);
    haft_close(socket);
    return sent;
}

void haft_handover_kill(haft_errand errand, int32_t target)
{
    const int socket = haft_handover_connect(haft_option_text(HAFT_OPTION_RUN_ID), NULL, NULL);
    if (socket >= 0)
        haft_handover_send(socket, (haft_handover){.errand = errand, .pid = target}, -1);
    haft_close(socket);
}

void haft_handover_exit(void)
{
    const int socket = haft_handover_connect(haft_option_text(HAFT_OPTION_RUN_ID), NULL, NULL);
    haft_receipt receipt;
    if (socket >= 0 && haft_handover_send(socket, (haft_handover){.errand = HAFT_ERRAND_EXIT}, -1))
        haft_handover_await(socket, PATIENCE_SECONDS, &receipt);
    haft_close(socket);
}
