/* mmap and its relatives. The program's anonymous mappings and System V segments are counted like
 * blocks, but are never leaks. haft's own are kept apart, since the pointers in them must not hide
 * a leak. */
#ifndef HAFT_AUDIT_HEAP_MAPPINGS_H
#define HAFT_AUDIT_HEAP_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>

/* munmap, without asking audit_heap_release_hook. */
int audit_unmap(void *start, size_t length);

void audit_own_mappings_each(void (*visit)(void *start, size_t size, void *argument),
                             void *argument);

/* Whether the program has taken memory with sbrk, so that more than malloc's lies below the break.
 */
bool audit_program_moved_the_break(void);

/* Makes a block writable before it is poisoned, if the program has protected pages of any. */
void audit_unprotect(const void *start, size_t size);

/* Whether this is a forked child that may lack pages of its heap. */
bool audit_parent_withheld_pages(void);

#endif
