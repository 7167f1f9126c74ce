/* Holds the capturer against libgcc's unwinder, on seeded random paths through frames of every
 * shape, and against the truth where libgcc cannot go. */
#include "finding/site/site.h"

#include <criterion/criterion.h>

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

/* Keeps @p pointer's memory, and the call before it from becoming a jump. */
#define KEEP(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

enum {
    DEPTH = 24,
    ROOM = 2 * DEPTH
};

static _Thread_local struct {
    uint64_t compared, differed, from_cache;
    const haft_site *site;
} seen;

static bool is_frame(const haft_frame *frame, const void *address)
{
    const haft_module *const module = haft_module_at(address);
    /* The frame that a signal interrupted is stored one byte further on. */
    return frame->module == module->path &&
           frame->offset - ((uintptr_t)address - module->bias) <= 1;
}

OPAQUE static void capture(void)
{
    seen.from_cache += haft_site_here_cached(HAFT_CALLER, HAFT_SITE_UNKNOWN, DEPTH) != 0;
    seen.site = haft_site_get(haft_site_here(HAFT_CALLER, HAFT_SITE_UNKNOWN, DEPTH));
}

OPAQUE static void compare(void)
{
    const haft_site *const site = haft_site_get(haft_site_here(HAFT_CALLER, 0, DEPTH));
    void *all[ROOM];
    const int count = backtrace(all, ROOM);
    int first = 0;
    while (first < count && all[first] != __builtin_return_address(0))
        first++;
    const uint64_t wanted = haft_min(count - first, DEPTH);
    bool same = site->frame_count == wanted;
#ifdef __powerpc64__
    same |= site->frame_count == wanted + 1; /* libgcc misses the frame that starts a thread */
#endif
    for (uint32_t i = 0; same && i < wanted; i++)
        same = is_frame(&site->frames[i], all[first + i]);
    seen.compared++;
    seen.differed += !same;
}

/* A path is a number: each four bits choose the next frame, and 0 ends it. */
static void descend(uint64_t path);

OPAQUE static void plain(uint64_t path)
{
    descend(path);
    KEEP(0);
}

OPAQUE static void plain_twin(uint64_t path)
{
    descend(path);
    KEEP(1);
}

OPAQUE static void large(uint64_t path)
{
    char room[5000];
    descend(path);
    KEEP(room);
}

/* The size varies, so that different stacks meet at one depth, over what earlier ones left. */
OPAQUE static void variable(uint64_t path)
{
    char *const room = alloca(16 * (1 + haft_mix(path + seen.compared) % 6));
    descend(path);
    KEEP(room);
}

OPAQUE static void realigned(uint64_t path)
{
    _Alignas(128) char room[128];
    descend(path);
    KEEP(room);
}

OPAQUE static void realigned_and_variable(uint64_t path)
{
    _Alignas(64) char aligned[64];
    char *const room = alloca(16 * (1 + seen.compared % 3));
    descend(path);
    KEEP(room);
    KEEP(aligned);
}

