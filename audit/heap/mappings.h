/* mmap and its relatives. The program's anonymous mappings are counted like blocks, but are never
 * leaks. */
#ifndef HAFT_AUDIT_HEAP_MAPPINGS_H
#define HAFT_AUDIT_HEAP_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>

/* munmap, without asking audit_heap_release_hook. */
int audit_unmap(void *start, size_t length);

/* Whether the program has taken memory with sbrk, so that more than malloc's lies below the break.
 */
bool audit_program_moved_the_break(void);

/* Whether this is a forked child that may lack pages of its heap. */
bool audit_parent_withheld_pages(void);

#endif
