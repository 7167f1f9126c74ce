/* Bad accesses that guard pages must name at their line, and correct programs that they must not
 * disturb. The argument names the one to run. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CASE(name) __attribute__((noinline)) void name(void)

static volatile long sink;
static volatile size_t one = 1;

/* Keeps the compiler from knowing a block's size, and from dropping accesses to it. */
static void *opaque(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static void require(int holds)
{
    if (!holds)
        abort();
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void compute_for(double time)
{
    for (double start = seconds(); seconds() < start + time;)
        for (int i = 0; i < 10000; i++)
            sink = i;
}

CASE(reads_past_the_end)
{
    volatile long *const cells = opaque(calloc(100, sizeof *cells));
    sink = cells[100]; /* EXPECT: invalid-read memory */
    free((void *)cells);
}

CASE(writes_a_row_away_from_a_neighbour)
{
    volatile char *const grid = opaque(malloc(1 << 20)); /* EXPECT: overrun memory */
    volatile char *const neighbour = opaque(calloc(1, 1 << 20));
    grid[(1 << 20) + 300000] = 1; /* EXPECT: written memory */
    sink = (uint8_t)grid[-300000];         /* EXPECT: invalid-read memory */
    for (size_t i = 0; i < 1 << 20; i++)
        require(!neighbour[i]);
    free((void *)grid);
    free((void *)neighbour);
}

CASE(writes_before_every_block)
{
    for (size_t step = 0; step < 2 * one; step++) {
        volatile int *const cells = opaque(malloc(400)); /* EXPECT: underrun memory */
        cells[-10] = 1;                                  /* EXPECT: written memory */
        free((void *)cells);
    }
}

CASE(updates_past_the_end)
{
    volatile long *const cells = opaque(calloc(100, sizeof *cells)); /* EXPECT: overrun memory */
    cells[100] = cells[100] + 1;                                     /* EXPECT: written memory */
    free((void *)cells);
}

CASE(uses_freed_blocks_of_any_size)
{
    volatile char *const small = opaque(malloc(3)); /* EXPECT: write-after-free memory */
    volatile char *const huge = opaque(malloc((size_t)1 << 30));
    free(opaque((void *)small));
    free(opaque((void *)huge));
    free(opaque(malloc(64 << 20)));
    small[1] = 1;         /* EXPECT: written memory */
    sink = (uint8_t)huge[1 << 29]; /* EXPECT: invalid-read memory */
}

CASE(keeps_a_pointer_across_realloc)
{
    volatile char *const old = opaque(calloc(1, 40));
    void *const new = realloc(opaque((void *)old), 80);
    sink = (uint8_t)old[0]; /* EXPECT: invalid-read memory */
    free(new);
}

CASE(follows_a_list_that_it_frees)
{
    void **first = NULL;
    for (size_t i = 0; i < 3; i++) {
        void **const node = opaque(malloc(sizeof *node));
        *node = first;
        first = node;
    }
    size_t count = 0;
    for (void **node = first; node; count++) {
        free(opaque(node));
        node = *node; /* EXPECT: invalid-read memory */
    }
    require(count == 3);
}

CASE(leaks_what_only_a_freed_block_points_to)
{
    for (size_t i = 0; i < 3 * one; i++) {
        void **const owner = opaque(malloc(sizeof *owner));
        *owner = malloc(24); /* EXPECT: leak memory x 3 */
        free(opaque(owner));
    }
    memset(opaque(__builtin_alloca(65536)), 0, 65536);
}

CASE(has_the_kernel_go_too_far)
{
    FILE *const file = tmpfile();
    char *const source = opaque(calloc(1, 8192));
    char *const target = opaque(malloc(8192));       /* EXPECT: overrun memory */
    require(fwrite(source, 16, 1024, file) == 1024); /* EXPECT: invalid-read memory */
    require(fflush(file) == 0);
    require(pread(fileno(file), target, 9000, 9000) == 7384); /* the file ends in time */
    require(pread(fileno(file), target, 9000, 0) == 9000);    /* EXPECT: written memory */
    char *const freed = opaque(malloc(10));                   /* EXPECT: write-after-free memory */
    free(opaque(freed));
    require(pread(fileno(file), freed, 10, 0) == 10); /* EXPECT: written memory */
    char *const spared = opaque(malloc(64));
    require(pread(fileno(file), spared, 9000, 16380) == 4);
    sink = (uint8_t)spared[64]; /* EXPECT: invalid-read memory */
    free(spared);
    free(target);
    free(source);
    fclose(file);
}

static void *read_with_signals_blocked(void *cells);

CASE(reads_in_a_thread)
{
    void *const cells = calloc(100, sizeof(long));
    pthread_t thread;
    pthread_create(&thread, NULL, read_with_signals_blocked, cells);
    pthread_join(thread, NULL);
    free(cells);
}

static void *read_with_signals_blocked(void *cells)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sink = ((volatile long *)cells)[100]; /* EXPECT: invalid-read memory */
    return NULL;
}

CASE(reads_in_a_child)
{
    volatile long *const cells = opaque(calloc(100, sizeof *cells));
    if (fork() == 0) {
        sink = cells[100]; /* EXPECT: invalid-read memory */
        _exit(0);
    }
    int status;
    require(wait(&status) > 0 && status == 0);
    free((void *)cells);
}

/* The busy line must not take all the turns, nor the blocks that stay all the room. */
CASE(begins_late_among_busy_lines)
{
    static void *kept[20000];
    for (size_t i = 0; i < 20000; i++)
        kept[i] = malloc(24);
    for (double start = seconds(), now = start; now < start + 1.2; now = seconds()) {
        for (size_t i = 0; i < 3000; i++)
            free(opaque(malloc(32)));
        volatile long *const cells = opaque(calloc(100, sizeof *cells));
        sink = cells[now > start + 0.8 ? 110 : 0]; /* EXPECT: invalid-read memory */
        free((void *)cells);
    }
    for (size_t i = 0; i < 20000; i++)
        free(kept[i]);
}

/* The budget is spent by then, so only the damaged poison can ask for guard pages. */
CASE(writes_once_the_budget_is_spent)
{
    for (size_t step = 0; step < 20000; step++) {
        volatile char *const name = opaque(malloc(32)); /* EXPECT: overrun memory */
        name[step < 19990 ? 0 : 32] = 1;                /* EXPECT: written memory */
        free((void *)name);
    }
}

CASE(leaks_blocks_with_guard_pages)
{
    for (size_t size = 8; size <= 32 * one; size += 8)
        opaque(malloc(size)); /* EXPECT: leak memory x 4 */
    memset(opaque(__builtin_alloca(65536)), 0, 65536);
}

CASE(watched_reads_beside_an_odd_count)
{
    volatile int *const cells = opaque(calloc(101, sizeof *cells));
    sink = cells[101]; /* EXPECT: invalid-read memory */
    sink = cells[-1];  /* EXPECT: invalid-read memory */
    free((void *)cells);
}

CASE(watched_writes_once_where_two_watches_meet)
{
    volatile char *const text = opaque(malloc(4088)); /* EXPECT: overrun memory x 1 */
    text[4088] = 1; /* EXPECT: written memory */
    free((void *)text);
}

CASE(watched_reads_beside_an_array_after_a_long_set_up)
{
    void *const setting = opaque(malloc(5));
    compute_for(0.3);
    volatile int *const cells = opaque(calloc(1001, sizeof *cells));
    sink = cells[1001]; /* EXPECT: invalid-read memory */
    free((void *)cells);
    free(setting);
}

/* It keeps clear of the seasons, in which watchpoints are set whatever they cost. */
CASE(watched_reads_beside_an_odd_count_between_seasons)
{
    volatile int *const cells = opaque(calloc(101, sizeof *cells));
    for (double start = seconds(), now = start; now < start + 1.5; now = seconds()) {
        for (int i = 0; i < 300000; i++)
            sink = i;
        struct timespec time;
        clock_gettime(CLOCK_REALTIME, &time);
        const long part = ((time.tv_sec * 1000000000 + time.tv_nsec) >> 20) % 512;
        if (now > start + 0.4 && part > 28 && part < 500)
            sink = cells[101]; /* EXPECT: invalid-read memory */
    }
    free((void *)cells);
}

CASE(watched_clean_free_of_its_signal_stack)
{
    void *const watched = opaque(malloc(5));
    stack_t stack = {.ss_sp = malloc(65536), .ss_size = 65536}, shown;
    sigaltstack(&stack, NULL);
    free(stack.ss_sp);
    compute_for(0.02);
    require(sigaltstack(NULL, &shown) == 0 && shown.ss_sp == stack.ss_sp && !shown.ss_flags);
    free(watched);
}

static volatile sig_atomic_t traps;

static void count_trap(int number)
{
    traps++;
}

CASE(watched_reads_after_bare_actions_for_traps)
{
    volatile int *const cells = opaque(calloc(101, sizeof *cells));
    uintptr_t reset[4] = {0}, own[4] = {(uintptr_t)count_trap}, old[4] = {1};
    require(syscall(SYS_rt_sigaction, SIGTRAP, own, old, 8) == 0 && old[0] == 0);
    compute_for(0.01);
    raise(SIGTRAP);
    require(traps == 1 && syscall(SYS_rt_sigaction, SIGTRAP, 8, NULL, 8) == -1);
    require(syscall(SYS_rt_sigaction, SIGTRAP, reset, old, 8) == 0 && old[0] == own[0]);
    compute_for(0.01);
    sink = cells[101]; /* EXPECT: invalid-read memory */
    free((void *)cells);
}

CASE(watched_reads_after_a_bare_mask)
{
    volatile int *const cells = opaque(calloc(101, sizeof *cells));
    uint64_t all = UINT64_MAX, old;
    sigset_t pending;
    require(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, &old, 8) == 0);
    void *const another = opaque(malloc(5));
    compute_for(0.01);
    require(sigpending(&pending) == 0 && sigisemptyset(&pending));
    free(another);
    sink = cells[101]; /* EXPECT: invalid-read memory */
    uint64_t shown;
    require(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &old, &shown, 8) == 0);
    require(shown == ~(UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1)));
    require(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &shown, 8) == 0 && shown == old);
    free((void *)cells);
}

