/* Holds resident memory of one sort, or is refused some. The first argument names the function. */
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define TOO_MUCH ((size_t)1 << 46)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

char field[40 * MIB], oversize[400 * MIB], unused[100 * MIB];
void *volatile kept[4096];

static void *fill(void *start, size_t size)
{
    memset(start, 1, size);
    __asm__ volatile("" : : "r"(start) : "memory");
    return start;
}

static void statics(void)
{
    fill(field, sizeof field);
    fill(oversize + 200 * MIB, 16 * MIB);
}

static void statics_then_kill(void)
{
    kept[0] = malloc(1024 * MIB);
    for (size_t at = 0; at < 100 * MIB; at += MIB) {
        fill(oversize + at, MIB);
        usleep(4000);
    }
    (void)raise(SIGKILL);
}

static pthread_barrier_t all_filled;

static void *fill_stack(void *unused_argument)
{
    char frame[5 * MIB];
    fill(frame, sizeof frame);
    free(malloc(100000));
    pthread_barrier_wait(&all_filled);
    return unused_argument;
}

static void stacks(void)
{
    pthread_t threads[4];
    pthread_barrier_init(&all_filled, NULL, 5);
    for (size_t index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, fill_stack, NULL);
    fill_stack(NULL);
    for (size_t index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
}

static void *fill_deep_stack(void *unused_argument)
{
    char frame[30 * MIB];
    fill(frame, sizeof frame);
    return unused_argument;
}

/* Returns pthread_create's error. The stack is given back as the thread ends. */
static int run_thread(size_t stack_size)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size);
    const int error = pthread_create(&thread, &attributes, fill_deep_stack, NULL); /* MARK thread */
    return error ?: pthread_join(thread, NULL);
}

static void brief_thread(void)
{
    run_thread(64 * MIB);
}

static void statics_then_gives_up(void)
{
    fill(field, sizeof field);
    _exit(1);
}

static void only_read(void)
{
    const volatile char *const zeros = kept[0] = calloc(300, MIB);
    for (size_t at = 0; at < 300 * MIB; at += 4096)
        (void)zeros[at];
    kept[1] = fill(malloc(30 * MIB), 30 * MIB);
}

/* Only every tenth is used. */
static void untouched_lesser_blocks(void)
{
    for (size_t index = 0; index < 600; index++)
        kept[index] = malloc(MIB / 2);
    for (size_t index = 0; index < 600; index += 10)
        fill(kept[index], MIB / 2);
    for (size_t index = 0; index < 600; index++)
        free(kept[index]);
}

/* The allocator keeps what is freed, so the process stays at its peak while the heap falls. */
static void falls_slowly(void)
{
    for (size_t index = 0; index < 4096; index++)
        kept[index] = fill(malloc(10000), 10000);
    for (size_t index = 0; index < 4095; index++) {
        free(kept[index]);
        if (index % 256 == 0)
            usleep(10000);
    }
}

/* Only every hundredth block stays, which keeps the allocator from giving back the rest. */
static void holes(void)
{
    for (size_t index = 0; index < 4096; index++)
        kept[index] = fill(malloc(10000), 10000);
    for (size_t index = 0; index < 4095; index++)
        if (index % 100)
            free(kept[index]);
    kept[1] = fill(malloc(60 * MIB), 60 * MIB);
}

static void small_blocks(void)
{
    for (size_t index = 0; index < 50 * MIB / 1000; index++) {
        void **const block = fill(malloc(1000), 1000);
        *block = kept[0];
        kept[0] = block;
    }
}

static void mapped_file(void)
{
    const int file = open("table.dat", O_RDONLY);
    const volatile char *const table = mmap(NULL, 40 * MIB, PROT_READ, MAP_PRIVATE, file, 0);
    for (size_t at = 0; at < 40 * MIB; at += 4096)
        (void)table[at];
}

static void behind_hafts_back(void)
{
    fill((void *)syscall(SYS_mmap, NULL, 40 * MIB, READ_WRITE, ANONYMOUS, -1, 0), 40 * MIB);
}

static void spike(void)
{
    fill(field, 20 * MIB);
    free(fill(malloc(60 * MIB), 60 * MIB));
    usleep(100000);
}

static void purged(void)
{
    char *const pool = mmap(NULL, 160 * MIB, READ_WRITE, ANONYMOUS, -1, 0);
    for (size_t at = 0; at < 160 * MIB; at += 20 * MIB)
        madvise(fill(pool + at, 20 * MIB), 20 * MIB, MADV_DONTNEED);
}

