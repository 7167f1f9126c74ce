/* What the files of this folder share. */
#ifndef HAFT_AUDIT_HEAP_STATE_H
#define HAFT_AUDIT_HEAP_STATE_H

#include "audit/heap/heap.h"
#include "audit/heap/next.h"
#include "audit/hook/elf.h"
#include "base/backend.h"
#include "base/section.h"
#include "trmem/block.h"

#include <limits.h>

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
    bool is_helper;       /* a program of the system's that the command ran, such as sed */
    size_t always_traced; /* blocks of this size are not left to sampling */
    uint32_t depth, free_depth;
    haft_mem_class mpi_class; /* of what is allocated inside a call of MPI */
} audit_heap_settings;

extern HAFT_HIDDEN audit_heap_settings audit_heap;

typedef struct audit_heap_thread {
    size_t
        until_sample; /* bytes that go straight to the program's allocator; 0 if all are traced */
    audit_heap_call call;
    bool busy; /* haft is at work, so what is allocated now is not the program's */
    bool begun, ended;
    uint8_t postponed_count;
    uint64_t random;
    /* Traced blocks that were freed while it was busy, as UCX's hook on munmap may do. */
    void *postponed[16];
} audit_heap_thread;

extern HAFT_HIDDEN HAFT_THREAD_LOCAL audit_heap_thread audit_heap_self;

/* Decides the mode, once. The first call of any exported function may come before constructors. */
void audit_heap_start(void);

/* Makes the thread busy, and returns true; unless the heap is not traced, the thread is busy
 * already, or it holds a lock of haft's. */
bool audit_heap_enter(void);
void audit_heap_leave(void);

/* Whether @p path is where the operating system keeps its programs and libraries. */
bool audit_is_systems(const char *path);

/* Adds a sentence to the report's notes. */
__attribute__((format(printf, 1, 2))) void audit_heap_note(const char *format, ...);

/* rivals.c: why this process's heap must be left alone, or NULL. */
const char *audit_heap_obstacle(void);

/* rivals.c: redirects to haft the other symbols by which the allocator can be reached. */
void audit_heap_take_over(void);

#endif