/* Uses the frame pointer's register, among others, for its own values. */
OPAQUE static void busy(uint64_t path)
{
    const uint64_t a = haft_mix(path), b = haft_mix(a), c = haft_mix(b), d = haft_mix(c),
                   e = haft_mix(d), f = haft_mix(e);
    __asm__ volatile("" ::"r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
    descend(path);
    __asm__ volatile("" ::"r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
}

static int compare_and_descend(const void *key, const void *element)
{
    (void)element;
    descend(*(const uint64_t *)key);
    return 0;
}

OPAQUE static void through_libc(uint64_t path)
{
    lfind(&path, &path, &(size_t){1}, sizeof path, compare_and_descend);
}

static void (*const shapes[])(uint64_t) = {
    plain, plain_twin, large, variable, realigned, realigned_and_variable, busy, through_libc};

static void descend(uint64_t path)
{
    if (path % 16 == 0)
        compare();
    else
        shapes[path % HAFT_COUNT_OF(shapes)](path / 16);
}

static uint64_t path_count(void)
{
    return getenv("UNDER_VALGRIND") ? 200 : 6000;
}

static void *walk_random_paths(void *seed)
{
    /* Short paths repeat, and so come from the cache; long ones fill it, and it starts again. */
    for (uint64_t i = 0; i < path_count(); i++)
        descend(haft_mix((uintptr_t)seed + i) >> (i % 3 ? 52 : 0));
    return (void *)(uintptr_t)(seen.compared - seen.differed);
}

Test(stack, equals_libgccs_on_random_paths_in_several_threads)
{
    pthread_t threads[2];
    for (uintptr_t i = 0; i < 2; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, walk_random_paths, (void *)(i << 32)), 0);
    for (size_t i = 0; i < 2; i++) {
        void *equal;
        pthread_join(threads[i], &equal);
        cr_assert_eq((uintptr_t)equal, path_count());
    }
}

Test(stack, is_unwound_once)
{
    for (volatile int i = 0; i < 10; i++)
        capture();
    cr_assert_eq(seen.from_cache, 9);
}

#ifdef __x86_64__
static void on_signal(int number)
{
    (void)number;
    descend(0x321);
}

Test(stack, goes_on_through_a_signal_handler_on_its_own_stack)
{
    static char room[1 << 17];
    compare(); /* loads libgcc */
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    for (int i = 0; i < 3; i++)
        raise(SIGUSR1);
    cr_assert_eq(seen.compared, 4);
    cr_assert_eq(seen.differed, 0);
}
#endif

static volatile sig_atomic_t interruptions, misplaced;

static void capture_in_handler(int number)
{
    (void)number;
    const haft_site *const site = haft_site_get(haft_site_here(HAFT_CALLER, 0, DEPTH));
    misplaced += site->frame_count && !is_frame(&site->frames[0], __builtin_return_address(0));
    interruptions++;
}

Test(stack, may_be_interrupted_anywhere_by_a_handler_that_captures)
{
    if (!dlsym(RTLD_DEFAULT, "_dl_find_object"))
        cr_skip_test(
            "before glibc 2.35 the handler may wait for the lock that backtrace is taking");
    compare();
    capture_in_handler(0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = capture_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    for (uint64_t i = 0; interruptions < (int)path_count() / 20; i++)
        descend(haft_mix(i) >> i % 2 * 52);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    cr_assert_eq(seen.differed, 0);
    cr_assert_eq(misplaced, 0);
}

OPAQUE static void helper(void)
{
    capture();
    KEEP(0);
}

OPAQUE static void first_task(void)
{
    helper();
    KEEP(1);
}

OPAQUE static void second_task(void)
{
    helper();
    KEEP(2);
}

static const haft_site *site_on_fiber(void (*task)(void))
{
    static char stack[1 << 16];
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, task, 0);
    swapcontext(&home, &fiber);
    return seen.site;
}

Test(stack, tells_fibers_apart_that_take_turns_on_one_stack)
{
    const haft_site *const first = site_on_fiber(first_task);
    const haft_site *const second = site_on_fiber(second_task);
    cr_assert_neq(first->frames[1].offset, second->frames[1].offset);
    cr_assert_eq(site_on_fiber(first_task), first);
    cr_assert_eq(site_on_fiber(second_task), second);
}

#ifdef __x86_64__
Test(stack, ends_at_generated_code)
{
    /* push %rax; call *%rdi; pop %rax; ret */
    static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
    char *const page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page + 16, code, sizeof code);
    cr_assert_eq(mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
    for (int i = 0; i < 2; i++) {
        ((void (*)(void (*)(void)))(page + 16))(helper);
        cr_assert_eq(seen.site->frame_count, 2);
        cr_assert_str_empty(seen.site->frames[1].module);
        cr_assert_eq(seen.site->frames[1].offset, (uintptr_t)page + 16 + 3);
    }
}

/* Calls @p task on another stack, while its tables still tell of a large frame on the first. */
void call_with_wrong_tables(void (*task)(void), void *top);
__asm__(".text; call_with_wrong_tables: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 2000;"
        "mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi; mov %rbx, %rsp; pop %rbx; ret; .cfi_endproc");

Test(stack, ends_where_wrong_tables_lead_off_the_stack)
{
    enum {
        SIZE = 1 << 16
    };
    char *const stack =
        mmap(NULL, 2 * (size_t)SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(stack + SIZE, SIZE, PROT_NONE), 0);
    call_with_wrong_tables(helper, stack + SIZE - 64);
    cr_assert_eq(seen.site->frame_count, 2);
}
#endif
