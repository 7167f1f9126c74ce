/* The search for lost blocks, at the very end of a process. */
#ifndef HAFT_AUDIT_MEMORY_SEARCH_H
#define HAFT_AUDIT_MEMORY_SEARCH_H

#include "audit/memory/roots.h"
#include "finding/leaks.h"

/* What reports call the leak check, where it leaves a gap. */
#define AUDIT_LEAKS "leaks of memory"

/* From now on, a read of memory that cannot be read makes it readable, or else gives zeros. That
 * covers every cause: protection, guard regions, keys, files that were cut short, and holes. If it
 * cannot be done, the process ends with @p status. */
void audit_survive_faults(int status);

/* Fills @p lost with the traced blocks that nothing points to, and records a gap where some are in
 * doubt. Returns false if the search could not be made. */
bool audit_find_lost(haft_leaks *lost, const audit_threads *threads,
                     const audit_allocator *allocator);

#endif
