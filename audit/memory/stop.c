/* Each thread is sent a signal whose handler never returns. The signal is the one with which glibc
 * passes setuid to all threads: a program can neither block nor handle it through the C library.
 * Unlike ptrace, this also works under a debugger, in a container and under a seccomp filter. */
#include "audit/memory/stop.h"

#include "audit/hook/hook.h"
#include "audit/memory/proc.h"
#include "base/io.h"
#include "base/lock.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    STOP_SIGNAL = 33,
    ID_LIMIT = 1 << 22, /* Linux's, on the ids of threads */
    RED_ZONE = 128,     /* a function may keep this much below its stack pointer */
    /* glibc blocks the signal for a moment here and there; a program that does it may for ever. */
    PATIENCE_IF_BLOCKED_NS = 100000000,
    /* A thread may be stuck in the kernel, as on a dead file server. */
    PATIENCE_SECONDS = 5,
};

typedef enum progress {
    UNASKED,
    ASKED,
    SETTLED, /* it has stopped, or runs none of the program's code */
} progress;

static _Atomic(audit_thread *) stopped;
static _Atomic uint32_t stopped_count;
static _Atomic uint8_t *progress_by_id;
static bool tried_signal, can_signal;

static HAFT_THREAD_LOCAL bool has_run_coroutines;

/* A coroutine's stack may be an array on the thread's own. */
static __typeof__(swapcontext) *real_swapcontext;
static __typeof__(setcontext) *real_setcontext;

static int wrap_swapcontext(ucontext_t *from, const ucontext_t *to)
{
    has_run_coroutines = true;
    return real_swapcontext(from, to);
}

static int wrap_setcontext(const ucontext_t *to)
{
    has_run_coroutines = true;
    return real_setcontext(to);
}

AUDIT_HOOK_LIBRARY("gnu_get_libc_version", AUDIT_HOOK(swapcontext), AUDIT_HOOK(setcontext));

static pid_t join_list(audit_thread *self, const stack_t *signal_stack)
{
    const pid_t id = (pid_t)syscall(SYS_gettid);
    self->id = pthread_self();
    self->is_main = id == getpid();
    self->has_other_stacks =
        has_run_coroutines || self->sp - (uintptr_t)signal_stack->ss_sp < signal_stack->ss_size;
    self->next = atomic_load(&stopped);
    while (!atomic_compare_exchange_weak(&stopped, &self->next, self))
        continue;
    return id;
}

