/* Programs that crash. The first argument chooses one, and a second a handler for it. Each comment
 * that begins with CRASH is on the line to be named, and has the signal, the problem of the finding
 * or "-", and words of the cause. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <threads.h>
#include <ucontext.h>
#include <unistd.h>

#define CASE __attribute__((noinline)) static void

static volatile int zero, sink;
static int *volatile null;

static void in_thread(void (*work)(void), size_t stack_size)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_create(&thread, &attributes, (void *(*)(void *))(void *)work, NULL);
    pthread_join(thread, NULL);
}

CASE reads_null(void)
{
    sink = *null; /* CRASH reads_null: SEGV invalid-read at 0x0: a null pointer */
}

CASE writes_near_null(void)
{
    null[6] = 1; /* CRASH writes_near_null: SEGV invalid-write a null pointer plus 24 bytes */
}

CASE blocks_everything(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    null[-2] = 1; /* CRASH blocks_everything: SEGV invalid-write a null pointer less 8 bytes */
}

CASE write_null(void)
{
    *null = 1; /* CRASH inherits_a_full_mask: SEGV invalid-write a null pointer */
}

CASE inherits_a_full_mask(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    in_thread(write_null, 1 << 20);
}

CASE passes_null_to_libc(void)
{
    sink = (int)strlen((char *)null); /* CRASH passes_null_to_libc: SEGV invalid-read null */
}

CASE calls_null(void)
{
    ((void (*)(void))null)(); /* CRASH calls_null: SEGV invalid-read a call through a null */
    sink++;
}

CASE writes_wildly(void)
{
    memset((void *)&null, 0xda, sizeof null);
    *null = 1; /* CRASH writes_wildly: SEGV invalid-write address */
}

CASE writes_a_constant(void)
{
    *(volatile char *)"text" = 1; /* CRASH writes_a_constant: SEGV invalid-write read-only part */
}

CASE outruns_its_file(void)
{
    volatile int *mapped = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    sink = *mapped; /* CRASH outruns_its_file: BUS invalid-read past the end of the file */
}

/* clang-format off */
CASE recurses(void) { recurses(); sink++; } /* CRASH recurses: SEGV stack-overflow ulimit -s */
CASE dive(void) { dive(); sink++; } /* CRASH recurses_in_a_thread: SEGV stack-overflow 256 KiB */
CASE sink_in(void) { sink_in(); sink++; } /* CRASH recurses_in_a_fiber: SEGV stack-overflow full */
CASE descend(void) { descend(); sink++; } /* CRASH recurses_in_c11: SEGV stack-overflow thread */
/* clang-format on */

CASE recurses_in_c11(void)
{
    thrd_t thread;
    thrd_create(&thread, (thrd_start_t)(void *)descend, NULL);
    thrd_join(thread, NULL);
}

CASE indexes_null(void)
{
    null[-(1 << 20)] = 1; /* CRASH indexes_null: SEGV invalid-write with a large index */
}

CASE recurses_in_a_thread(void)
{
    in_thread(dive, 256 << 10);
}

CASE recurses_in_a_fiber(void)
{
    static ucontext_t fiber;
    char *room = mmap(NULL, 1 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(room, 1, PROT_NONE);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = room, .ss_size = 1 << 18};
    makecontext(&fiber, sink_in, 0);
    setcontext(&fiber);
}

CASE has_a_huge_array(void)
{
    volatile char array[(100 << 20) + zero];
    array[50 << 20] = 1; /* CRASH has_a_huge_array: SEGV stack-overflow KiB are needed */
}

CASE asserts(void)
{
    assert(zero); /* CRASH asserts: ABRT - abort was called */
}

CASE raises(void)
{
    raise(SIGSEGV); /* CRASH raises: SEGV - the program raised the signal */
    sink++;
}

#ifdef __x86_64__
CASE divides_by_zero(void)
{
    sink = sink / zero; /* CRASH divides_by_zero: FPE - divided by zero */
}

CASE overwrites_its_return_address(void)
{
    ((volatile size_t *)__builtin_frame_address(0))[1] = 0x4141414141414141;
} /* CRASH overwrites_its_return_address: SEGV invalid-read return address was overwritten */

CASE follows_poison(void)
{
    memset((void *)&null, 0xfc, sizeof null);
    sink = null[1]; /* CRASH follows_poison: SEGV invalid-read read from freed */
}

