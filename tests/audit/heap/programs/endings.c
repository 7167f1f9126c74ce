/* Correct programs whose end is hard on a leak check. The argument names one. Each must print the
 * same with and without haft; with a second argument it also loses blocks, which must be found. */
#define _GNU_SOURCE 1
#include <assert.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* Large enough to be traced under sampling too. */
enum { SIZE = 70000, PAGE = 65536, GUARD_INSTALL = 102 };

static void *volatile sink;
static volatile int ready;

__attribute__((noinline)) static void wipe_stack(void)
{
    volatile char far[16384];
    for (size_t i = 0; i < sizeof far; i++)
        far[i] = 0;
}

static void start(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    assert(pthread_create(&thread, NULL, work, argument) == 0);
}

static void *map(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Makes the check take far longer than the program's own end. */
static void hold_much(void)
{
    static void *kept;
    kept = memset(malloc(64 << 20), 1, 64 << 20);
    __asm__ volatile("" : : "m"(kept));
}

static void *wait_in(void *way)
{
    int ends[2];
    assert(pipe(ends) == 0);
    static char much[1 << 20];
    if (way == (void *)0)
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    else if (way == (void *)1)
        sleep(1000);
    else if (way == (void *)2)
        poll(NULL, 0, 1000000);
    else
        write(ends[1], much, sizeof much);
    abort();
}

static void threads_wait(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (uintptr_t way = 0; way < 4; way++)
        start(wait_in, (void *)way);
    usleep(30000);
}

static volatile int destroyed;

static void *use_after_the_end(void *unused)
{
    while (!destroyed)
        usleep(1000);
    usleep(300000);
    abort();
}

static void destroy(void)
{
    destroyed = 1;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300000}, NULL);
}

/* A watchdog and an alarm, for which there is no time left without haft. */
static void little_time_is_left(void)
{
    static void **last;
    for (int i = 0; i < 20000; i++) /* each page faults when the check reads it */
        mprotect(memset(last = map(4096), 1, 4096), 4096, PROT_NONE);
    hold_much();
    start(use_after_the_end, NULL);
    atexit(destroy);
}

static void *fork_for_ever(void *unused)
{
    for (;;)
        if (fork() == 0)
            _exit(0);
        else
            wait(NULL);
}

static void *allocate_for_ever(void *unused)
{
    for (unsigned i = 0;; i++) {
        void *volatile block = malloc(i * 7919 % 100000);
        free(block);
    }
}

static void threads_fork(void)
{
    for (int i = 0; i < 4; i++)
        start(i % 2 ? fork_for_ever : allocate_for_ever, NULL);
    usleep(30000);
}

static void cancel_is_pending(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    puts("cancel_is_pending");
    pthread_cancel(pthread_self());
    for (int i = 0; i < 2000; i++)
        free(sink = malloc(SIZE + i));
    exit(0);
}

static void *settings[PAGE / sizeof(void *)] __attribute__((aligned(PAGE))) = {settings};

static void memory_is_unreadable(void)
{
    settings[1] = malloc(SIZE);
    mprotect(settings, PAGE, PROT_READ);
    void **const hidden = map(PAGE);
    *hidden = malloc(SIZE);
    syscall(SYS_mprotect, hidden, PAGE, PROT_NONE);

    /* Older kernels and other processors refuse these two. */
    char *const guarded = memset(map(4 * PAGE), 1, 4 * PAGE);
    madvise(guarded + PAGE, PAGE, GUARD_INSTALL);
    void **const keyed = map(PAGE);
    *keyed = malloc(SIZE);
    pkey_mprotect(keyed, PAGE, PROT_READ | PROT_WRITE, pkey_alloc(0, PKEY_DISABLE_ACCESS));

    static char *volatile kept;
    kept = memset(aligned_alloc(PAGE, 4 * PAGE), 1, 4 * PAGE);
    madvise(kept, PAGE, GUARD_INSTALL);

    const int file = memfd_create("cut", 0);
    assert(ftruncate(file, PAGE) == 0);
    memset(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1, PAGE);
    assert(ftruncate(file, 0) == 0);
}

static void *set_signal_stack(void *unused)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE}, NULL);
    wipe_stack();
    for (ready = 1;;)
        pause();
}

