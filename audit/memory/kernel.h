/* Pointers that the program has given to the kernel, which may be the only ones to a block. */
#ifndef HAFT_AUDIT_MEMORY_KERNEL_H
#define HAFT_AUDIT_MEMORY_KERNEL_H

#include "base/pages.h"

/* Visits copies of those that the kernel shows: the data of epoll's events and of timers, and what
 * waits in pipes and sockets. Call it only when the process is ending, with its threads stopped. */
void audit_kernel_pointers_each(haft_pages_visitor *visit, void *argument);

#endif
