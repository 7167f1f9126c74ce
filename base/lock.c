/* Locks, and the fork handlers that take them all. */
#include "base/lock.h"

#include "base/io.h"
#include "base/section.h"

#include <stdlib.h>
#include <time.h>

/* A lock joins its rank under that rank's own gate. One gate for all would deadlock: a thread may
 * take a new lock while it holds a lower one, for which fork is waiting. */
static struct {
    pthread_mutex_t gate;
    haft_lock *locks;
    _Atomic(haft_fork_hooks *) hooks;
} ranks[HAFT_RANK_COUNT];

/* Mutexes are not fair, so a thread that forks in a loop could keep them all to itself. After a
 * fork that kept other threads waiting, the next one therefore waits as long again. */
static _Atomic uint32_t waiting_threads;
static pthread_mutex_t fork_turn = PTHREAD_MUTEX_INITIALIZER; /* guards the two times */
static uint64_t fork_began_ns, next_fork_ns;

HAFT_THREAD_LOCAL uint32_t haft_locks_held;
HAFT_THREAD_LOCAL void (*haft_deferred_work)(void);

HAFT_RARE static void wait_for(pthread_mutex_t *mutex)
{
    atomic_fetch_add(&waiting_threads, 1);
    pthread_mutex_lock(mutex);
    atomic_fetch_sub(&waiting_threads, 1);
}

HAFT_RARE static void join_rank(haft_lock *lock)
{
    wait_for(&ranks[lock->rank].gate);
    if (!atomic_load(&lock->listed)) {
        lock->next = ranks[lock->rank].locks;
        ranks[lock->rank].locks = lock;
        atomic_store(&lock->listed, true);
    }
    pthread_mutex_unlock(&ranks[lock->rank].gate);
}

void haft_lock_take(haft_lock *lock)
{
    if (haft_unlikely(!atomic_load(&lock->listed)))
        join_rank(lock);
    if (haft_unlikely(pthread_mutex_trylock(&lock->mutex) != 0))
        wait_for(&lock->mutex);
    haft_locks_held++;
}

void haft_lock_drop(haft_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    haft_locks_held--;
    if (haft_unlikely(haft_deferred_work))
        haft_run_deferred();
}

bool haft_lock_any_held(void)
{
    return haft_locks_held > 0 || haft_in_section();
}

void haft_defer(void (*work)(void))
{
    haft_deferred_work = work;
}

void haft_run_deferred(void)
{
    if (haft_lock_any_held())
        return;
    void (*const work)(void) = haft_deferred_work;
    haft_deferred_work = NULL;
    work();
}

void haft_fork_watch(haft_fork_hooks *hooks)
{
    if (atomic_load(&hooks->listed))
        return;
    wait_for(&ranks[hooks->rank].gate);
    if (!atomic_load(&hooks->listed)) {
        hooks->next = atomic_load(&ranks[hooks->rank].hooks);
        atomic_store(&ranks[hooks->rank].hooks, hooks);
        atomic_store(&hooks->listed, true);
    }
    pthread_mutex_unlock(&ranks[hooks->rank].gate);
}

static void before_fork(void)
{
    pthread_mutex_lock(&fork_turn);
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    if (now < next_fork_ns)
        haft_sleep(next_fork_ns - now);
    fork_began_ns = haft_max(now, next_fork_ns);
    for (int rank = 0; rank < HAFT_RANK_COUNT; rank++) {
        pthread_mutex_lock(&ranks[rank].gate);
        for (haft_lock *lock = ranks[rank].locks; lock; lock = lock->next)
            pthread_mutex_lock(&lock->mutex);
        if (rank == HAFT_RANK_PAUSE)
            haft_sections_stop();
        for (const haft_fork_hooks *hooks = ranks[rank].hooks; hooks; hooks = hooks->next)
            if (hooks->before)
                hooks->before();
    }
}

static void after_fork(bool in_child)
{
    if (in_child)
        atomic_store(&waiting_threads, 0);
    else if (atomic_load(&waiting_threads))
        next_fork_ns = 2 * haft_nanoseconds(CLOCK_MONOTONIC) - fork_began_ns;
    for (int rank = HAFT_RANK_COUNT - 1; rank >= 0; rank--) {
        if (rank == HAFT_RANK_PAUSE)
            haft_sections_restart();
        for (haft_lock *lock = ranks[rank].locks; lock; lock = lock->next)
            pthread_mutex_unlock(&lock->mutex);
        pthread_mutex_unlock(&ranks[rank].gate);
    }
    pthread_mutex_unlock(&fork_turn);
    if (in_child)
        haft_threads_clear_sections();
    for (int rank = HAFT_RANK_COUNT - 1; rank >= 0; rank--)
        for (const haft_fork_hooks *hooks = ranks[rank].hooks; hooks; hooks = hooks->next) {
            void (*const hook)(void) = in_child ? hooks->in_child : hooks->in_parent;
            if (hook)
                hook();
        }
    if (in_child)
        haft_threads_end_others();
}

static void after_fork_in_parent(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

/* Handlers that are registered later run earlier before a fork. haft's must come after the
 * host's, which may call haft, and before malloc's, which haft calls under its locks. So they are
 * registered at load time, once a first allocation has made malloc register its own. */
__attribute__((constructor(101))) void haft_fork_install(void)
{
    static atomic_bool installed;
    if (atomic_exchange(&installed, true))
        return;
    void *volatile first = malloc(1);
    free(first);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
