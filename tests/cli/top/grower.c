/* Keeps a heap's totals as haft run --heap does, with figures that are known. Each argument is one
 * step, NAME or NAME=NUMBER. Odd ranks grow twice as fast as even ones. */
#include "finding/record/refusal.h"
#include "finding/record/store.h"
#include "finding/record/totals.h"
#include "finding/record/vitals.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MEBIBYTE = 1 << 20,
    STEP_BYTES = 64 << 10,
    ODD_RANK = 6250,
};

static const char memory[] = "memory";
static long rank;
static haft_site_id history_site;
static int64_t history_bytes;

__attribute__((noinline)) static haft_site_id site_here(const char *call)
{
    const haft_call place = {.function = call};
    return haft_site_here(HAFT_CALLER, haft_site_of(&place), 8);
}

static void change(haft_site_id site, int64_t bytes)
{
    haft_totals_change(memory, site, (haft_amount){bytes, bytes < 0 ? -1 : 1}, 0);
}

static void nothing(bool falling)
{
    (void)falling;
}

static void start(long size)
{
    haft_store_set_phase(HAFT_STORE_RUNNING);
    haft_store_set_world((int32_t)rank, (int32_t)size);
}

static void follow_heap(long sample_interval)
{
    haft_totals_start_heap((uint64_t)sample_interval, 0, nothing);
}

static void keep_step(int64_t bytes)
{
    history_site = site_here(""); /* MARK history */
    history_bytes += bytes;
    change(history_site, bytes);
}

static void exchange(void)
{
    change(site_here("MPI_Recv"), MEBIBYTE / 2); /* MARK receive */
}

/* A mesh of 1 MiB that stays, half as much in MPI, and a history of 64 KiB a step on rank 0. */
static void solve(long steps)
{
    change(site_here(""), MEBIBYTE); /* MARK mesh */
    exchange();
    for (long step = 0; step < steps; step++) {
        keep_step((rank == ODD_RANK ? 9 : rank % 2 + 1) * STEP_BYTES);
        haft_totals_step();
    }
}

static void hold(long mebibytes)
{
    change(site_here(""), mebibytes * MEBIBYTE);
}

static void creep(long steps)
{
    for (long step = 0; step < steps; step++) {
        keep_step(STEP_BYTES / 8);
        haft_totals_step();
    }
}

/* One line that takes two kinds of memory. Only the pool's grows. */
static void fill_pool(long steps)
{
    const haft_site_id site = site_here(""); /* MARK pool */
    change(site, MEBIBYTE);
    for (long step = 0; step < steps; step++) {
        haft_totals_change("pool-memory", site, (haft_amount){STEP_BYTES, 1}, 0);
        haft_totals_step();
    }
}

static void idle(long steps)
{
    for (long step = 0; step < steps; step++)
        haft_totals_step();
}

static void drop_history(long unused)
{
    (void)unused;
    change(history_site, -history_bytes);
}

/* Too little for the thread to add it to the totals. */
static void leave_pending(long bytes)
{
    haft_tally_flush(haft_tally_self());
    haft_tally_alloc(haft_tally_self(), memory, history_site, (uint64_t)bytes);
}

static void reserve(long mebibytes)
{
    const haft_site_id site = site_here(""); /* MARK reserve */
    haft_totals_change(memory, site, (haft_amount){0, 1}, mebibytes * MEBIBYTE);
    haft_totals_step();
}

/* A mebibyte every 10 ms. */
static void touch(long mebibytes)
{
    for (long done = 0; done < mebibytes; done++) {
        (void)mmap(NULL, MEBIBYTE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        usleep(10000);
    }
}

static void count_comms(long count)
{
    *haft_store_counter_new("comm", haft_site_get(site_here("MPI_Comm_dup")), false) += count;
}

static void refuse(long bytes)
{
    haft_refusal_note((uint64_t)bytes, memory, site_here(""), false);
}

static void finish(long unused)
{
    (void)unused;
    haft_store_set_phase(HAFT_STORE_FINISHED);
}

static void leave(long status)
{
    _exit((int)status);
}

static void die(long number)
{
    signal((int)number, SIG_DFL);
    raise((int)number);
}

/* Prints its pid, and waits for a line. */
static void wait_for_line(long unused)
{
    (void)unused;
    printf("%d\n", (int)getpid());
    fflush(stdout);
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;)
        continue;
}

/* Leaves a child that lives until standard input ends. */
static void leave_child(long unused)
{
    if (fork() == 0) {
        wait_for_line(unused);
        _exit(0);
    }
}

static void close_descriptors(long count)
{
    for (int descriptor = 3; descriptor < count; descriptor++)
        close(descriptor);
}

/* Changes one figure between two values that differ in every byte, and makes the file grow. */
static void stay_busy(long stacks)
{
    const haft_site_id site = site_here("");
    const int64_t low = INT64_C(0x00ffffffffff);
    change(site, low);
    wait_for_line(0);
    for (long turn = 0;; turn++) {
        change(site, turn % 2 ? -1 : 1);
        if (turn % 4096 == 0 && turn / 4096 < stacks) {
            const haft_call line = {
                .file = "more.c", .function = "more", .line = (int32_t)(turn / 4096 + 1)};
            change(haft_site_of(&line), 8192);
        }
        if (turn % 65536 == 0)
            haft_totals_step();
    }
}

/* Each rank in turn takes the remaining steps. */
static void become_ranks(long size)
{
    for (rank = 0; rank < size; rank++) {
        if (fork() == 0) {
            start(size);
            return;
        }
        wait(NULL);
    }
    _exit(0);
}

static const struct {
    const char *name;
    void (*step)(long number);
} steps[] = {
    {"start", start},
    {"heap", follow_heap},
    {"solve", solve},
    {"drop", drop_history},
    {"pending", leave_pending},
    {"reserve", reserve},
    {"touch", touch},
    {"comms", count_comms},
    {"refuse", refuse},
    {"finish", finish},
    {"die", die},
    {"wait", wait_for_line},
    {"child", leave_child},
    {"close", close_descriptors},
    {"busy", stay_busy},
    {"ranks", become_ranks},
    {"leave", leave},
    {"hold", hold},
    {"creep", creep},
    {"idle", idle},
    {"pool", fill_pool},
};

int main(int argc, char **argv);

static void *take_over(void *arguments)
{
    exit(main(0, arguments));
}

/* The step "hand-over" ends the main thread, and leaves the rest to a new one. */
int main(int argc, char **argv)
{
    (void)argc;
    const char *const given_rank = getenv("PMI_RANK");
    rank = given_rank ? strtol(given_rank, NULL, 10) : 0;
    for (char **next = argv + 1; *next; next++) {
        pthread_t heir;
        if (strcmp(*next, "hand-over") == 0 && pthread_create(&heir, NULL, take_over, next) == 0)
            pthread_exit(NULL);
        char *value = *next;
        const char *const name = strsep(&value, "=");
        size_t row = 0;
        while (strcmp(steps[row].name, name) != 0)
            if (++row == HAFT_COUNT_OF(steps))
                abort();
        steps[row].step(value ? strtol(value, NULL, 10) : 0);
    }
    return 0;
}
