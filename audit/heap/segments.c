/* System V segments, in which UCX keeps unexpected messages. Each counts for the process that made
 * it. */
#include "audit/heap/next.h"
#include "audit/heap/refusals.h"
#include "audit/memory/context.h"
#include "audit/memory/space.h"

#include <errno.h>
#include <unistd.h>

AUDIT_STAND_IN(shmat);
void *stand_in_shmat(int id, const void *address, int flags)
{
    audit_next_find();
    void *const start = audit_next.shmat(id, address, flags);
    struct shmid_ds segment;
    const int error = errno;
    const bool is_known = audit_heap_is_traced() && shmctl(id, IPC_STAT, &segment) == 0;
    if (is_known && start != MAP_FAILED && segment.shm_cpid == getpid())
        audit_space_add(&audit_shared_memory, start, segment.shm_segsz, HAFT_CALLER);
    if (is_known && start == MAP_FAILED && error == ENOMEM)
        audit_refusal_note(segment.shm_segsz, false, HAFT_CALLER);
    errno = error;
    return start;
}

AUDIT_STAND_IN(shmdt);
int stand_in_shmdt(const void *start)
{
    audit_next_find();
    audit_space_remove(&audit_shared_memory, start,
                       audit_space_bytes_from(&audit_shared_memory, start));
    return audit_next.shmdt(start);
}
