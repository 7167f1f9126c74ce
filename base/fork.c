/* The fork handlers. They take every lock in the order of lock.h, stop all sections, and run the
 * modules' hooks, so that the child finds nothing half done. */
#include "base/backend.h"
#include "base/io.h"
#include "base/section.h"

#include <link.h>
#include <time.h>

/* Mutexes are not fair, so a thread that forks in a loop could keep them all to itself. After a
 * fork that kept other threads waiting, the next one therefore waits as long again. */
static _Atomic uint32_t turns_given, present_turn;
static uint64_t fork_began_ns, next_fork_ns; /* for the thread whose turn it is */

void haft_fork_watch(haft_fork_hooks *hooks)
{
    if (atomic_load(&hooks->listed))
        return;
    pthread_mutex_lock(&haft_ranks[hooks->rank].gate);
    if (!atomic_load(&hooks->listed)) {
        hooks->next = atomic_load(&haft_ranks[hooks->rank].hooks);
        atomic_store(&haft_ranks[hooks->rank].hooks, hooks);
        atomic_store(&hooks->listed, true);
    }
    pthread_mutex_unlock(&haft_ranks[hooks->rank].gate);
}

void haft_locks_take_all(void)
{
    const uint32_t turn = turns_given++;
    for (uint32_t round = 0; present_turn != turn; round++)
        haft_wait_briefly(round);
    const uint64_t now = haft_nanoseconds(CLOCK_MONOTONIC);
    if (now < next_fork_ns)
        haft_sleep(next_fork_ns - now);
    fork_began_ns = haft_max(now, next_fork_ns);
    for (int rank = 0; rank < HAFT_RANK_COUNT; rank++) {
        pthread_mutex_lock(&haft_ranks[rank].gate);
        for (haft_lock *lock = haft_ranks[rank].locks; lock; lock = lock->next)
            pthread_mutex_lock(&lock->mutex);
        if (rank == HAFT_RANK_PAUSE)
            haft_sections_stop();
        for (const haft_fork_hooks *hooks = haft_ranks[rank].hooks; hooks; hooks = hooks->next)
            if (hooks->before)
                hooks->before();
    }
}

static void after_fork(bool in_child)
{
    if (in_child)
        atomic_store(&haft_waiting_threads, 0);
    else if (atomic_load(&haft_waiting_threads))
        next_fork_ns = 2 * haft_nanoseconds(CLOCK_MONOTONIC) - fork_began_ns;
    for (int rank = HAFT_RANK_COUNT - 1; rank >= 0; rank--) {
        if (rank == HAFT_RANK_PAUSE)
            haft_sections_restart();
        for (haft_lock *lock = haft_ranks[rank].locks; lock; lock = lock->next)
            pthread_mutex_unlock(&lock->mutex);
        pthread_mutex_unlock(&haft_ranks[rank].gate);
    }
    present_turn = in_child ? turns_given : present_turn + 1;
    /* A thread raises its flag before it sees that sections are stopped, so fork may copy one. */
    for (haft_thread *thread = haft_threads(); in_child && thread; thread = thread->older)
        atomic_store(&thread->in_section, 0);
    for (int rank = HAFT_RANK_COUNT - 1; rank >= 0; rank--)
        for (const haft_fork_hooks *hooks = haft_ranks[rank].hooks; hooks; hooks = hooks->next) {
            void (*const hook)(void) = in_child ? hooks->in_child : hooks->in_parent;
            if (hook)
                hook();
        }
    if (in_child)
        haft_threads_end_others();
}

void haft_locks_drop_all(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#pragma weak _DYNAMIC /* a static executable has none */
extern HAFT_HIDDEN void *__dso_handle;

/* A module's handlers are removed along with its destructors. A plugin with its own copy of haft
 * needs that. But exit does it too, perhaps in the middle of another thread's fork. So in a library
 * that is never unloaded, the handlers belong to no module. */
static void *owner_of_handlers(void)
{
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_NODELETE)
            return NULL;
    return __dso_handle;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Handlers that are registered later run earlier before a fork. haft's must come after the
 * host's, which may call haft, and before malloc's, which haft calls under its locks. So they are
 * registered at load time, once a first allocation has made malloc register its own.
 *
 * That allocation also chooses the raw heap, which takes the loader's lock and so must not happen
 * under one of haft's. And glibc 2.36 sets its malloc up with a call that is a cancellation point,
 * which must not be left to whichever thread first needs a large block. */
__attribute__((constructor(101))) void haft_fork_install(void)
{
    static atomic_bool installed;
    if (atomic_exchange(&installed, true))
        return;
    haft_raw_free(haft_backend_get()->allocate(HAFT_MIN_ALIGNMENT));
    __register_atfork(haft_locks_take_all, haft_locks_drop_all, after_fork_in_child,
                      owner_of_handlers());
}
