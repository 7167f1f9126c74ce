/* A signal stack for each thread, so that a handler can run when the thread's own stack is full. It
 * is only address space until a signal comes. The program does not see it, and a signal stack that
 * the program sets takes its place, unless that is too small for a signal. */
#ifndef HAFT_AUDIT_FAULT_STACKS_H
#define HAFT_AUDIT_FAULT_STACKS_H

#include "finding/site/unwind.h"

#include <signal.h>

void audit_stacks_start(void);

/* If set, the first is called by a thread that ends, and the second when the system lacks something
 * for a new one. A function can have only one hook, and this file has pthread_create's. */
extern HAFT_HIDDEN void (*audit_before_thread_end)(void);
extern HAFT_HIDDEN void (*audit_after_thread_refused)(size_t stack_size, haft_caller caller);

/* The program frees these bytes. If they are this thread's signal stack, haft's takes its place:
 * a program that expects no more signals can live with a freed one, but not once haft causes some.
 */
void audit_stack_memory_goes(const void *start, size_t size);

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
