/* Correct programs that strain a stand-in for malloc. The argument names one; each must print the
 * same with and without haft, and give no finding. */
#define _GNU_SOURCE 1
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile sink;

static void *filled(size_t size)
{
    return sink = memset(malloc(size), 1, size);
}

static long peak_kib(void)
{
    if (getenv("QEMU_LD_PREFIX")) /* the figure would be the emulator's */
        return 0;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void relatives(void)
{
    static volatile size_t huge = SIZE_MAX - 100, odd = 48;
    for (size_t size = 0; size < 3 << 20; size = size * 3 + 1) {
        void *blocks[] = {malloc(size), calloc(1, size), memalign(64, size), aligned_alloc(256, size),
                          valloc(size), pvalloc(size), reallocarray(NULL, 1, size + 1), NULL};
        const size_t alignments[] = {16, 16, 64, 256, 4096, 4096, 16, 1 << 16};
        assert(posix_memalign(&blocks[7], 1 << 16, size) == 0);
        assert(!size || ((char *)blocks[1])[size - 1] == 0);
        for (size_t i = 0; i < 8; i++) {
            assert(blocks[i] && (uintptr_t)blocks[i] % alignments[i] == 0);
            assert(malloc_usable_size(blocks[i]) >= size);
            memset(blocks[i], 7, malloc_usable_size(blocks[i]));
            char *const longer = realloc(blocks[i], size + size / 16 + 1);
            assert(!size || (longer[0] == 7 && longer[size - 1] == 7));
            errno = EDOM;
            free(longer);
            assert(errno == EDOM);
        }
    }
    char *const kept = strdup("kept");
    void *result = NULL;
    printf("%p %d\n", malloc(huge), errno == ENOMEM);
    printf("%p %p %p\n", calloc(huge, 4), reallocarray(NULL, huge, 4), pvalloc(huge));
    printf("%d %d %p\n", posix_memalign(&result, odd, 8), posix_memalign(&result, 64, huge), result);
    if (!(sink = realloc(kept, huge)))
        puts(kept);
    printf("%p\n", realloc(kept, 0));
    free(sink = memalign(odd, 8));
}

static void *_Atomic handed[64];

static void *hand_over(void *seed)
{
    for (unsigned i = 0, state = (unsigned)(uintptr_t)seed; i < 20000; i++) {
        const size_t size = i % 500 ? 1 + rand_r(&state) % 2000 : 200000;
        char *const other = __atomic_exchange_n((void **)&handed[rand_r(&state) % 64],
                                                memset(malloc(size), 5, size), __ATOMIC_ACQ_REL);
        assert(!other || other[0] == 5);
        free(other && i % 3 == 0 ? realloc(other, size) : other);
    }
    return NULL;
}

/* The library's fork handlers allocate, and were registered before haft's constructor ran. */
static void forks(void)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, hand_over, (void *)i);
    for (int i = 0; i < 6; i++) {
        int status;
        const pid_t child = fork();
        if (!child) {
            free(filled(100));
            free(filled(2 << 20));
            if (i % 2)
                execlp("true", "true", NULL);
            exit(0);
        }
        assert(waitpid(child, &status, 0) == child && status == 0);
    }
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static pthread_key_t late_key;

static void allocate_late(void *block)
{
    free(block);
    static _Thread_local int rounds;
    if (++rounds < 4)
        pthread_setspecific(late_key, filled(50));
}

static void *end_soon(void *unused)
{
    pthread_setspecific(late_key, filled(50));
    return unused;
}

static void many_threads(void)
{
    pthread_key_create(&late_key, allocate_late);
    const long before = peak_kib();
    for (int i = 0; i < 1000; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, end_soon, NULL);
        pthread_join(thread, NULL);
    }
    assert(peak_kib() - before < 8 << 10);
}

static void *hold_in_a_register(void *ready)
{
    uintptr_t hidden = ~(uintptr_t)malloc(70000);
    __asm__ volatile("" : "+r"(hidden));
    uintptr_t block = ~hidden;
    __asm__ volatile("" : "+r"(block));
    *(volatile int *)ready = 1;
    for (;;)
        __asm__ volatile("" : "+r"(block));
}

static void threads_at_exit(void)
{
    static volatile int ready;
    pthread_t thread;
    pthread_create(&thread, NULL, hand_over, NULL);
    pthread_create(&thread, NULL, hold_in_a_register, (void *)&ready);
    while (!ready)
        usleep(1000);
}

