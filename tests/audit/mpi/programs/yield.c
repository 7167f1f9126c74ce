/* Preloaded for MPICH's own tests. Debian's MPICH spins in UCX without yielding, so that with more
 * ranks than cores each message waits for the scheduler. */
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*_Atomic real)(void *);
    if (!real)
        real = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    if (!events)
        sched_yield();
    return events;
}
