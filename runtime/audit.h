/* The leak audit, over tables and the heap together. Lifetimes are a mask of haft_lifetime. */
#ifndef HAFT_RUNTIME_AUDIT_H
#define HAFT_RUNTIME_AUDIT_H

#include <haft/finding.h>
#include <haft/scope.h>

/* Reports as leaks what @p scope allocated after @p since and still lives. Returns how many. */
uint64_t haft_audit_leaks(const haft_scope *scope, uint32_t lifetimes, haft_mark since);

/* How many objects and blocks still live. The totals in the findings file say which. */
uint64_t haft_audit_unfinished(uint32_t lifetimes, haft_mark since);

#endif