static void exit_with_locals(void)
{
    char *const in_a_register = malloc(70000);
    char *volatile on_the_stack = malloc(70000);
    pthread_key_create(&late_key, NULL);
    pthread_setspecific(late_key, malloc(70000));
    *(void **)sbrk(4096) = malloc(70000);
    void **const frozen = mmap(NULL, 4096, PROT_WRITE | PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *frozen = malloc(70000);
    mprotect(frozen, 4096, PROT_READ);
    /* Only its first page exists. */
    const int file = memfd_create("short", 0);
    assert(ftruncate(file, 4096) == 0);
    *(void **)mmap(NULL, 65536, PROT_WRITE | PROT_READ, MAP_SHARED, file, 0) = malloc(70000);
    void (*volatile leave)(int) = exit;
    leave(0);
    free(in_a_register);
    free(on_the_stack);
}

static void *exit_here(void *unused)
{
    exit(0);
}

static void exit_in_a_thread(void)
{
    char *const block = malloc(70000);
    pthread_t thread;
    pthread_create(&thread, NULL, exit_here, NULL);
    pthread_join(thread, NULL);
    free(block);
}

static void *outlive_main(void *unused)
{
    usleep(20000);
    return unused;
}

static void main_ends_first(void)
{
    pthread_t thread;
    filled(70000);
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}

static void plugins(void)
{
    for (int i = 0; i < 6; i++) {
        void *const plugin = dlopen("./plugin.so", RTLD_NOW | (i % 2 ? RTLD_DEEPBIND : 0));
        char *(*const exchange)(char *) = (char *(*)(char *))dlsym(plugin, "exchange");
        free(exchange(filled(70000)));
        dlclose(plugin);
    }
    void (*const libc_free)(void *) = (void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "free");
    extern void *__libc_malloc(size_t), __libc_free(void *);
    libc_free(filled(70000));
    __libc_free(filled(70000));
    free(sink = __libc_malloc(70000));
}

static void untouched(void)
{
    char *block = calloc(1, (size_t)4 << 30);
    block[12345] = 1;
    block = realloc(block, (size_t)5 << 30);
    assert(block[12345] == 1 && block[1 << 30] == 0);
    free(block);
    sink = mmap(NULL, (size_t)64 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void **const reserved = mmap(NULL, (size_t)256 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved != MAP_FAILED)
        reserved[(size_t)20 << 30] = malloc(70000);
    assert(peak_kib() < 100 << 10);
}

/* A fiber's stack: its lowest page is a guard, and only its top is remembered. */
static void guarded_stacks(void)
{
    enum { SIZE = 256 << 10 };
    for (int i = 0; i < 2; i++) {
        char *const stack = valloc(SIZE);
        assert(mprotect(stack, (size_t)getpagesize(), PROT_NONE) == 0);
        sink = stack + SIZE;
        if (i == 0)
            free(stack);
    }
    assert(sigaltstack(&(stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE}, NULL) == 0);
}

static void pages_kept_from_a_child(void)
{
    int status;
    assert(madvise(sink = valloc(1 << 16), 1 << 16, MADV_DONTFORK) == 0);
    if (!fork())
        exit(0);
    assert(wait(&status) > 0 && status == 0);
}

/* Arrays that count from 1, and pointers with a tag in their top bits. */
static void disguised_pointers(void)
{
    static volatile uintptr_t held[4];
    held[0] = (uintptr_t)filled(80) - sizeof(double);
    held[1] = (uintptr_t)filled(800000) - sizeof(float);
    held[2] = (uintptr_t)filled(80) | UINT64_C(0xfff9) << 48;
    held[3] = (uintptr_t)filled(800000) | UINT64_C(0x5a) << 56;
    free(filled(16));
}

static void closed_descriptors(void)
{
    for (int each = 3; each < 1024; each++)
        close(each);
    assert(chdir("/") == 0 && clearenv() == 0);
    for (int i = 0; i < 100; i++)
        free(filled(1 << 20));
}

/* As inside setenv, whose realloc frees it. The child has no findings file yet. */
static void environment_dangles(void)
{
    int status;
    if (!fork()) {
        char **const before = environ;
        environ = (char **)8;
        free(realloc(filled(70000), 2 << 20));
        environ = before;
        exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv)
{
#define RUN(name) (strcmp(argv[1], #name) == 0 && (name(), puts(#name)))
    return !(RUN(relatives) || RUN(forks) || RUN(many_threads) || RUN(threads_at_exit) ||
             RUN(exit_with_locals) || RUN(exit_in_a_thread) || RUN(main_ends_first) ||
             RUN(plugins) || RUN(untouched) || RUN(closed_descriptors) ||
             RUN(guarded_stacks) || RUN(environment_dangles) ||
             RUN(pages_kept_from_a_child) || RUN(disguised_pointers));
}
