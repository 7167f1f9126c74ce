/* The leak audit, over tables and the heap together. */
#ifndef HAFT_RUNTIME_AUDIT_H
#define HAFT_RUNTIME_AUDIT_H

#include <haft/finding.h>

#include "handlemem/tables.h"

/* Reports as leaks what was allocated after @p since and still lives: in the chosen tables and, if
 * those are a scope's, in its memory classes. Returns whether HAFT_FAIL_ON_LEAK makes that fail. */
bool haft_audit_leaks(const haft_table_choice *about, haft_mark since);

/* How many objects and blocks a last finalize would find live. */
uint64_t haft_audit_unfinished(haft_mark since);

#endif
