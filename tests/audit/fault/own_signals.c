/* Programs that handle their own signals. Each prints what it can observe, which must be the same
 * with and without haft. The argument chooses one. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static volatile char *page;
static sigjmp_buf retry;
static uintptr_t near_main;
static char **own_arguments;

static void close_page(void)
{
    mprotect((void *)page, 1, PROT_NONE);
}

static void print_mask(const char *when)
{
    sigset_t now;
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    printf("%s: blocked %lx\n", when, *(unsigned long *)&now);
}

static void print_action(int number)
{
    struct sigaction now;
    assert(sigaction(number, NULL, &now) == 0);
    printf("%d: %s, flags %x, mask %lx\n", number,
           now.sa_handler == SIG_DFL   ? "default"
           : now.sa_handler == SIG_IGN ? "ignored"
                                       : "handled",
           now.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND),
           *(unsigned long *)&now.sa_mask);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    assert(sigaction(number, &action, NULL) == 0);
}

static void open_page(int number, siginfo_t *info, void *context)
{
    (void)context;
    stack_t stack;
    void *frames[32];
    sigaltstack(NULL, &stack);
    printf("signal %d, code %d, at the page %d, stack flags %d, near main %d, %d frames\n", number,
           info->si_code, info->si_addr == page, stack.ss_flags,
           near_main - (uintptr_t)&stack < 1 << 20, backtrace(frames, 32));
    print_mask("in the handler");
    mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
}

static void jump_out(int number)
{
    siglongjmp(retry, number);
}

static void reads_back_its_actions(void)
{
    for (int number = SIGILL; number <= SIGSEGV; number++)
        print_action(number);
    assert(signal(SIGSEGV, jump_out) == SIG_DFL);
    print_action(SIGSEGV);
    assert(sysv_signal(SIGSEGV, SIG_IGN) == jump_out);
    print_action(SIGSEGV);
    assert(sigset(SIGBUS, SIG_HOLD) == SIG_DFL && sigset(SIGBUS, jump_out) == SIG_HOLD);
    print_action(SIGBUS);
    sigignore(SIGFPE);
    print_action(SIGFPE);
    struct sigaction full = {.sa_handler = jump_out};
    sigfillset(&full.sa_mask);
    sigaction(SIGUSR1, &full, NULL);
    sigaction(SIGTRAP, &full, NULL);
    print_action(SIGUSR1);
    print_action(SIGTRAP);
    assert(sigaction(SIGKILL, &full, NULL) == -1 && sigaction(999, NULL, NULL) == -1);
    raise(SIGFPE);
}

static void resume_four_times(int stack_flag)
{
    const int flags[] = {0, stack_flag, SA_NODEFER, SA_RESETHAND};
    for (int i = 0; i < 4; i++) {
        handle(SIGSEGV, open_page, flags[i]);
        close_page();
        errno = EDOM;
        double sum = 0;
        for (int round = 1; round < 9; round++)
            sum += 1.0 / round + page[0];
        printf("%f %d\n", sum, errno);
        print_action(SIGSEGV);
        print_mask("afterwards");
    }
}

static void resumes_with_its_registers_and_errno(void)
{
    resume_four_times(0);
}

static void uses_its_own_signal_stack(void)
{
    static char room[1 << 16];
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, &old);
    printf("%d %p\n", old.ss_flags, old.ss_sp);
    resume_four_times(SA_ONSTACK);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &old);
    assert(old.ss_sp == room);
    resumes_with_its_registers_and_errno();
}

/* The loop gives haft's watchpoints time to send their signals. */
static void has_a_signal_stack_that_no_signal_fits(void)
{
    static char room[2048];
    stack_t now;
    printf("%d\n", sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL));
    for (int i = 0; i < 300000; i++) {
        void *volatile block = malloc(13 + i % 100);
        free(block);
    }
    sigaltstack(NULL, &now);
    printf("%d %d %zu\n", now.ss_sp == room, now.ss_flags, now.ss_size);
}

static stack_t adopted;

static void check_stack(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    assert((uintptr_t)__builtin_frame_address(0) - (uintptr_t)adopted.ss_sp < adopted.ss_size);
    mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
}

/* As Go's runtime does. */
static void adopts_the_kernels_signal_stack(void)
{
    static char room[1 << 16];
    syscall(SYS_sigaltstack, NULL, &adopted);
    if (adopted.ss_flags & SS_DISABLE) {
        adopted = (stack_t){.ss_sp = room, .ss_size = sizeof room};
        syscall(SYS_sigaltstack, &adopted, NULL);
    }
    handle(SIGSEGV, check_stack, SA_ONSTACK);
    page[0] = 1;
}

static void use_much_stack(int number, siginfo_t *info, void *context)
{
    volatile char large[2 << 20];
    for (size_t i = 0; i < sizeof large; i++)
        large[i] = 1;
    open_page(number, info, context);
}

static void needs_a_large_stack_in_its_handler(void)
{
    handle(SIGSEGV, use_much_stack, 0);
    close_page();
    page[0] = 1;
}

static void jumps_out_and_fails_later(void)
{
    signal(SIGSEGV, jump_out);
    close_page();
    for (volatile int round = 0; round < 1000; round++)
        if (!sigsetjmp(retry, 1))
            page[0] = 1;
    print_mask("afterwards");
    exit(3);
}

