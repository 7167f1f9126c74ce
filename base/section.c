/* Stops the sections of all other threads, and lets them go on; section.h explains how. */
#include "base/section.h"

#include "base/io.h"
#include "base/step.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_bool haft_sections_stopped = true;

static haft_lock pause_lock = HAFT_LOCK_INIT(HAFT_RANK_PAUSE);
static enum {
    UNASKED,
    AVAILABLE,
    MISSING
} _Atomic barrier;

bool haft_barrier_available(void)
{
    if (haft_unlikely(atomic_load(&barrier) == UNASKED)) {
        const int saved_errno = errno;
        const long refused =
            syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
        atomic_store(&barrier, refused ? MISSING : AVAILABLE);
        errno = saved_errno;
    }
    return atomic_load(&barrier) == AVAILABLE;
}

/* Registering takes milliseconds once a process has a second thread, and nothing before. */
__attribute__((constructor(101))) static void register_early(void)
{
    haft_barrier_available();
}

void haft_barrier_all_threads(void)
{
    if (!haft_barrier_available())
        return;
    HAFT_STEP("barrier");
    const int saved_errno = errno;
    /* It fails if the kernel is short of memory, or the host has since installed a seccomp filter.
     * Waiting then does the same: no processor holds a store back for anywhere near 1 ms. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0)
        haft_sleep(1000000);
    errno = saved_errno;
}

void haft_wait_briefly(uint32_t round)
{
    enum {
        SPINS = 200,
        YIELDS = 50
    };
    if (round >= SPINS + YIELDS)
        haft_sleep(50000); /* yielding does not help a thread of lower priority */
    else if (round >= SPINS)
        sched_yield();
}

void haft_section_await(const haft_thread *thread)
{
    /* Acquire: pairs with the release in haft_section_leave_quietly. */
    for (uint32_t round = 0; atomic_load_explicit(&thread->in_section, memory_order_acquire);
         round++) {
        HAFT_STEP("section: waiting");
        haft_wait_briefly(round);
    }
}

void haft_sections_stop(void)
{
    atomic_store(&haft_sections_stopped, true);
    haft_barrier_all_threads();
    for (const haft_thread *thread = haft_threads(); thread; thread = thread->older)
        haft_section_await(thread);
}

void haft_sections_restart(void)
{
    atomic_store(&haft_sections_stopped, !haft_barrier_available());
}

void haft_section_enter_by_lock(void)
{
    haft_lock_take(&pause_lock);
}

void haft_sections_pause(void)
{
    haft_lock_take(&pause_lock);
    haft_sections_stop();
}

void haft_sections_resume(void)
{
    haft_sections_restart();
    haft_lock_drop(&pause_lock);
}