static void stop_here(int signal, siginfo_t *about, void *context)
{
    (void)signal, (void)about;
    audit_thread self = {.registers = context};
#if defined(__x86_64__)
    self.sp = (uintptr_t)self.registers->uc_mcontext.gregs[REG_RSP] - RED_ZONE;
#elif defined(__aarch64__)
    self.sp = self.registers->uc_mcontext.sp;
#else /* this frame lies below the one in which the kernel saved the registers */
    self.sp = (uintptr_t)&self;
#endif
    const pid_t id = join_list(&self, &self.registers->uc_stack);
    stopped_count++;
    progress_by_id[id] = SETTLED;
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

/* The C library refuses to install a handler for its own signal. So it installs one for another,
 * and the kernel's record of that is copied. It runs on the thread's own stack, since a signal
 * stack may be too small for it, or long unmapped. */
static bool prepare_signal(void)
{
    struct sigaction action = {.sa_sigaction = stop_here, .sa_flags = SA_SIGINFO}, old;
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    uint64_t kernels[8];
    return (progress_by_id = haft_pages_map(ID_LIMIT, 0)) &&
           sigaction(SIGRTMAX, &action, &old) == 0 &&
           syscall(SYS_rt_sigaction, SIGRTMAX, NULL, kernels, _NSIG / 8) == 0 &&
           sigaction(SIGRTMAX, &old, NULL) == 0 &&
           syscall(SYS_rt_sigaction, STOP_SIGNAL, kernels, NULL, _NSIG / 8) == 0;
}

typedef struct survey {
    pid_t own_id;
    uint64_t waited_ns;
    uint32_t running, hopeless;
} survey;

/* Finds out why a thread has not answered. */
static void examine(int tasks, pid_t id, survey *now)
{
    static char text[4096];
    snprintf(text, sizeof text, "%d/status", id);
    const int file = haft_open_at(tasks, text, O_RDONLY);
    const ssize_t length = haft_read(file, text, sizeof text - 1, 0);
    haft_close(file);
    text[length > 0 ? length : 0] = '\0';
    const char *const blocked = strstr(text, "\nSigBlk:");
    /* A main thread that has ended stays listed, and io_uring's workers are the kernel's. */
    if (strstr(text, "\nState:\tZ") || strstr(text, "Name:\tiou-"))
        progress_by_id[id] = SETTLED;
    else if (now->waited_ns / 1000000000 >= PATIENCE_SECONDS ||
             (now->waited_ns >= PATIENCE_IF_BLOCKED_NS && blocked &&
              strtoull(blocked + strlen("\nSigBlk:"), NULL, 16) >> (STOP_SIGNAL - 1) & 1))
        now->hopeless++;
}

static void urge(int tasks, pid_t id, void *argument)
{
    survey *const now = argument;
    if (id == now->own_id)
        return;
    if (!tried_signal)
        can_signal = prepare_signal();
    tried_signal = true;
    if (can_signal && progress_by_id[id] == SETTLED)
        return;
    now->running++;
    if (!can_signal) {
        now->hopeless++;
    } else if (progress_by_id[id] == UNASKED) {
        progress_by_id[id] = ASKED;
        syscall(SYS_tgkill, getpid(), id, STOP_SIGNAL);
    } else if (now->waited_ns > 1000000) {
        examine(tasks, id, now);
    }
}

bool audit_threads_stop(audit_thread *self, audit_threads *threads)
{
    const pid_t id = join_list(self, &self->registers->uc_stack);
    /* The ids in a /proc of another pid namespace are of no use for signals. */
    char link[64] = "";
    const pid_t own_id = readlink("/proc/thread-self", link, sizeof link - 1) > 0
                             ? (pid_t)strtol(basename(link), NULL, 10)
                             : id;
    tried_signal = own_id != id;
    const int tasks = haft_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    if (tasks < 0)
        return false;
    haft_locks_take_all();
    const uint64_t began = haft_nanoseconds(CLOCK_MONOTONIC);
    for (uint64_t waited = 0;; waited = haft_nanoseconds(CLOCK_MONOTONIC) - began) {
        /* A thread may start another just before it stops, so one round must pass in quiet. */
        const uint32_t before = stopped_count;
        survey now = {.own_id = own_id, .waited_ns = waited};
        audit_proc_each(tasks, urge, &now);
        *threads = (audit_threads){atomic_load(&stopped), before, now.hopeless};
        if (now.running == now.hopeless && stopped_count == before)
            break;
        haft_sleep(20000 + waited / 8);
    }
    haft_locks_drop_all();
    haft_close(tasks);
    return true;
}

/* The C library keeps at most 40 MB of stacks. */
static _Atomic pthread_t ended[1024];

void audit_thread_note_end(void)
{
    const pthread_t self = pthread_self();
    atomic_store(&ended[haft_mix(self) % HAFT_COUNT_OF(ended)], self);
}

/* Where the stack that glibc made for a thread begins, or 0. A pthread_t points to the thread's
 * descriptor, at the top of that stack. Somewhere in it are the stack's start, its size and the
 * size of its guard, which are recognised by how they fit that address. pthread_getattr_np would
 * take a lock and allocate. */
static uintptr_t stack_start(pthread_t thread)
{
    enum {
        DESCRIPTOR_SIZE = 4096 /* at most */
    };
    const uintptr_t *const words = (const uintptr_t *)thread, page = haft_page_size();
    const uintptr_t *const end = (const uintptr_t *)haft_round_up(thread + 1024, page);
    for (const uintptr_t *at = words; at + 3 <= end && at < words + DESCRIPTOR_SIZE / sizeof *at;
         at++)
        if (at[0] && at[0] % page == 0 && at[0] < thread && at[2] && at[2] % page == 0 &&
            at[2] < at[1] && at[0] + at[1] - thread < 16 * page)
            return at[0];
    return 0;
}

void audit_dead_stacks_each(const audit_threads *threads, uintptr_t main_stack_start,
                            uintptr_t main_stack_end, haft_pages_visitor *visit, void *argument)
{
    for (const audit_thread *each = threads->first; each; each = each->next) {
        /* The thread that called fork is the child's main one, on the stack that it had. */
        const bool on_main_stack =
            each->is_main && each->sp - main_stack_start < main_stack_end - main_stack_start;
        const uintptr_t start = on_main_stack ? main_stack_start : stack_start(each->id);
        if (start && !each->has_other_stacks && each->sp > start &&
            (on_main_stack || each->sp < each->id))
            visit((const void *)start, each->sp - start, argument);
    }
    for (size_t i = 0; i < HAFT_COUNT_OF(ended); i++) {
        const pthread_t thread = atomic_load(&ended[i]);
        const uintptr_t start = thread ? stack_start(thread) : 0;
        /* The second test fails if another thread runs there now. */
        if (start && pthread_getcpuclockid(thread, &(clockid_t){0}) != 0)
            visit((const void *)start, thread - start, argument);
    }
}

void audit_registers_each(const audit_threads *threads, haft_pages_visitor *visit, void *argument)
{
    for (const audit_thread *each = threads->first; each; each = each->next) {
        const mcontext_t *const saved = &each->registers->uc_mcontext;
        /* Often only the kernel points to a signal stack, and only a register to the descriptor. */
        visit(&each->registers->uc_stack, sizeof(stack_t), argument);
        visit(&each->id, sizeof each->id, argument);
#if defined(__x86_64__)
        visit(saved->gregs, sizeof saved->gregs, argument);
        if (saved->fpregs)
            visit(saved->fpregs->_xmm, sizeof saved->fpregs->_xmm, argument);
#elif defined(__aarch64__) /* the vector registers come first in what is reserved */
        visit(saved, offsetof(mcontext_t, __reserved) + 528, argument);
#else
        visit(saved, sizeof *saved, argument);
#endif
    }
}
