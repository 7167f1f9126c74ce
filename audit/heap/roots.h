/* The memory from which the leak check starts: all that the process can read and may have written,
 * but for the heap itself, haft's own memory, and the dead parts of stacks. Starting from the
 * kernel's list of mappings means that an unforeseen kind of memory can only hide a leak, and never
 * makes a false one. */
#ifndef HAFT_AUDIT_HEAP_ROOTS_H
#define HAFT_AUDIT_HEAP_ROOTS_H

#include "audit/heap/stop.h"
#include "finding/leaks.h"

typedef struct audit_ranges {
    haft_range *items;
    size_t count, capacity;
} audit_ranges;

typedef struct audit_roots {
    audit_ranges found, left_out;
    bool failed; /* for lack of memory, or of /proc */
} audit_roots;

/* The part that allocates. Sections are paused. */
void audit_roots_prepare(audit_roots *roots);

/* The rest, once the other threads are stopped. The caller's own stack is live from @p sp up. */
void audit_roots_find(audit_roots *roots, const audit_stopped *others, uintptr_t sp);

/* Where the program's part of the calling thread's stack begins, for a caller inside exit. */
uintptr_t audit_stack_before_exit(void);

#endif