static void *pointer_in(const int ends[2])
{
    void *const block = malloc(SIZE);
    assert(write(ends[1], &block, sizeof block) == sizeof block);
    return NULL;
}

static void the_kernel_holds_pointers(void)
{
    int ends[2];
    static timer_t timer;
    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, eventfd(0, 0),
              &(struct epoll_event){EPOLLIN, {.ptr = malloc(SIZE)}});
    assert(pipe(ends) == 0 && !pointer_in(ends));
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && !pointer_in(ends));
    if (access("/proc/self/timers", R_OK) == 0)
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1, .sigev_value.sival_ptr = malloc(SIZE)}, &timer);
    start(set_signal_stack, NULL);
    while (!ready)
        usleep(1000);
}

static ucontext_t suspended, coroutine;

static void end_here(void)
{
    puts("a_coroutine_exits");
    exit(0);
}

__attribute__((noinline)) static void hold_and_yield(void)
{
    void *volatile block = malloc(SIZE);
    wipe_stack();
    swapcontext(&suspended, &coroutine);
    free(block);
}

/* Its stack lies above the frame that holds the block. */
static void a_coroutine_exits(void)
{
    char stack[32768];
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, end_here, 0);
    hold_and_yield();
}

static void *hold_in_a_register(void *blocks_signals)
{
    if (blocks_signals)
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, NULL, 8);
    uintptr_t hidden = ~(uintptr_t)malloc(SIZE);
    __asm__ volatile("" : "+r"(hidden));
    wipe_stack();
    uintptr_t block = ~hidden;
    for (ready = 1;;)
        __asm__ volatile("" : "+r"(block));
}

static void ptrace_is_fatal(void)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    start(hold_in_a_register, NULL);
    while (!ready)
        usleep(1000);
}

static void a_thread_cannot_be_stopped(void)
{
    start(hold_in_a_register, "yes");
    while (!ready)
        usleep(1000);
}

static void *outlive_main(void *unused)
{
    usleep(20000);
    memory_is_unreadable();
    return puts("main_ends_first"), NULL;
}

static void main_ends_first(void)
{
    start(outlive_main, NULL);
    pthread_exit(NULL);
}

static void exit_is_skipped(void)
{
    void *volatile block = malloc(SIZE);
    puts("exit_is_skipped");
    fflush(stdout);
    puts("never written");
    _exit(0);
    free(block);
}

static void say_so(void)
{
    puts("exit_is_quick");
    fflush(stdout);
}

static void exit_is_quick(void)
{
    at_quick_exit(say_so);
    quick_exit(0);
}

static void *lose_signal_stack(void *unused)
{
    /* One that is too small for a signal, and one that is not. The watchpoints' ticks go on. */
    for (size_t size = PAGE; size <= (size_t)16 * PAGE; size *= 16) {
        const stack_t stack = {.ss_sp = map(size), .ss_size = size};
        for (int i = 0; i < 2000; i++)
            sigaltstack(&stack, NULL);
        munmap(stack.ss_sp, size);
    }
    for (volatile int i = 0; i < 10000000; i++)
        continue;
    for (ready = 1;;)
        pause();
}

static void a_signal_stack_is_gone(void)
{
    start(lose_signal_stack, NULL);
    while (!ready)
        usleep(1000);
}

static void a_child_of_vfork_ends(void)
{
    start(allocate_for_ever, NULL);
    if (vfork() == 0)
        _exit(0);
}

__attribute__((noinline)) static void lose(void)
{
    for (int i = 0; i < 100; i++)
        sink = malloc(SIZE); /* EXPECT: leak memory */
    sink = NULL;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        lose();
#define RUN(name) (strcmp(argv[1], #name) == 0 && (name(), wipe_stack(), puts(#name)))
    return !(RUN(threads_wait) || RUN(little_time_is_left) || RUN(threads_fork) ||
             RUN(cancel_is_pending) || RUN(memory_is_unreadable) || RUN(the_kernel_holds_pointers) ||
             RUN(a_coroutine_exits) || RUN(ptrace_is_fatal) || RUN(a_thread_cannot_be_stopped) ||
             RUN(exit_is_quick) || RUN(a_signal_stack_is_gone) ||
             RUN(main_ends_first) || RUN(exit_is_skipped) || RUN(a_child_of_vfork_ends));
}