CASE traps(void)
{
    __builtin_trap(); /* CRASH traps: ILL - a trap */
}
#endif

enum {
    HUGE_SIZE = 200 << 20
};

/* The next two are for a sampled heap, which has no guard pages. */
CASE reads_a_freed_block(void)
{
    char *volatile first = malloc(HUGE_SIZE), *volatile second = malloc(HUGE_SIZE); /* FIRST */
    free(first);                                                                    /* FREED */
    free(second);
    sink = first[1 << 20]; /* NOLINT */ /* READ */
}

CASE writes_past_a_block(void)
{
    char *volatile block = malloc(HUGE_SIZE); /* CREATED */
    char *page = (char *)((size_t)(block + HUGE_SIZE) & -(size_t)getpagesize());
    while (msync(page, 1, MS_ASYNC) == 0) /* which fails where nothing is mapped */
        page += getpagesize();
    *(volatile char *)page = 1; /* WRITTEN */
}

/* The second argument is the size of the array. */
CASE runs_away(size_t size)
{
    volatile double *array = malloc(size); /* ARRAY */
    for (size_t i = 0;; i++)
        array[i] = 1; /* RUNAWAY */
}

static sigjmp_buf retry;

static void jump_out(int number)
{
    siglongjmp(retry, number);
}

CASE aborts_after_a_handled_fault(void)
{
    signal(SIGSEGV, jump_out);
    if (!sigsetjmp(retry, 1))
        *null = 1;
    abort(); /* CRASH aborts_after_a_handled_fault: ABRT - abort was called */
}

static const char *ending;

/* The ways in which handlers that print a backtrace end. */
static void say_and_die(int number)
{
    (void)!write(STDOUT_FILENO, "handled\n", 8);
    if (strcmp(ending, "exit") == 0)
        exit(9); /* NOLINT */
    if (strcmp(ending, "_exit") == 0)
        _exit(9);
    if (strcmp(ending, "quick_exit") == 0)
        quick_exit(9);
    if (strcmp(ending, "SIGKILL") == 0)
        kill(getpid(), SIGKILL);
    if (strcmp(ending, "SIGTERM") == 0)
        raise(SIGTERM);
    if (strcmp(ending, "fault") == 0)
        null[1] = 1;
    if (strcmp(ending, "probe") == 0) { /* as the JVM's handler does */
        sigset_t none = {0};
        signal(SIGSEGV, jump_out);
        sigprocmask(SIG_SETMASK, &none, NULL);
        if (!sigsetjmp(retry, 1)) /* NOLINT */
            null[1] = 1;
    }
    if (strcmp(ending, "abort") == 0 || strcmp(ending, "probe") == 0)
        abort();
    signal(number, SIG_DFL);
    if (strcmp(ending, "raise") == 0)
        raise(number);
    if (strcmp(ending, "kill") == 0 && kill(getpid(), number) == 0)
        pause();
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

#define RUN(name)                    \
    if (strcmp(argv[1], #name) == 0) \
    name()

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "runs_away") == 0)
        runs_away(strtoul(argv[2], NULL, 0));
    if (argc > 2) {
        if (strcmp(argv[2], "kill") == 0) /* the signal goes to this thread */
            pthread_create(&(pthread_t){0}, NULL, idle, NULL);
        ending = argv[2];
        signal(SIGSEGV, say_and_die);
    }
    RUN(reads_null);
    RUN(writes_near_null);
    RUN(blocks_everything);
    RUN(inherits_a_full_mask);
    RUN(passes_null_to_libc);
    RUN(calls_null);
    RUN(writes_wildly);
    RUN(writes_a_constant);
    RUN(outruns_its_file);
    RUN(recurses);
    RUN(recurses_in_a_thread);
    RUN(recurses_in_a_fiber);
    RUN(recurses_in_c11);
    RUN(indexes_null);
    RUN(has_a_huge_array);
    RUN(asserts);
    RUN(raises);
#ifdef __x86_64__
    RUN(divides_by_zero);
    RUN(overwrites_its_return_address);
    RUN(follows_poison);
    RUN(traps);
#endif
    RUN(reads_a_freed_block);
    RUN(writes_past_a_block);
    RUN(aborts_after_a_handled_fault);
    return 0;
}
