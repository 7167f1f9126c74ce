/* Taking and dropping locks, and listing them by rank for fork.c. */
#include "base/lock.h"

haft_rank_list haft_ranks[HAFT_RANK_COUNT];
_Atomic uint32_t haft_waiting_threads;

HAFT_THREAD_LOCAL uint32_t haft_locks_held;
HAFT_THREAD_LOCAL void (*haft_deferred_work)(void);

HAFT_RARE static void wait_for(pthread_mutex_t *mutex)
{
    atomic_fetch_add(&haft_waiting_threads, 1);
    pthread_mutex_lock(mutex);
    atomic_fetch_sub(&haft_waiting_threads, 1);
}

HAFT_RARE static void join_rank(haft_lock *lock)
{
    wait_for(&haft_ranks[lock->rank].gate);
    if (!atomic_load(&lock->listed)) {
        lock->next = haft_ranks[lock->rank].locks;
        haft_ranks[lock->rank].locks = lock;
        atomic_store(&lock->listed, true);
    }
    pthread_mutex_unlock(&haft_ranks[lock->rank].gate);
}

void haft_lock_take(haft_lock *lock)
{
    if (haft_unlikely(!atomic_load(&lock->listed)))
        join_rank(lock);
    if (haft_unlikely(pthread_mutex_trylock(&lock->mutex) != 0))
        wait_for(&lock->mutex);
    haft_locks_held++;
}

bool haft_lock_try(haft_lock *lock)
{
    const bool taken = atomic_load(&lock->listed) && pthread_mutex_trylock(&lock->mutex) == 0;
    haft_locks_held += taken;
    return taken;
}

void haft_lock_drop(haft_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
    haft_locks_held--;
    if (haft_unlikely(haft_deferred_work))
        haft_deferred_work();
}
