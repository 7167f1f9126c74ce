/* A signal stack for each thread, so that a handler can run when the thread's own stack is full. It
 * is only address space until a signal comes. The program does not see it, and a signal stack that
 * the program sets takes its place, unless that is too small for a signal. */
#ifndef HAFT_AUDIT_FAULT_STACKS_H
#define HAFT_AUDIT_FAULT_STACKS_H

#include "base/common.h"

#include <signal.h>

void audit_stacks_start(void);

/* Calls @p work on haft's stack of this thread, since the program's signal stack may be tiny. If it
 * has none, or that is in use, the present stack must do. All signals must be blocked. */
void audit_on_own_stack(void (*work)(void *argument), void *argument);

/* The stack that the thread started with, to within a few pages. */
typedef struct audit_stack_extent {
    uintptr_t top;
    size_t size; /* 0 if it is not known, or has no limit */
    bool is_main;
} audit_stack_extent;

audit_stack_extent audit_thread_stack(void);

#endif
