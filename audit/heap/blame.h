/* What becomes of the blocks that the leak check could not reach. */
#ifndef HAFT_AUDIT_HEAP_BLAME_H
#define HAFT_AUDIT_HEAP_BLAME_H

#include "finding/leaks.h"

void audit_report_lost(haft_leaks *lost);

/* Removes the blocks that an optimised main program may have held in registers, and notes that. */
void audit_drop_main_variables(haft_leaks *unreachable);

#endif
