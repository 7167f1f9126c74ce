/* The memory from which the leak check starts: all that the process may have written, but for the
 * heap itself, haft's own memory, and the dead parts of stacks. Starting from the kernel's list of
 * mappings means that an unforeseen kind of memory can only hide a leak, and never makes a false
 * one. */
#ifndef HAFT_AUDIT_MEMORY_ROOTS_H
#define HAFT_AUDIT_MEMORY_ROOTS_H

#include "audit/memory/proc.h"
#include "audit/memory/stop.h"
#include "trmem/regions.h"

/* What only the adapter of the heap knows. */
typedef struct audit_allocator {
    /* Takes out of a mapping what holds nothing but traced blocks and free memory. */
    void (*narrow)(audit_mapping *mapping);
    /* Visits the blocks in there that are not traced. */
    void (*each_untraced)(haft_pages_visitor *visit, void *argument);
} audit_allocator;

typedef struct audit_roots {
    haft_regions ranges;
    uint32_t request_queues; /* of asynchronous input and output, which the kernel does not show */
    bool failed;             /* for lack of memory, or of /proc */
} audit_roots;

/* Visits haft's own mappings, which are full of pointers to the program's blocks (own.c). */
void audit_own_mappings_each(haft_pages_visitor *visit, void *argument);

/* Visits copies of the pointers that the program has given to the kernel: the data of epoll's
 * events and of timers, and what waits in pipes and sockets (kernel.c). The threads must be
 * stopped. */
void audit_kernel_pointers_each(haft_pages_visitor *visit, void *argument);

/* Reading the roots may fault; so may this. */
audit_roots audit_roots_find(const audit_threads *threads, const audit_allocator *allocator);

#endif
