/* The leak audit, over tables and the heap together. Lifetimes are a mask of haft_lifetime. */
#ifndef HAFT_RUNTIME_AUDIT_H
#define HAFT_RUNTIME_AUDIT_H

#include <haft/finding.h>

/* Reports as leaks what was allocated after @p since and still lives. Returns how many. */
uint64_t haft_audit_leaks(uint32_t lifetimes, haft_mark since);

/* Saves the same in the findings file, as unfinished and not as leaks. Returns how many. */
uint64_t haft_audit_unfinished(uint32_t lifetimes, haft_mark since);

#endif
