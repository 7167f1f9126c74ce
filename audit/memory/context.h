/* What everything that follows memory needs to know: whether this process is followed, whether the
 * calling thread is running the program's code or haft's, and which line an allocation belongs to.
 */
#ifndef HAFT_AUDIT_MEMORY_CONTEXT_H
#define HAFT_AUDIT_MEMORY_CONTEXT_H

#include "audit/python.h"

typedef enum audit_heap_mode {
    AUDIT_HEAP_UNSTARTED,
    AUDIT_HEAP_STARTING,
    AUDIT_HEAP_OFF,
    AUDIT_HEAP_SAMPLED,
    AUDIT_HEAP_EXACT,
} audit_heap_mode;

/* Fixed before the process can have a second thread, since starting one allocates. */
typedef struct audit_heap_settings {
    audit_heap_mode mode;
    bool fast;            /* every block is traced, and no option rules out the fast paths */
    bool sees_every_free; /* any pointer may be a traced block, or a mistake */
    bool observes;        /* as audit_observes; the mode is AUDIT_HEAP_SAMPLED */
    bool is_command;      /* haft run itself started this process */
    bool is_helper;       /* a program of the system's that the command ran, such as sed */
    size_t always_traced; /* blocks of this size are not left to sampling */
    uint32_t depth, free_depth;
    uintptr_t loader_start, loader_size; /* its code, if haft_loader_epoch is in use */
} audit_heap_settings;

extern HAFT_HIDDEN audit_heap_settings audit_heap;

/* A call of the program's into MPI. What the thread allocates meanwhile is MPI's, and is put on the
 * site of that call, unless MPI has called the program back. */
typedef struct audit_heap_call {
    /* NULL outside a call. Is asked at the first allocation; HAFT_SITE_UNKNOWN leaves blocks their
     * own stacks. */
    haft_site_id (*find_site)(const struct audit_heap_call *call);
    bool (*is_programs)(const haft_return_point *frame); /* and not MPI's, or what MPI uses */
    const void *context;
    haft_caller caller;
    haft_site_id site; /* HAFT_SITE_UNKNOWN at first */
} audit_heap_call;

typedef struct audit_heap_thread {
    size_t until_sample; /* bytes that are not traced; 0 if all are */
    audit_heap_call call;
    bool busy; /* haft is at work, so what is allocated now is not the program's */
    bool begun, ended;
    bool is_last;                 /* it is ending the process, and has stopped any other threads */
    void (*before_leaving)(void); /* work that came up while the thread was busy */
} audit_heap_thread;

extern HAFT_HIDDEN HAFT_THREAD_LOCAL audit_heap_thread audit_heap_self;

/* Whether HAFT_HEAP is on, and this process's heap can be seen. */
static inline bool audit_heap_is_traced(void)
{
    return audit_heap.mode > AUDIT_HEAP_OFF;
}

/* Call it once, before the mode becomes one that traces. False if the system refuses. */
bool audit_context_start(void);

/* Makes the thread busy, and returns true; unless the heap is not traced, the thread is busy
 * already, or it holds a lock of haft's. */
bool audit_heap_enter(void);
void audit_heap_leave(void);

/* The stack of @p caller, with the Python lines that led to it. */
HAFT_INLINE haft_site_id audit_allocation_site(haft_caller caller)
{
    return haft_unlikely(audit_python_is_present())
               ? audit_python_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth)
               : haft_site_here(caller, HAFT_SITE_UNKNOWN, audit_heap.depth);
}

haft_site_id audit_site_in_call(haft_caller caller);

/* That stack, or the site of the MPI call that it lies in. The thread has entered. */
HAFT_INLINE haft_site_id audit_site_of(haft_caller caller)
{
    return audit_heap_self.call.find_site ? audit_site_in_call(caller)
                                          : audit_allocation_site(caller);
}

#endif
