/* Thread records pass from ended threads to new ones. */
#include "tests/support/support.h"

#include "base/io.h"
#include "base/thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

SUITE(threads);

typedef struct helper {
    pthread_t thread;
    sem_t started, may_end;
    uint32_t number;
    bool running;
} helper;

static void *hold_a_record(void *argument)
{
    helper *const self = argument;
    self->number = haft_thread_self()->number;
    sem_post(&self->started);
    sem_wait(&self->may_end);
    return NULL;
}

static void start(helper *which)
{
    sem_init(&which->started, 0, 0);
    sem_init(&which->may_end, 0, 0);
    cr_assert(pthread_create(&which->thread, NULL, hold_a_record, which) == 0);
    sem_wait(&which->started);
    which->running = true;
}

static void end(helper *which)
{
    sem_post(&which->may_end);
    pthread_join(which->thread, NULL);
    which->running = false;
}

Test(threads, a_new_one_gets_the_lowest_free_number)
{
    static helper all[40];
    uint64_t seed = 7, taken = 0;
    for (size_t step = 0; step < scaled(600); step++) {
        helper *const which = &all[draw(&seed, HAFT_COUNT_OF(all))];
        if (which->running) {
            end(which);
        } else {
            start(which);
            assert_number(which->number, __builtin_ctzll(~taken));
        }
        taken ^= UINT64_C(1) << which->number;
    }
    for (size_t i = 0; i < HAFT_COUNT_OF(all); i++)
        if (all[i].running)
            end(&all[i]);
}

Test(threads, a_write_leaves_even_the_c_librarys_own_signals_blocked)
{
    uint64_t blocked = UINT64_MAX, before, after;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof blocked);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    const bool written = haft_write(haft_open("/dev/null", O_WRONLY), "x", 1, HAFT_IN_SEQUENCE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, &after, sizeof before);
    cr_assert(written);
    cr_assert(after == blocked);
}