/* Three blocks could have taken what is resident, and the guilty one is neither first nor last. */
static void killed_while_filling(void)
{
    kept[0] = malloc(70 * MIB);
    char *const block = malloc(500 * MIB); /* MARK filled */
    kept[1] = malloc(80 * MIB);
    for (size_t at = 0; at < 75 * MIB; at += MIB) {
        fill(block + at, MIB);
        usleep(4000);
    }
    (void)raise(SIGKILL);
}

static void in_workers(int count, void (*work)(void))
{
    for (int worker = 0; worker < count; worker++) {
        if (fork() == 0) {
            work();
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static void hold_a_little(void)
{
    kept[1] = fill(malloc(10 * MIB), 10 * MIB);
    usleep(400000);
}

static void forked_workers(void)
{
    kept[0] = fill(malloc(100 * MIB), 100 * MIB);
    in_workers(3, hold_a_little);
    in_workers(3, hold_a_little);
}

static void change_all(void)
{
    fill(kept[0], 40 * MIB);
    usleep(1000000);
}

static void workers_that_write(void)
{
    kept[0] = fill(malloc(40 * MIB), 40 * MIB);
    in_workers(2, change_all);
}

/* For several ranks: each fills its own 40 MiB of a file that all map, after as much heap. */
static void own_part_of_a_segment(void)
{
    const char *const rank = getenv("PMI_RANK");
    const int file = open(getenv("SEGMENT") ?: "", O_RDWR);
    char *const all = mmap(NULL, 120 * MIB, READ_WRITE, MAP_SHARED, file, 0); /* MARK segment */
    fill(all + strtoul(rank ?: "0", NULL, 10) * 40 * MIB, 40 * MIB);
    kept[0] = fill(malloc(40 * MIB), 40 * MIB);
    sleep(2);
}

static void refused_then_stops(void)
{
    kept[0] = fill(malloc(20 * MIB), 20 * MIB); /* MARK held */
    kept[1] = malloc(TOO_MUCH); /* MARK too much */
    free(kept[0]);
}

static void limit_address_space(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){700 * MIB, 700 * MIB});
}

static void refused_a_small_block(void)
{
    limit_address_space();
    for (void **block; (block = malloc(2000)); kept[0] = block) /* MARK small */
        *block = kept[0];
    _exit(3);
}

static void refused_a_mapping(void)
{
    limit_address_space();
    kept[0] = mmap(NULL, 800 * MIB, READ_WRITE, ANONYMOUS, -1, 0); /* MARK mapping */
    abort();
}

static void refused_a_thread(void)
{
    limit_address_space();
    exit(run_thread(800 * MIB) != 0);
}

static void refused_a_segment(void)
{
    limit_address_space();
    const int id = shmget(IPC_PRIVATE, 800 * MIB, 0600 | SHM_NORESERVE);
    kept[0] = shmat(id, NULL, 0); /* MARK attach */
    shmctl(id, IPC_RMID, NULL);
}

static void makes_do_with_less(void)
{
    for (size_t size = TOO_MUCH; !(kept[0] = malloc(size));) /* MARK halving */
        size /= 2;
}

static void tries_a_reservation(void)
{
    kept[0] = mmap(NULL, (size_t)1 << 60, PROT_NONE, ANONYMOUS, -1, 0);
}

int main(int argc, char **argv)
{
#define RUN(name)                                \
    if (argc > 1 && strcmp(argv[1], #name) == 0) \
    return name(), 0
    RUN(statics);
    RUN(statics_then_kill);
    RUN(stacks);
    RUN(brief_thread);
    RUN(statics_then_gives_up);
    RUN(only_read);
    RUN(untouched_lesser_blocks);
    RUN(falls_slowly);
    RUN(holes);
    RUN(small_blocks);
    RUN(mapped_file);
    RUN(behind_hafts_back);
    RUN(spike);
    RUN(purged);
    RUN(killed_while_filling);
    RUN(forked_workers);
    RUN(workers_that_write);
    RUN(own_part_of_a_segment);
    RUN(refused_then_stops);
    RUN(refused_a_small_block);
    RUN(refused_a_mapping);
    RUN(refused_a_thread);
    RUN(refused_a_segment);
    RUN(makes_do_with_less);
    RUN(tries_a_reservation);
    return 2;
}