CASE(watched_copies_a_byte_too_many)
{
    char *const name = opaque(malloc(5)); /* EXPECT: overrun memory x 1 */
    strcpy(name, opaque("world"));        /* EXPECT: written memory */
    free(name);
    char *const source = opaque(calloc(1, 100)), copy[200];
    memcpy(opaque(copy), source, 100 + one); /* EXPECT: invalid-read memory */
    free(source);
}

typedef double pair __attribute__((vector_size(16), aligned(8)));
static volatile pair pair_sink;

CASE(watched_reads_a_vector_too_far)
{
    double *const cells = opaque(calloc(101, sizeof *cells));
    pair_sink = *(pair *)&cells[100]; /* aligned, as a compiler may do by itself */
    free(cells);
    float *const faces = opaque(calloc(101, sizeof *faces));
    pair_sink = *(pair *)&faces[98]; /* EXPECT: invalid-read memory */
    free(faces);
}

CASE(watched_clean_aligned_word_at_the_end)
{
    char *const text = opaque(calloc(1, 13));
    for (size_t i = 0; i < 13 * one; i += 8)
        sink += *(volatile long *)&text[i] & 0xff;
    free(opaque(text));
}

/* One cell, far from the block but short of its guard page. */
CASE(watched_writes_before_one_of_many_arrays)
{
    volatile double *others[40];
    volatile double *const grid = opaque(calloc(2625, 8)); /* EXPECT: underrun memory */
#define EIGHT(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) ONE(n##5) ONE(n##6) ONE(n##7)
#define ONE(n) others[0##n] = opaque(calloc(201, 8));
    EIGHT(0) EIGHT(1) EIGHT(2) EIGHT(3) EIGHT(4)
    for (double start = seconds(), now = start; now < start + 0.2; now = seconds())
        for (size_t i = 0; i < 3000; i++)
            grid[now > start + 0.02 ? -333 : 0] = 1; /* EXPECT: written memory */
    for (size_t i = 0; i < 40; i++)
        free((void *)others[i]);
    free((void *)grid);
}

