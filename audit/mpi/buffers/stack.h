/* Whether a buffer lay in a stack frame that is gone. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_STACK_H
#define HAFT_AUDIT_MPI_BUFFERS_STACK_H

#include "finding/site/unwind.h"

/* Whether the stack from @p then up to the present call, @p now, is this thread's own. */
bool stack_is_unwound_from(uintptr_t then, const haft_caller *now);

/* True only if that is certain: @p address was above the stack pointer @p then, and is now below
 * it. Stacks grow downwards. */
static inline bool stack_frame_is_gone(uintptr_t address, uintptr_t then, const haft_caller *now)
{
    return haft_unlikely(address >= then && address < now->sp) && stack_is_unwound_from(then, now);
}

#endif
