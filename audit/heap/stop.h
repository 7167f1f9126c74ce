/* The other threads, for the leak check: those that still run are stopped, so that no pointer moves
 * while it looks, and their registers are read; those that have ended are remembered, since the C
 * library keeps their stacks, with whatever was left on them. */
#ifndef HAFT_AUDIT_HEAP_STOP_H
#define HAFT_AUDIT_HEAP_STOP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

typedef struct audit_stopped_thread {
    pid_t id;
    int signal; /* one that was on its way to the thread */
    uintptr_t sp;
    struct user_regs_struct registers;
    _Alignas(16) char vector_registers[1024];
} audit_stopped_thread;

typedef struct audit_stopped {
    audit_stopped_thread *threads;
    size_t count;
} audit_stopped;

/* Returns false if there are other threads and the system does not allow it. Until they are let go
 * they may hold any lock, malloc's and the loader's too. */
bool audit_threads_stop(audit_stopped *stopped);
void audit_threads_let_go(void);

/* The calling thread is about to end. */
void audit_thread_note_end(void);

/* If the mapping is the stack of a thread that has ended, where its dead part ends; else 0. */
uintptr_t audit_ended_stack_top(uintptr_t start, uintptr_t end);

#endif