static void touch_page(int number)
{
    if (!sigsetjmp(retry, 1)) /* NOLINT */
        page[0] = (char)number;
}

/* As a JVM does, whose handlers block all signals but the faults. */
static void faults_in_the_handler_of_another_signal(void)
{
    struct sigaction action = {.sa_handler = touch_page};
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGSEGV);
    sigaction(SIGUSR1, &action, NULL);
    signal(SIGSEGV, jump_out);
    touch_page(0);
    raise(SIGUSR1);
    print_mask("afterwards");
}

static void blocks_everything_in_its_handler(void)
{
    struct sigaction action = {.sa_sigaction = open_page, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, NULL);
    for (int round = 0; round < 2; round++) {
        close_page();
        page[0] = 1;
        print_mask("afterwards");
    }
}

static void *print_threads_mask(void *unused)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("stack flags %d\n", stack.ss_flags);
    print_mask("in a thread");
    return unused;
}

static void blocks_and_restores_masks(void)
{
    sigset_t all, one, old;
    pthread_t thread;
    sigfillset(&all);
    sigemptyset(&one);
    sigaddset(&one, SIGSEGV);
    sigprocmask(SIG_BLOCK, &one, &old);
    print_mask("one");
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_create(&thread, NULL, print_threads_mask, NULL);
    pthread_join(thread, NULL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    print_mask("all but one");
    sigprocmask(SIG_SETMASK, &old, NULL);
    if (!sigsetjmp(retry, 1)) {
        sigprocmask(SIG_BLOCK, &all, NULL);
        siglongjmp(retry, 1);
    }
    print_mask("after a jump");
    assert(sigprocmask(77, &all, NULL) == -1 && errno == EINVAL);
    needs_a_large_stack_in_its_handler();
}

static void waits_for_a_blocked_signal(void)
{
    sigset_t all;
    siginfo_t info;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    kill(getpid(), SIGBUS);
    raise(SIGSEGV);
    for (int i = 0; i < 2; i++)
        printf("%d\n", sigwaitinfo(&all, &info));
    print_mask("afterwards");
}

static void shows_what_it_inherited(void)
{
    print_mask("inherited");
    print_action(SIGSEGV);
    print_action(SIGFPE);
}

static void hands_down_masks_and_ignored_signals(void)
{
    char *words[] = {own_arguments[0], "shows_what_it_inherited", NULL};
    sigset_t one;
    pid_t child;
    sigemptyset(&one);
    sigaddset(&one, SIGBUS);
    sigprocmask(SIG_BLOCK, &one, NULL);
    signal(SIGFPE, SIG_IGN);
    signal(SIGSEGV, jump_out);
    posix_spawn(&child, words[0], NULL, NULL, words, environ);
    wait(NULL);
    if (vfork() == 0) {           /* NOLINT */
        signal(SIGSEGV, SIG_IGN); /* NOLINT */
        execv(words[0], words);
        _exit(1);
    }
    wait(NULL);
    shows_what_it_inherited();
    execv(words[0], words);
}

static void gives_up_in_good_order(int number)
{
    _exit(number != SIGSEGV);
}

static void expects_its_fault(void)
{
    signal(SIGSEGV, gives_up_in_good_order);
    close_page();
    page[0] = 1;
}

static void defer_a_signal(int number, siginfo_t *info, void *context)
{
    raise(SIGUSR2); /* which is blocked until this returns */
    open_page(number, info, context);
}

/* The second signal interrupts the very instruction that had faulted. */
static void fails_in_another_handler_after_a_fault(void)
{
    signal(SIGUSR2, gives_up_in_good_order);
    handle(SIGSEGV, defer_a_signal, 0);
    page[0] = 1;
}

/* The same, but the fault's frame stays as it was, since it lies on another stack. */
static void fails_in_a_handler_on_another_stack_after_a_fault(void)
{
    static char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    signal(SIGUSR2, gives_up_in_good_order);
    handle(SIGSEGV, defer_a_signal, SA_ONSTACK);
    page[0] = 1;
}

#define RUN(name)                      \
    if (strcmp(argv[1], #name) == 0) { \
        name();                        \
        return 0;                      \
    }

int main(int argc, char **argv)
{
    assert(argc == 2);
    own_arguments = argv;
    near_main = (uintptr_t)__builtin_frame_address(0);
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    backtrace(&(void *){0}, 1); /* which loads a library the first time */
    RUN(reads_back_its_actions)
    RUN(resumes_with_its_registers_and_errno)
    RUN(uses_its_own_signal_stack)
    RUN(has_a_signal_stack_that_no_signal_fits)
    RUN(adopts_the_kernels_signal_stack)
    RUN(needs_a_large_stack_in_its_handler)
    RUN(jumps_out_and_fails_later)
    RUN(faults_in_the_handler_of_another_signal)
    RUN(blocks_everything_in_its_handler)
    RUN(blocks_and_restores_masks)
    RUN(waits_for_a_blocked_signal)
    RUN(shows_what_it_inherited)
    RUN(hands_down_masks_and_ignored_signals)
    RUN(expects_its_fault)
    RUN(fails_in_another_handler_after_a_fault)
    RUN(fails_in_a_handler_on_another_stack_after_a_fault)
    return 1;
}
