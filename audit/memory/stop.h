/* The threads at the end of a process. Those that still run are stopped for good, so that no
 * pointer moves while the leak check looks, and so that none of them can tell that the end is
 * taking longer than it would without haft. */
#ifndef HAFT_AUDIT_MEMORY_STOP_H
#define HAFT_AUDIT_MEMORY_STOP_H

#include "base/pages.h"

#include <pthread.h>
#include <ucontext.h>

typedef struct audit_thread {
    pthread_t id;
    bool is_main;
    /* Frames may be live below `sp`: the thread has run coroutines, or is on its signal stack. */
    bool has_other_stacks;
    uintptr_t sp;
    const ucontext_t *registers;
    struct audit_thread *next;
} audit_thread;

typedef struct audit_threads {
    audit_thread *first; /* those that were stopped, and the caller */
    uint32_t stopped, unstopped;
} audit_threads;

/* Stops every other thread. They may hold any lock but haft's, malloc's and the loader's too, so
 * the caller must end the process without those. @p self has its `sp` and `registers`, and is
 * completed. Returns false if the threads cannot be listed. */
bool audit_threads_stop(audit_thread *self, audit_threads *threads);

/* The calling thread is about to end. The C library keeps its stack, with what was left on it. */
void audit_thread_note_end(void);

/* Visits the parts of stacks that hold only what returned functions have left there. */
void audit_dead_stacks_each(const audit_threads *threads, uintptr_t main_stack_start,
                            uintptr_t main_stack_end, haft_pages_visitor *visit, void *argument);

/* Visits the saved registers of each thread. */
void audit_registers_each(const audit_threads *threads, haft_pages_visitor *visit, void *argument);

#endif