CASE(clean_strings_and_system_calls)
{
    const int zeros = open("/dev/zero", O_RDONLY);
    for (size_t size = 1; size < 300; size++) {
        char *const text = opaque(malloc(size)), *const other = opaque(malloc(size));
        require(read(zeros, text, size) == (ssize_t)size && (uintptr_t)text % 16 == 0);
        memset(text, 'x', size - 1);
        strcpy(other, text);
        require(strlen(text) == size - 1 && !strchr(text, 'y') && !memrchr(text, 'y', size));
        require(!strcmp(text, other) && !memcmp(text, other, size) && !strstr(text, "xy"));
        require(strspn(text, "xyz") == size - 1 && !strcasecmp(text, other));
        free(text);
        free(other);
    }
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* malloc moves the pages of such a block, and leaves untouched ones so. */
CASE(clean_growth_of_a_huge_block)
{
    const size_t used = 96 << 20, size = 3 * used + 5;
    char *block = opaque(malloc(size));
    memset(block, 7, used);
    block[size - 1] = 9;
    const long before = peak_kib();
    block = opaque(realloc(block, 2 * size));
    for (size_t i = 0; i < used; i += 1021)
        require(block[i] == 7);
    require(block[size - 1] == 9 && peak_kib() < before + (16 << 10));
    free(block);
}

CASE(clean_many_blocks_leave_the_mappings_to_the_program)
{
    static void *blocks[40000];
    for (size_t i = 0; i < 40000; i++)
        blocks[i] = malloc(i % 2 ? 16 : 70000);
    for (size_t i = 0; i < 50000; i++)
        require(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
                MAP_FAILED);
    for (size_t i = 0; i < 40000; i++)
        free(blocks[i]);
}

static int count_in_file(const char *path, int wanted)
{
    FILE *const file = fopen(path, "r");
    int count = 0;
    for (int each; (each = getc(file)) != EOF;)
        count += each == wanted;
    fclose(file);
    return count;
}

/* Linux cannot join them where it counts all memory strictly. */
CASE(clean_freed_blocks_leave_few_mappings)
{
    const int before = count_in_file("/proc/self/maps", '\n');
    for (size_t i = 0; i < 200; i++)
        free(opaque(malloc(32)));
    require(count_in_file("/proc/self/maps", '\n') < before + 100 ||
            count_in_file("/proc/sys/vm/overcommit_memory", '2'));
}

static void open_page(int number, siginfo_t *fault, void *context)
{
    sink++;
    mprotect((void *)((uintptr_t)fault->si_addr & -getpagesize()), 1, PROT_READ | PROT_WRITE);
}

CASE(clean_protection_of_its_own_block)
{
    volatile char *const page = opaque(valloc(getpagesize()));
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = open_page, .sa_flags = SA_SIGINFO}, 0);
    mprotect((void *)page, getpagesize(), PROT_NONE);
    page[5] = 1;
    require(sink == 1);
    free((void *)page);
}

CASE(runs_out_of_mappings)
{
    char *const early = opaque(calloc(1, 32));
    const size_t most = 1 << 21, page = getpagesize();
    char *const range = mmap(NULL, 2 * most * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < most && mprotect(range + 2 * i * page, page, PROT_READ) == 0;)
        i++;
    char *const late = opaque(calloc(1, 32));
    sink = (uint8_t)((volatile char *)early)[32]; /* EXPECT: invalid-read memory */
    munmap(range, 2 * most * page);
    free(early);
    free(late);
}

int main(int argc, char **argv)
{
    ((void (*)(void))dlsym(RTLD_DEFAULT, argv[1]))();
    puts("went on");
}
