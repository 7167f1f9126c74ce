/* haft installs no signal handler, and a thread cannot trace its own process. So a helper process
 * that shares the memory stops the threads with ptrace. It runs on the caller's thread-local
 * storage, and therefore makes only system calls, while the caller waits. */
#include "audit/heap/stop.h"

#include "base/pages.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREAD_LIMIT = 1 << 15,
    HELPER_STACK = 64 << 10,
    PATIENCE_SECONDS = 10, /* a thread may be stuck in the kernel, as on a dead file server */
};

typedef enum stage {
    HELPER_GONE, /* the kernel writes this when the helper ends */
    CREATED,
    PERMITTED,
    STOPPED,
    LET_GO,
} stage;

static struct {
    _Atomic stage stage;
    pid_t process, caller, helper;
    bool main_ended; /* it stays listed */
    int tasks;       /* /proc/self/task */
    audit_stopped stopped;
} job;

/* The C library keeps at most 40 MB of stacks. */
static _Atomic pthread_t ended[1024];

static void move_to(stage next)
{
    atomic_store(&job.stage, next);
    syscall(SYS_futex, &job.stage, FUTEX_WAKE, 1, NULL);
}

static bool wait_while(stage present, const struct timespec *patience)
{
    for (int tries = 0; atomic_load(&job.stage) == present && (!patience || tries < 2); tries++)
        syscall(SYS_futex, &job.stage, FUTEX_WAIT, present, patience);
    return atomic_load(&job.stage) != present;
}

static bool read_registers(pid_t id, uintptr_t set, void *into, size_t size)
{
    return ptrace(PTRACE_GETREGSET, id, set, &(struct iovec){into, size}) == 0;
}

/* Returns false if the thread is there and cannot be stopped. */
static bool stop_thread(pid_t id)
{
    audit_stopped_thread *const thread = &job.stopped.threads[job.stopped.count];
    int status;
    if (job.stopped.count == THREAD_LIMIT)
        return false;
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) != 0)
        return syscall(SYS_tgkill, job.process, id, 0) != 0;
    if (ptrace(PTRACE_INTERRUPT, id, NULL, NULL) != 0 ||
        syscall(SYS_wait4, id, &status, __WALL, NULL) != id || !WIFSTOPPED(status))
        return true;
    thread->id = id;
    thread->signal = status >> 16 ? 0 : WSTOPSIG(status);
    job.stopped.count++;
    read_registers(id, NT_PRFPREG, thread->vector_registers, sizeof thread->vector_registers);
    const bool known =
        read_registers(id, NT_PRSTATUS, &thread->registers, sizeof thread->registers);
#if defined(__x86_64__)
    thread->sp = thread->registers.rsp;
#elif defined(__aarch64__)
    thread->sp = thread->registers.sp;
#endif
    return known;
}

static bool is_stopped(pid_t id)
{
    for (size_t i = 0; i < job.stopped.count; i++)
        if (job.stopped.threads[i].id == id)
            return true;
    return id == job.caller || (id == job.process && job.main_ended);
}

/* Whether @p visit holds for every thread that still runs, besides the caller. */
static bool all_running(bool (*visit)(pid_t id))
{
    _Alignas(struct dirent64) static char entries[4096];
    lseek(job.tasks, 0, SEEK_SET);
    for (long size; (size = syscall(SYS_getdents64, job.tasks, entries, sizeof entries)) > 0;)
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *const entry = (const void *)at;
            const pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
            if (id && !is_stopped(id) && !visit(id))
                return false;
            at += entry->d_reclen;
        }
    return true;
}

static int help(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    wait_while(CREATED, NULL);
    /* A thread may start another before it is stopped. */
    bool possible = true;
    for (size_t before = SIZE_MAX; possible && before != job.stopped.count;) {
        before = job.stopped.count;
        possible = all_running(stop_thread);
    }
    if (possible) {
        move_to(STOPPED);
        wait_while(STOPPED, NULL);
    }
    for (size_t i = 0; i < job.stopped.count; i++)
        ptrace(PTRACE_DETACH, job.stopped.threads[i].id, NULL,
               (uintptr_t)job.stopped.threads[i].signal);
    return 0;
}

static bool refuse(pid_t id)
{
    (void)id;
    return false;
}

static bool start_helper(void)
{
    char *const stack = haft_pages_keep(HELPER_STACK);
    job.stopped.threads = haft_pages_map(THREAD_LIMIT * sizeof(audit_stopped_thread), 0);
    if (!stack || !job.stopped.threads)
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    job.stage = CREATED;
    /* It sends no SIGCHLD when it ends. */
    job.helper = clone(help, stack + HELPER_STACK,
                       CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID,
                       NULL, NULL, NULL, &job.stage);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (job.helper < 0)
        return false;
    prctl(PR_SET_PTRACER, job.helper); /* where Yama allows only ancestors to trace */
    stage created = CREATED;
    if (atomic_compare_exchange_strong(&job.stage, &created, PERMITTED))
        syscall(SYS_futex, &job.stage, FUTEX_WAKE, 1, NULL);
    if (!wait_while(PERMITTED, &(struct timespec){.tv_sec = PATIENCE_SECONDS / 2}))
        kill(job.helper, SIGKILL);
    return atomic_load(&job.stage) == STOPPED;
}

bool audit_threads_stop(audit_stopped *stopped)
{
    job.process = getpid();
    job.caller = gettid();
    job.main_ended = access("/proc/self/exe", F_OK) != 0 && errno == ENOENT;
    job.tasks = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const bool done = job.tasks >= 0 && (all_running(refuse) || start_helper());
    close(job.tasks);
    *stopped = done ? job.stopped : (audit_stopped){0};
    return done;
}

void audit_threads_let_go(void)
{
    if (job.helper <= 0)
        return;
    move_to(LET_GO);
    waitpid(job.helper, NULL, __WALL);
}

void audit_thread_note_end(void)
{
    const pthread_t self = pthread_self();
    atomic_store(&ended[haft_mix(self) % HAFT_COUNT_OF(ended)], self);
}

/* A pthread_t points to the thread's descriptor, at the top of its stack. */
uintptr_t audit_ended_stack_top(uintptr_t start, uintptr_t end)
{
    clockid_t unused;
    for (size_t i = 0; i < HAFT_COUNT_OF(ended); i++) {
        const pthread_t thread = atomic_load(&ended[i]);
        /* The second test fails if another thread runs there now. */
        if (thread > start && thread + 1024 < end && pthread_getcpuclockid(thread, &unused) != 0)
            return thread;
    }
    return 0;
}
