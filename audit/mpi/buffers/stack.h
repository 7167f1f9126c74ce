/* Whether a buffer lay in a stack frame that is gone. */
#ifndef HAFT_AUDIT_MPI_BUFFERS_STACK_H
#define HAFT_AUDIT_MPI_BUFFERS_STACK_H

#include "finding/site/unwind.h"

/* Buffers that are further than this from the stack pointer are not looked for on the stack. */
#define STACK_REACH ((uintptr_t)8 << 20)

/* Whether the stack from @p then up to the present call, @p now, is this thread's own. */
bool stack_is_unwound_from(uintptr_t then, const haft_caller *now);

/* A buffer's canary is the return address that its function saved on the stack. It stays as it is
 * while the buffer's function lives, and is overwritten by the next call from that function's
 * caller. */
typedef struct stack_canary {
    const uintptr_t *place; /* NULL if there is none */
    uintptr_t value;
} stack_canary;

stack_canary stack_find_canary(uintptr_t address, const haft_caller *now);

static inline stack_canary stack_canary_of(uintptr_t address, const haft_caller *now)
{
    return address - now->sp < STACK_REACH ? stack_find_canary(address, now) : (stack_canary){0};
}

/* False also if there is no canary, or it is on another thread's stack, which may be gone. */
bool stack_canary_is_overwritten(stack_canary canary);

/* True only if that is certain: @p address was above the stack pointer @p then, and is now below
 * it. Stacks grow downwards. */
static inline bool stack_frame_is_gone(uintptr_t address, uintptr_t then, const haft_caller *now)
{
    return haft_unlikely(address >= then && address < now->sp) && stack_is_unwound_from(then, now);
}

#endif
