/* The accounts of mappings and very large blocks. Address space that was never touched must not
 * pass for use, so these count only with their pages that are resident. haft has no thread of its
 * own to ask the kernel with; it does so at each step of the history, and before memory is given
 * back. The caller has entered the heap. */
#ifndef HAFT_AUDIT_HEAP_TOUCHED_H
#define HAFT_AUDIT_HEAP_TOUCHED_H

#include "finding/site/site.h"

/* Smaller blocks count in full. */
#define AUDIT_MEASURED_SIZE ((size_t)1 << 20)

/* Replaces whatever was listed there. */
void audit_touched_add(const void *start, size_t size, size_t touched, haft_site_id site);

/* Returns how many of those bytes counted as touched. */
size_t audit_touched_remove(const void *start, size_t size);

/* Before memory is given back: looks, if what has been touched since could make a new peak. */
void audit_touched_look_for_peak(const void *start, size_t size);

void audit_touched_look(bool falling);

/* The bytes from @p address to the end of what is listed there, or 0. It takes no lock: use it
 * between the two calls below, which also keep the program from unmapping anything. */
size_t audit_touched_bytes_from(uintptr_t address);
void audit_touched_freeze(void);
void audit_touched_thaw(void);

#endif
